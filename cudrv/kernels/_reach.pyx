# cython: boundscheck=False, wraparound=False, cdivision=True
"""Checking a launch against how far its kernel reaches through each pointer, which `compiler/reach/` has derived.

A launch with the values of an earlier one passes at once. For any other, a few steps of arithmetic give a limit for
each access. Only if a limit passes the array is a thread sought that gets there, and Python has the last word on it.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t, uint16_t, uint32_t

import struct

from cudrv.bindings._cpython cimport likely, unlikely
from cudrv.kernels._bounds cimport Bounds, quick_bounds, whole_bounds
from cudrv.kernels._inequalities cimport MOST_ROWS, MOST_VARIABLES, System, solve

# These are as in compiler/reach/stored.py.
cdef enum:
    MULTIPLY_ADD, DIVIDE, REMAINDER, AND, OR, XOR, MINIMUM, MAXIMUM, POWER_OF_TWO, LESS, BELOW, EQUAL, SELECT

cdef enum:
    GEOMETRY_COUNT = 7
    MOST_POINTERS = 64
    MOST_LIMITS = 4
    # Visits to a row, for one site and for all those of a launch.
    SITE_BUDGET = 4000
    LAUNCH_BUDGET = 20000

cdef int64_t UNLIMITED = <int64_t>1 << 62
cdef uint64_t MIXER = 0x9E3779B97F4A7C15ULL


@cython.final
cdef class ReachCheck:
    """The check of one kernel's launches.

    Args:
        reach: A `Reach` of compiler/reach/stored.py.
        nbytes: The size of the packed arguments.
        inputs: For each of its inputs, the offset in the packed arguments, the size, and whether it is signed.
        pointers: For each of its pointers, the offset there, or -1 for dynamic shared memory.
        refuse: A function of the packed arguments, the geometry, and a list of candidates. It raises if one of them
            is certain. Each has a site's index, its variables' values, and the bytes before and from its pointer.
    """

    def __cinit__(self, reach, Py_ssize_t nbytes, inputs, pointers, refuse):
        self.buffers, self.refuse = [], refuse
        self.input_count, self.pointer_count, self.site_count = len(inputs), len(pointers), len(reach.sites)
        self.first_result = GEOMETRY_COUNT + self.input_count + len(reach.constants)
        self.quick_step_count, self.step_count = reach.quick_step_count, len(reach.steps) // 4
        self.nbytes = nbytes
        self.systems = [(len(site.variables), site.rows) for site in reach.sites]
        too_large = [count > MOST_VARIABLES or len(rows) > MOST_ROWS * (count + 1) for count, rows in self.systems]
        if self.pointer_count > MOST_POINTERS or any(too_large):
            raise ValueError("a kernel's stored reach is damaged")
        self.inputs = <Input*>self.keep([n for at, each in enumerate(inputs) for n in (*each, at in reach.factors)])
        self.pointers, self.steps = <int*>self.keep(pointers), <Step*>self.keep(reach.steps)
        self.sites = <Site*>self.keep([
            number
            for site in reach.sites
            for number in (
                site.pointer, site.is_upward, site.wraps, site.enabled, *(site.limits * MOST_LIMITS)[:MOST_LIMITS]
            )
        ])
        self.registers = <int64_t*>PyMem_Calloc(self.first_result + self.step_count, sizeof(int64_t))
        if self.registers == NULL:
            raise MemoryError()
        for at, constant in enumerate(reach.constants, GEOMETRY_COUNT + self.input_count):
            self.registers[<Py_ssize_t>at] = constant

    def __dealloc__(self):
        PyMem_Free(self.registers)

    cdef const void* keep(self, numbers) except? NULL:
        """Return the numbers as C ints, which last as long as this object."""
        cdef bytes data = struct.pack(f"{len(numbers)}i", *numbers)
        self.buffers.append(data)
        return PyBytes_AS_STRING(data)

    def check_packed(self, bytes values not None, grid, block, Py_ssize_t shared, bounds):
        """Raise `ArgumentError` if a launch is certain to run past an array.

        Args:
            values: The packed arguments, with each parameter at its place in `Packer.offsets`.
            grid: The blocks on each of the three axes.
            block: The threads on each.
            shared: The bytes of dynamic shared memory.
            bounds: What `bounds_of` gives for each array, by the offset of its address in `values`. Pointers that are
                left out are not checked.
        """
        cdef Room rooms[MOST_POINTERS]
        cdef Dims blocks = Dims(grid[0], grid[1], grid[2]), threads = Dims(block[0], block[1], block[2])
        cdef const char* packed = values
        cdef int i, offset
        if len(values) < self.nbytes:
            raise ValueError(f"the packed arguments need {self.nbytes} bytes, got {len(values)}")
        for i in range(self.pointer_count):
            offset = self.pointers[i]
            set_room(&rooms[i], 0 if offset < 0 else UNLIMITED, shared if offset < 0 else UNLIMITED, NULL)
            if offset >= 0 and (found := bounds.get(offset)) is not None:
                fit_room(&rooms[i], (<address_t*>(packed + offset))[0], Bounds(found[0], found[1], True), NULL)
        self.check_rooms(packed, &blocks, &threads, shared, rooms)

    cdef int check(self, Packed* packed, const Dims* grid, const Dims* block, Py_ssize_t shared) except -1:
        cdef Room rooms[MOST_POINTERS]
        cdef GivenArray* given
        cdef Py_ssize_t i, at
        for i in range(self.pointer_count):
            if unlikely(self.pointers[i] < 0):
                set_room(&rooms[i], 0, shared, NULL)
                continue
            for at in range(packed.array_count):
                given = &packed.arrays[at]
                if given.target == packed.values + self.pointers[i]:
                    fit_room(&rooms[i], given.ptr, quick_bounds(given, packed.library), given)
                    break
            else:
                set_room(&rooms[i], UNLIMITED, UNLIMITED, NULL)
        return self.check_rooms(packed.values, grid, block, shared, rooms)

    cdef int check_rooms(self, const char* values, const Dims* grid, const Dims* block, Py_ssize_t shared,
                         Room* rooms) except -1:
        cdef uint64_t key = self.load(values, grid, block, shared)
        cdef int i
        for i in range(self.pointer_count):
            key = mixed(key, rooms[i].sides[0] * MIXER + rooms[i].sides[1])
        cdef uint64_t* remembered = &self.passed[(key >> 32) % REMEMBERED]
        if likely(remembered[0] == key):
            return 0
        self.run(0, self.quick_step_count)
        cdef bint trusts_limits = not self.has_negative_factor(), is_within = trusts_limits
        for i in range(self.site_count):
            is_within = is_within and self.is_within_limits(&self.sites[i], rooms)
        cdef list candidates = None if likely(is_within) else self.search(rooms, trusts_limits)
        if unlikely(candidates is not None and len(candidates)):
            # Asking another library for its storage is slow, so that has waited until now.
            if sum([widen(&rooms[self.sites[<int>each[0]].pointer]) for each in candidates]):
                return self.check_rooms(values, grid, block, shared, rooms)
            geometry = block.x, block.y, block.z, grid.x, grid.y, grid.z, shared
            self.refuse(values[:self.nbytes], geometry, candidates)
        remembered[0] = key
        return 0

    cdef uint64_t load(self, const char* values, const Dims* grid, const Dims* block, Py_ssize_t shared) noexcept:
        """Put the geometry and the inputs in their registers, and return a hash of them."""
        cdef int64_t* registers = self.registers
        cdef int i
        registers[0], registers[1], registers[2] = block.x, block.y, block.z
        registers[3], registers[4], registers[5], registers[6] = grid.x, grid.y, grid.z, shared
        cdef uint64_t key = mixed(block.x | block.y << 11 | block.z << 22 | shared << 32, MIXER)
        key = mixed(key, grid.x | grid.y << 31 | grid.z << 47)
        for i in range(self.input_count):
            registers[GEOMETRY_COUNT + i] = read(&self.inputs[i], values + self.inputs[i].offset)
            key = mixed(key, registers[GEOMETRY_COUNT + i])
        return key

    cdef void run(self, int first, int last) noexcept:
        cdef int64_t* registers = self.registers
        cdef const Step* step
        cdef int i
        for i in range(first, last):
            step = &self.steps[i]
            registers[self.first_result + i] = apply(
                step.operation, registers[step.first], registers[step.second], registers[step.third]
            )

    cdef bint has_negative_factor(self) noexcept:
        """The limits hold only if no index is multiplied by a negative argument."""
        cdef int i
        for i in range(self.input_count):
            if self.inputs[i].is_factor and self.registers[GEOMETRY_COUNT + i] < 0:
                return True
        return False

    cdef bint is_within_limits(self, const Site* site, const Room* rooms) noexcept:
        cdef int64_t room = room_for(site, &rooms[site.pointer])
        cdef int i
        for i in range(MOST_LIMITS):
            if self.registers[site.limits[i]] <= room:
                return True
        return self.registers[site.enabled] == 0 or room == UNLIMITED

    cdef list search(self, const Room* rooms, bint trusts_limits):
        """Return a candidate for each site that has one, as `refuse` takes them."""
        cdef System system
        cdef const Site* site
        cdef const Room* room
        cdef int64_t solutions[2 * MOST_POINTERS][MOST_VARIABLES]
        cdef int found[2 * MOST_POINTERS]
        cdef int i, at, count = 0, budget = LAUNCH_BUDGET
        cdef tuple rows
        self.run(self.quick_step_count, self.step_count)
        for i in range(self.site_count):
            site = &self.sites[i]
            room = &rooms[site.pointer]
            if budget <= 0 or count == 2 * MOST_POINTERS:
                break
            if room.sides[1] == UNLIMITED or (trusts_limits and self.is_within_limits(site, rooms)):
                continue
            system.variables, rows = <tuple>self.systems[i]
            system.row_count, system.budget = len(rows) // (system.variables + 1), SITE_BUDGET
            for at in range(len(rows)):
                system.rows[at // (system.variables + 1)][at % (system.variables + 1)] = self.registers[<int>rows[at]]
            system.rows[0][0] -= room_for(site, room) + 1
            if solve(&system):
                found[count] = i
                for at in range(system.variables):
                    solutions[count][at] = system.solution[at]
                count += 1
            budget -= SITE_BUDGET - system.budget
        # Making objects can run Python, and so another launch, which would change the registers.
        candidates = []
        for i in range(count):
            room = &rooms[self.sites[found[i]].pointer]
            solution = [solutions[i][at] for at in range(self.systems[found[i]][0])]
            candidates.append((found[i], solution, room.sides[0], room.sides[1]))
        return candidates


cdef inline uint64_t mixed(uint64_t key, uint64_t value) noexcept:
    key = (key ^ value) * MIXER
    return key ^ key >> 29


cdef inline int64_t room_for(const Site* site, const Room* room) noexcept:
    """The bytes before a slice are of no use to an index that wraps round below zero."""
    return 0 if site.wraps and room.sides[0] != UNLIMITED else room.sides[site.is_upward]


cdef inline void set_room(Room* room, int64_t before, int64_t after, GivenArray* given) noexcept:
    room.sides[0], room.sides[1], room.given = before, after, given


cdef inline void fit_room(Room* room, address_t ptr, Bounds bounds, GivenArray* given) noexcept:
    set_room(room, ptr - bounds.start, bounds.end - ptr, NULL if bounds.is_whole else given)


cdef bint widen(Room* room) except -1:
    """Give a pointer the room of its whole array. Return False if it has that already."""
    if room.given == NULL:
        return False
    cdef Bounds bounds = whole_bounds(room.given)
    if bounds.is_whole:
        fit_room(room, room.given.ptr, bounds, NULL)
    else:
        set_room(room, UNLIMITED, UNLIMITED, NULL)
    return True


cdef inline int64_t read(const Input* source, const char* value) noexcept:
    if likely(source.size == 4):
        return <int64_t>(<int32_t*>value)[0] if source.is_signed else <int64_t>(<uint32_t*>value)[0]
    if source.size == 8:
        return (<int64_t*>value)[0]
    if source.size == 2:
        return <int64_t>(<int16_t*>value)[0] if source.is_signed else <int64_t>(<uint16_t*>value)[0]
    return <int64_t>(<int8_t*>value)[0] if source.is_signed else <int64_t>(<uint8_t*>value)[0]


cdef inline int64_t apply(int operation, int64_t first, int64_t second, int64_t third) noexcept:
    if likely(operation == MULTIPLY_ADD):
        return <int64_t>(<uint64_t>first * <uint64_t>second + <uint64_t>third)
    if operation == DIVIDE or operation == REMAINDER:
        return floor_quotient(first, second) if operation == DIVIDE else first - floor_quotient(first, second) * second
    if operation == AND:
        return first & second
    if operation == OR:
        return first | second
    if operation == XOR:
        return first ^ second
    if operation == MINIMUM:
        return min(first, second)
    if operation == MAXIMUM:
        return max(first, second)
    if operation == POWER_OF_TWO:
        return <int64_t>1 << (first & 63)
    if operation == LESS:
        return first < second
    if operation == BELOW:
        return <uint64_t>first < <uint64_t>second
    if operation == EQUAL:
        return first == second
    return second if first else third


cdef inline int64_t floor_quotient(int64_t dividend, int64_t divisor) noexcept:
    if divisor <= 0:
        return 0
    return dividend // divisor if dividend >= 0 else ~(~dividend // divisor)
