"""The last launches, among which a fault's cause is to be found."""

from libc.stdint cimport uintptr_t

from cudrv.errors import DriverError


def set_debug(bint debug):
    history.debug = debug


def recent_launches():
    """(number, title, context handle, stream handle) of each, the oldest first."""
    cdef History now = history
    cdef unsigned long long number
    cdef Launch* launch
    # The titles are taken first: making a tuple can start a collection, whose finalizers may launch.
    cdef list titles = []
    for number in range(now.count - min(now.count, <unsigned long long>LENGTH), now.count):
        titles.append(<object>now.launches[number & (LENGTH - 1)].title)
    found = []
    for number, title in enumerate(titles, now.count - len(titles)):
        launch = &now.launches[number & (LENGTH - 1)]
        found.append((number, title, <uintptr_t>launch.context, <uintptr_t>launch.stream))
    return found


cdef int note_captured(Timeline timeline, str title) except -1:
    capture = timeline.capture()
    if capture is not None:
        capture.titles[title] = None
        if capture.foreign:
            # Its replays will not be seen.
            remember(timeline, f"{title}, captured")
    return 0


cdef int wait_for_fault(Timeline timeline, str title) except -1:
    try:
        timeline.observe(True)
    except DriverError as error:
        raise DriverError(title, error.name, error.code, error._detail) from None
    return 0
