from cudrv._hot.native cimport address_t
from cudrv._hot.order cimport Record
from cudrv._hot.timeline cimport Timeline


cpdef copy(Timeline timeline, address_t target, Record written, address_t source, Record read, size_t nbytes)
