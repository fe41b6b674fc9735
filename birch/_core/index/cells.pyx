"""Sort the keys of some targets into about √n cells, so that a search can pass most of them by."""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, sqrt, sqrtf
from libc.stdint cimport INT32_MAX, uintptr_t
from libc.string cimport memcpy, memset

from birch._core.base.runtime cimport (
    CACHE_LINE, INTERRUPTED, NO_MEMORY, OK, allocate, interrupted, release, threads_for,
)
from birch._core.base.vector cimport (
    CODE_LIMIT, FLOAT_LANES, bits_of, floats_of, fma_floats, least_int, less_ints, load_floats,
    lowest_bit, min_ints, sign_bits, spread_float, spread_int, store_floats, vfloat, vint,
)
from birch._core.index.frame cimport cell_width, place_in_frame, project, rounding_of
from birch._core.index.grids cimport Members, fit_grid, key_of, panel_words, write_panels
from birch._core.index.panels cimport PANEL, PANEL_ROWS, n_panels
from birch._core.index.targets cimport load_target, spread_over


cdef enum:
    FEWEST_IN_CELL = 96  # on average; smaller cells would be mostly padding
    FEWEST_CODED_IN_CELL = 160  # codes are so quick to scan that a visit's other costs weigh more
    FEWEST_PROJECTED_IN_CELL = 640  # and along the leading axes few cells can be passed by
    TRAINING_KEYS = 12  # per cell, for one step of k-means: enough to even the cells out
    TASK_KEYS = 96
    STRETCH_TASKS = 64  # between two looks for Ctrl-C

# A row is put on the shared grid once, and on any other at each visit. So a cell keeps its own only
# if that is this many times as fine, or if the shared one would clip it.
cdef float LEAST_ZOOM = 2.5

# What filling the cells needs for a while.
cdef struct Filling:
    const Frame* frame
    const Targets* targets
    Filing filing
    float* keys
    int32_t* homes  # each key's cell
    int32_t* places  # of the keys, cell by cell
    char* scratch
    Py_ssize_t scratch_bytes  # per thread


cdef void release_cells(Cells* cells) noexcept nogil:
    release(cells.grids)
    release(cells.numbers)
    cells.grids, cells.numbers = NULL, NULL


cdef inline void measure_cells(
    const Cells* cells, const float* keys, Py_ssize_t stride, Py_ssize_t n_keys, int32_t* homes,
    float* squares,
) noexcept nogil:
    """n_keys is a constant. Differences keep the digits that dot products would lose."""
    cdef vfloat sums[PANEL_ROWS]
    cdef vint least[PANEL_ROWS]
    cdef vfloat centres, delta
    cdef Py_ssize_t padded = cells.padded, first = 0, i, j
    cdef unsigned lanes
    for i in range(n_keys):
        least[i] = spread_int(INT32_MAX)
    while first < padded:
        for i in range(n_keys):
            sums[i] = spread_float(0)
        for j in range(cells.width):
            centres = load_floats(cells.columns + j * padded + first)
            for i in range(n_keys):
                delta = centres - spread_float(keys[i * stride + j])
                sums[i] = fma_floats(delta, delta, sums[i])
        for i in range(n_keys):  # positive floats order as their bits do
            store_floats(squares + i * padded + first, sums[i])
            least[i] = min_ints(least[i], bits_of(sums[i]))
        first += FLOAT_LANES
    for i in range(n_keys):
        least[i], first, lanes = spread_int(least_int(least[i]) + 1), 0, 0
        while not lanes:
            delta = load_floats(squares + i * padded + first)
            lanes = sign_bits(floats_of(less_ints(bits_of(delta), least[i])))
            first += FLOAT_LANES
        homes[i] = first - <int>FLOAT_LANES + lowest_bit(lanes)


cdef void find_homes(
    const Cells* cells, const float* keys, Py_ssize_t stride, Py_ssize_t n_keys, int32_t* homes,
    float* squares,
) noexcept nogil:
    """Write each key's nearest cell, and a row of its squared distances to all, padded."""
    cdef Py_ssize_t i = 0, padded = cells.padded
    while i + PANEL_ROWS <= n_keys:
        measure_cells(cells, keys + i * stride, stride, PANEL_ROWS, homes + i, squares + i * padded)
        i += PANEL_ROWS
    while i < n_keys:
        measure_cells(cells, keys + i * stride, stride, 1, homes + i, squares + i * padded)
        i += 1


cdef void make_keys(const Filling* filling, Py_ssize_t task, char* scratch) noexcept nogil:
    cdef const Frame* frame = filling.frame
    cdef const Filing* filing = &filling.filing
    cdef Py_ssize_t d = frame.n_features, first = task * TASK_KEYS, i, n_rows
    cdef Py_ssize_t stop = min(first + TASK_KEYS, filing.count)
    cdef double* buffer = <double*>scratch
    cdef float* placed = <float*>(buffer + d)
    cdef float* known
    while first < min(stop, filing.n_unknown):
        n_rows = min(PANEL_ROWS, min(stop, filing.n_unknown) - first)
        for i in range(n_rows):
            place_in_frame(
                frame, load_target(filling.targets, filing.numbers[first + i], buffer),
                placed + i * d,
            )
        project(frame, placed, n_rows, filling.keys + first * frame.stride)
        first += n_rows
    for i in range(task * TASK_KEYS, stop if filing.known_keys != NULL else 0):
        known = filing.known_keys + filing.numbers[i] * frame.stride
        if i < filing.n_unknown:
            memcpy(known, filling.keys + i * frame.stride, frame.stride * sizeof(float))
        else:
            memcpy(filling.keys + i * frame.stride, known, frame.stride * sizeof(float))


cdef void house_keys(
    const Cells* cells, const Filling* filling, Py_ssize_t task, char* scratch
) noexcept nogil:
    cdef Py_ssize_t stride = filling.frame.stride, first = task * TASK_KEYS
    cdef Py_ssize_t stop = min(first + TASK_KEYS, filling.filing.count)
    while first < stop:
        find_homes(
            cells, filling.keys + first * stride, stride, min(PANEL_ROWS, stop - first),
            filling.homes + first, <float*>scratch,
        )
        first += PANEL_ROWS


cdef Status run_tasks(
    const Cells* cells, const Filling* filling, int n_threads, Watch* watch
) noexcept nogil:
    """Make all the keys if there are no cells yet, and else find all their homes."""
    cdef Py_ssize_t n_tasks = (filling.filing.count - 1) // TASK_KEYS + 1, first = 0, task, stop
    cdef Py_ssize_t depth = filling.frame.n_features if cells == NULL else cells.padded
    cdef double work = <double>TASK_KEYS * depth * (filling.frame.width + 4) / 4
    cdef char* scratch
    n_threads = threads_for(n_tasks * work, n_threads)
    while first < n_tasks:
        stop = min(first + STRETCH_TASKS * n_threads, n_tasks)
        for task in prange(first, stop, num_threads=n_threads, schedule="dynamic"):
            scratch = filling.scratch + threadid() * filling.scratch_bytes
            if cells == NULL:
                make_keys(filling, task, scratch)
            else:
                house_keys(cells, filling, task, scratch)
        if interrupted(watch, (stop - first) * work):
            return INTERRUPTED
        first = stop
    return OK


cdef void set_columns(Cells* cells, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t cell, j
    for j in range(width):
        for cell in range(cells.padded):
            cells.columns[j * cells.padded + cell] = (
                cells.centres[cell * width + j] if cell < cells.count else INFINITY
            )


cdef void place_centres(Cells* cells, const Filling* filling) noexcept nogil:
    cdef Py_ssize_t width = cells.width, stride = filling.frame.stride, i, j
    cdef int32_t cell, home
    cdef const float* key
    cdef float* centre
    cdef float* sizes = cells.radii
    cdef float* squares = <float*>filling.scratch
    for cell in range(cells.count):
        key = filling.keys + spread_over(cell, filling.filing.count) * stride
        memcpy(cells.centres + cell * width, key, width * sizeof(float))
        sizes[cell] = 1
    set_columns(cells, width)
    for i in range(cells.count, TRAINING_KEYS * cells.count):
        key = filling.keys + spread_over(i, filling.filing.count) * stride
        find_homes(cells, key, stride, 1, &home, squares)
        centre = cells.centres + home * width
        sizes[home] += 1
        for j in range(width):
            centre[j] += (key[j] - centre[j]) / sizes[home]
    set_columns(cells, width)
    for cell in range(cells.count):
        find_homes(cells, cells.centres + cell * width, width, 1, &home, squares)
        for i in range(cells.padded):
            cells.between[cell * cells.padded + i] = sqrtf(squares[i])


cdef bint holds_well(const Grid* shared, const Grid* own, Py_ssize_t width) noexcept nogil:
    cdef float offset = 0
    cdef Py_ssize_t j
    for j in range(width):
        offset = max(offset, abs(own.origin[j] - shared.origin[j]))
    return (
        offset * shared.scale < CODE_LIMIT
        and shared.scale / LEAST_ZOOM < own.scale < shared.scale * LEAST_ZOOM
    )


cdef void fill_cell(
    Cells* cells, const Filling* filling, Py_ssize_t cell, Members members, char* scratch
) noexcept nogil:
    cdef const Frame* frame = filling.frame
    cdef const float* centre = cells.centres + cell * cells.width
    cdef Grid* grid = cells.grids + cell
    cdef Py_ssize_t first = cells.starts[cell], i, j
    cdef const float* key
    cdef float square, most = 0
    grid[0] = Grid(centre, 1, 0)
    if frame.is_coded:
        grid[0] = shared_grid(cells)[0]
    if frame.is_coded and members.count:
        grid[0] = fit_grid(frame, members, cells.origins + cell * frame.width)
        if holds_well(shared_grid(cells), grid, frame.width):
            grid[0] = shared_grid(cells)[0]
    write_panels(frame, grid, members, cells.panels + first * panel_words(frame), <int32_t*>scratch)
    for i in range(members.count, n_panels(members.count) * PANEL):
        cells.numbers[first * PANEL + i] = -1
    for i in range(members.count):
        cells.numbers[first * PANEL + i] = filling.filing.numbers[members.places[i]]
        key, square = key_of(frame, members, i), 0
        for j in range(cells.width):
            square += (key[j] - centre[j]) * (key[j] - centre[j])
        most = max(most, square)
    cells.radii[cell] = sqrtf(most) * (1 + rounding_of(frame.width))


cdef Status fill_panels(Cells* cells, const Filling* filling, int n_threads) noexcept nogil:
    cdef const Frame* frame = filling.frame
    cdef int32_t firsts[MOST_CELLS + 1]  # of each cell's places
    cdef Py_ssize_t count = cells.count, n_keys = filling.filing.count, cell, i
    memset(firsts, 0, (count + 1) * sizeof(int32_t))
    memset(cells.radii, 0, cells.padded * sizeof(float))
    for i in range(n_keys):
        firsts[filling.homes[i]] += 1
    cells.starts[0] = 0
    for cell in range(count):
        cells.starts[cell + 1] = cells.starts[cell] + n_panels(firsts[cell])
    for cell in range(count):
        firsts[cell + 1] += firsts[cell]
    for i in reversed(range(n_keys)):
        firsts[filling.homes[i]] -= 1
        filling.places[firsts[filling.homes[i]]] = i

    cdef Py_ssize_t total = cells.starts[count]
    cells.numbers = <int32_t*>allocate(total + 1, (PANEL + panel_words(frame)) * sizeof(int32_t))
    if cells.numbers == NULL:
        return NO_MEMORY
    cdef uintptr_t after = <uintptr_t>(cells.numbers + total * PANEL)
    cells.n_lanes = total * PANEL
    cells.panels = <int32_t*>(after + -after % <uintptr_t>CACHE_LINE)
    cells.grids[count] = Grid(NULL, 1, 0)
    cdef Members everyone = Members(filling.keys, filling.places, n_keys)
    if frame.is_coded:
        cells.grids[count] = fit_grid(frame, everyone, cells.origins + count * frame.width)
    n_threads = threads_for(n_keys * (8.0 * frame.width + 32), n_threads)
    for cell in prange(count, num_threads=n_threads, schedule="dynamic"):
        fill_cell(
            cells, filling, cell,
            Members(filling.keys, filling.places + firsts[cell], firsts[cell + 1] - firsts[cell]),
            filling.scratch + threadid() * filling.scratch_bytes,
        )
    return OK


cdef Status lay_out(Cells* cells, const Frame* frame, Py_ssize_t n_keys) noexcept nogil:
    cdef Py_ssize_t fewest = FEWEST_CODED_IN_CELL if frame.is_coded else FEWEST_IN_CELL
    fewest = FEWEST_PROJECTED_IN_CELL if frame.basis != NULL else fewest
    cdef Py_ssize_t count = min(<Py_ssize_t>sqrt(n_keys), n_keys // fewest + 1, MOST_CELLS)
    cdef Py_ssize_t padded = (count + FLOAT_LANES - 1) // FLOAT_LANES * FLOAT_LANES
    cdef Py_ssize_t width = cell_width(frame), n_floats = frame.width + 2 * width + count + 2
    cells.count, cells.width, cells.padded, cells.numbers = count, width, padded, NULL
    cells.grids = <Grid*>allocate(padded + 1, sizeof(Grid) + n_floats * sizeof(float))
    if cells.grids == NULL:
        return NO_MEMORY
    cells.origins = <float*>(cells.grids + count + 1)
    cells.centres = cells.origins + (count + 1) * frame.width
    cells.columns = cells.centres + padded * width
    cells.radii = cells.columns + padded * width
    cells.between = cells.radii + padded
    cells.starts = <int32_t*>(cells.between + count * padded)
    return OK


cdef Status fill_cells(
    Cells* cells, const Frame* frame, const Targets* targets, Filing filing, int n_threads,
    Watch* watch,
) noexcept nogil:
    """Make new cells for one or more targets. On an error they are released."""
    cdef Py_ssize_t count = filing.count
    cdef Py_ssize_t scratch_floats = (PANEL_ROWS + 2) * max(frame.n_features, MOST_CELLS)
    cdef Py_ssize_t scratch_bytes = (scratch_floats * sizeof(float) // CACHE_LINE + 1) * CACHE_LINE
    cdef int32_t* homes = <int32_t*>allocate(count, 2 * sizeof(int32_t))
    cdef Filling filling = Filling(
        frame, targets, filing, <float*>allocate(count, frame.stride * sizeof(float)), homes,
        homes + count, <char*>allocate(n_threads, scratch_bytes), scratch_bytes,
    )
    cdef Status status = lay_out(cells, frame, count)
    if filling.keys == NULL or filling.homes == NULL or filling.scratch == NULL:
        status = NO_MEMORY
    if status == OK:
        status = run_tasks(NULL, &filling, n_threads, watch)
    if status == OK:
        place_centres(cells, &filling)
        status = run_tasks(cells, &filling, n_threads, watch)
    if status == OK:
        status = fill_panels(cells, &filling, n_threads)
    release(filling.keys)
    release(filling.homes)
    release(filling.scratch)
    if status != OK:
        release_cells(cells)
    return status
