// Puts a kernel's parameter types into the debug information of a -G compilation, where
// cudrv/compiler/types/dwarf.py reads them. It is included before the user's source, so it uses reserved names alone.
//
// The compiler describes a struct that is only pointed to if some code needs its size. So the functions here, which
// never run, take the size of all that the parameters point to.

#pragma once

#pragma nv_diagnostic push
#pragma nv_diag_suppress 177, 550, 1215, 1444

// A call with 0 chooses the overload that takes an int, where that fits.
template <class _Type> __device__ void __cudrv_need(_Type*, long) {}
template <class _Type, size_t = sizeof(_Type)> __device__ void __cudrv_need(_Type* __value, int);

template <class _Type> __device__ void __cudrv_need_inner(const volatile _Type*, ...) {}
template <class _Type> __device__ void __cudrv_need_inner(_Type* const volatile*, int) { __cudrv_need((_Type*)0, 0); }
// A span or an mdspan.
template <class _Type, class _Element = typename _Type::element_type>
__device__ void __cudrv_need_inner(const volatile _Type*, long) {
  __cudrv_need((_Element*)0, 0);
}

// The symbol of an mdspan's member function spells out the whole type.
template <class _Type> __device__ void __cudrv_need_member(const volatile _Type*, ...) {}
template <class _Type, class = typename _Type::mapping_type, class = typename _Type::accessor_type>
__device__ void __cudrv_need_member(const volatile _Type* __view, int) {
  (void)((const _Type*)__view)->data_handle();
}

template <class _Type, size_t> __device__ void __cudrv_need(_Type* __value, int) {
  volatile size_t __size = sizeof(_Type);
  __cudrv_need_inner(__value, 0);
  __cudrv_need_member(__value, 0);
}

template <class... _Parameters> __device__ void __cudrv_need_all(void (*)(_Parameters...)) {
  int __each[] = {0, (__cudrv_need((_Parameters*)0, 0), 0)...};
}

template <class _Kernel> __global__ void __cudrv_layouts(_Kernel __kernel) { __cudrv_need_all(__kernel); }

#pragma nv_diagnostic pop
