"""The last launches, among which a fault's cause is to be found."""

from libc.stdint cimport uintptr_t

from cudrv.errors import DriverError


def set_debug(bint debug):
    history.debug = debug


def position():
    """It changes with each launch."""
    return history.runs, history.newest.count


def recent_launches():
    """(title, stream handle, count) of each run, the oldest first."""
    cdef Run runs[LENGTH + 1]
    cdef list titles = []
    cdef int i
    # The titles are taken first: making a tuple can start a collection, whose finalizers may launch.
    for i in range(LENGTH + 1):
        runs[i] = history.newest if i == LENGTH else history.older[(history.runs + i) & (LENGTH - 1)]
        titles.append(None if runs[i].title == NULL else <object>runs[i].title)
    return [(titles[i], <uintptr_t>runs[i].stream, runs[i].count) for i in range(LENGTH + 1) if titles[i] is not None]


cdef int note_slowly(Timeline timeline, str title, int state) except -1:
    if state & CAPTURED:
        capture = timeline.capture()
        if capture is not None and title not in capture.titles:
            capture.titles[title] = None
            if capture.foreign:
                # Its replays will not be seen.
                start_run(timeline, f"{title}, captured")
        return 0
    start_run(timeline, title)
    try:
        timeline.observe(True)
    except DriverError as error:
        raise DriverError(title, error.name, error.code, error._detail) from None
    return 0
