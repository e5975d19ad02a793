# Finding integers that satisfy a few linear inequalities, by narrowing their ranges and then splitting one.

from libc.stdint cimport int64_t

cdef extern from *:
    ctypedef long long int128 "__int128"

cdef enum:
    # As in compiler/reach/stored.py.
    MOST_VARIABLES = 16
    MOST_ROWS = 48
    # A range that shrinks by small steps is split sooner than narrowed to the end.
    MOST_ROUNDS = 6
    RANGE_BITS = 44


# Each row has a constant and a factor for each variable, and their sum must not be negative. Nor must a variable.
cdef struct System:
    int variables, row_count
    # Each visit to a row takes one from it.
    int budget
    int64_t rows[MOST_ROWS][MOST_VARIABLES + 1]
    int64_t solution[MOST_VARIABLES]


cdef struct Ranges:
    int64_t low[MOST_VARIABLES]
    int64_t high[MOST_VARIABLES]


cdef inline bint solve(System* system) noexcept:
    """Find a solution, with the first row's sum about as large as it can be. False means none, or no budget left."""
    cdef Ranges ranges
    cdef int i
    for i in range(system.variables):
        ranges.low[i], ranges.high[i] = 0, <int64_t>1 << RANGE_BITS
    return solve_within(system, ranges)


cdef inline bint solve_within(System* system, Ranges ranges) noexcept:
    cdef int i, chosen = -1
    cdef int64_t* factors = &system.rows[0][1]
    if not narrow(system, &ranges):
        return False
    for i in range(system.variables):
        system.solution[i] = ranges.low[i]
        if ranges.low[i] < ranges.high[i] and (chosen < 0 or magnitude(factors[i]) > magnitude(factors[chosen])):
            chosen = i
    if chosen < 0:
        return True
    cdef int64_t low = ranges.low[chosen], high = ranges.high[chosen], middle = low + (high - low) // 2
    if factors[chosen] > 0:
        return (
            solve_part(system, &ranges, chosen, high, high)
            or solve_part(system, &ranges, chosen, middle + 1, high - 1)
            or solve_part(system, &ranges, chosen, low, middle)
        )
    return (
        solve_part(system, &ranges, chosen, low, low)
        or solve_part(system, &ranges, chosen, low + 1, middle)
        or solve_part(system, &ranges, chosen, middle + 1, high)
    )


cdef inline bint solve_part(System* system, Ranges* ranges, int variable, int64_t low, int64_t high) noexcept:
    ranges.low[variable], ranges.high[variable] = low, high
    return low <= high and system.budget > 0 and solve_within(system, ranges[0])


cdef inline int128 magnitude(int128 value) noexcept:
    return -value if value < 0 else value


cdef inline bint narrow(System* system, Ranges* ranges) noexcept:
    """Take from each range the values that some row rules out. Return False if a row cannot be satisfied."""
    cdef int row, i, rounds = 0
    cdef int64_t* factors
    cdef int64_t room
    cdef int128 largest
    cdef bint has_changed = True, is_point = False
    # Ranges that have just become single values have not been tried against every row.
    while has_changed and (rounds < MOST_ROUNDS or is_point):
        has_changed, rounds = False, rounds + 1
        system.budget -= system.row_count
        for row in range(system.row_count):
            largest, factors = system.rows[row][0], &system.rows[row][1]
            for i in range(system.variables):
                largest += <int128>factors[i] * (ranges.high[i] if factors[i] > 0 else ranges.low[i])
            if largest < 0:
                return False
            for i in range(system.variables):
                if factors[i] and magnitude(factors[i]) * (ranges.high[i] - ranges.low[i]) > largest:
                    has_changed, room = True, <int64_t>(largest // magnitude(factors[i]))
                    if factors[i] > 0:
                        ranges.low[i] = ranges.high[i] - room
                    else:
                        ranges.high[i] = ranges.low[i] + room
        is_point = True
        for i in range(system.variables):
            is_point &= ranges.low[i] == ranges.high[i]
    return True
