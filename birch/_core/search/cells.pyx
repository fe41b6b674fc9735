"""Sort the keys of some targets into about √n cells, so that a search can pass most of them by."""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, sqrt, sqrtf
from libc.stdint cimport INT32_MAX, uintptr_t
from libc.string cimport memcpy, memset

from birch._core.base.runtime cimport (
    CACHE_LINE, INTERRUPTED, NO_MEMORY, OK, allocate, interrupted, release, threads_for,
)
from birch._core.base.vector cimport (
    FLOAT_LANES, bits_of, floats_of, fma_floats, least_int, less_ints, load_floats, lowest_bit,
    min_ints, sign_bits, spread_float, spread_int, store_floats, vfloat, vint,
)
from birch._core.search.frame cimport axes_through, cell_width, place_in_frame, project
from birch._core.search.panels cimport PANEL, PANEL_ROWS, n_panels
from birch._core.search.targets cimport load_target, spread_over


cdef enum:
    CENTRE_VECTORS = 4  # at once, which hides the latency of their sums
    FEWEST_IN_CELL = 96  # on average; smaller cells would be mostly padding
    TRAINING_KEYS = 12  # per cell, for one step of k-means: enough to even the cells out
    TASK_KEYS = 96
    STRETCH_TASKS = 64  # between two looks for Ctrl-C

# What filling the cells needs for a while.
cdef struct Filling:
    const Frame* frame
    const Targets* targets
    const int32_t* numbers
    Py_ssize_t count
    float* keys
    int32_t* homes  # each key's cell
    char* scratch
    Py_ssize_t scratch_bytes  # per thread


cdef void release_cells(Cells* cells) noexcept nogil:
    release(cells.centres)
    release(cells.numbers)
    cells.centres, cells.numbers = NULL, NULL


cdef int32_t nearest_cell(const Cells* cells, const float* key, float* squares) noexcept nogil:
    """Also write the squared distance to each centre. Positive floats order as their bits do."""
    cdef vfloat sums[CENTRE_VECTORS]
    cdef vfloat delta
    cdef vint least = spread_int(INT32_MAX)
    cdef Py_ssize_t first = 0, j, v
    while first < cells.padded:
        for v in range(CENTRE_VECTORS):
            sums[v] = spread_float(0)
        for j in range(cells.width):
            for v in range(CENTRE_VECTORS):
                delta = load_floats(cells.columns + j * cells.padded + first + v * FLOAT_LANES)
                delta = delta - spread_float(key[j])
                sums[v] = fma_floats(delta, delta, sums[v])
        for v in range(CENTRE_VECTORS):
            store_floats(squares + first, sums[v])
            least, first = min_ints(least, bits_of(sums[v])), first + FLOAT_LANES
    least = spread_int(least_int(least) + 1)
    cdef unsigned lanes = 0
    first = -<Py_ssize_t>FLOAT_LANES
    while not lanes:
        first += FLOAT_LANES
        lanes = sign_bits(floats_of(less_ints(bits_of(load_floats(squares + first)), least)))
    return first + lowest_bit(lanes)


cdef void make_keys(const Filling* filling, Py_ssize_t task, char* scratch) noexcept nogil:
    cdef const Frame* frame = filling.frame
    cdef Py_ssize_t d = frame.n_features, first = task * TASK_KEYS, i, n_rows
    cdef Py_ssize_t stop = min(first + TASK_KEYS, filling.count)
    cdef double* buffer = <double*>scratch
    cdef float* placed = <float*>(buffer + d)
    while first < stop:
        n_rows = min(PANEL_ROWS, stop - first)
        for i in range(n_rows):
            place_in_frame(
                frame, load_target(filling.targets, filling.numbers[first + i], buffer),
                placed + i * d,
            )
        project(frame, placed, n_rows, filling.keys + first * frame.stride)
        first += n_rows


cdef void find_homes(
    const Cells* cells, const Filling* filling, Py_ssize_t task, char* scratch
) noexcept nogil:
    cdef const Frame* frame = filling.frame
    cdef Py_ssize_t i
    for i in range(task * TASK_KEYS, min((task + 1) * TASK_KEYS, filling.count)):
        filling.homes[i] = nearest_cell(cells, filling.keys + i * frame.stride, <float*>scratch)


cdef Status run_tasks(
    const Cells* cells, const Filling* filling, int n_threads, Watch* watch
) noexcept nogil:
    """Make all the keys if there are no cells yet, and else find all their homes."""
    cdef Py_ssize_t n_tasks = (filling.count + TASK_KEYS - 1) // TASK_KEYS, first = 0, task, stop
    cdef Py_ssize_t depth = filling.frame.n_features if cells == NULL else cells.padded
    cdef double work = <double>TASK_KEYS * depth * (filling.frame.width + 4) / 4
    cdef char* scratch
    n_threads = threads_for(n_tasks * work, n_threads)
    while first < n_tasks:
        stop = min(first + STRETCH_TASKS * n_threads, n_tasks)
        for task in prange(first, stop, num_threads=n_threads, schedule="static"):
            scratch = filling.scratch + threadid() * filling.scratch_bytes
            if cells == NULL:
                make_keys(filling, task, scratch)
            else:
                find_homes(cells, filling, task, scratch)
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
    cdef Py_ssize_t width = cells.width, stride = filling.frame.stride, cell, i, j
    cdef const float* key
    cdef float* centre
    cdef float* sizes = cells.radii
    cdef float* squares = <float*>filling.scratch
    for cell in range(cells.count):
        key = filling.keys + spread_over(cell, filling.count) * stride
        memcpy(cells.centres + cell * width, key, width * sizeof(float))
        sizes[cell] = 1
    set_columns(cells, width)
    for i in range(cells.count, TRAINING_KEYS * cells.count):
        key = filling.keys + spread_over(i, filling.count) * stride
        cell = nearest_cell(cells, key, squares)
        centre = cells.centres + cell * width
        sizes[cell] += 1
        for j in range(width):
            centre[j] += (key[j] - centre[j]) / sizes[cell]
    set_columns(cells, width)
    for cell in range(cells.count):
        nearest_cell(cells, cells.centres + cell * width, squares)
        for i in range(cells.count):
            cells.between[cell * cells.count + i] = sqrtf(squares[i])


cdef inline void write_key(
    Cells* cells, const Frame* frame, Py_ssize_t cell, const float* key, float* lane
) noexcept nogil:
    """Also widen the cell's radius, which is squared for now."""
    cdef const float* centre = cells.centres + cell * cells.width
    cdef float square = 0, value
    cdef Py_ssize_t stage, j
    for j in range(cells.width):
        square += (key[j] - centre[j]) * (key[j] - centre[j])
    cells.radii[cell], square, j = max(cells.radii[cell], square), 0, 0
    for stage in range(frame.n_stages):
        while j < axes_through(frame, stage):
            value = key[j] if frame.basis != NULL else key[j] - centre[j]
            lane[(frame.n_stages + j) * PANEL] = -2 * value
            square, j = square + value * value, j + 1
        lane[stage * PANEL] = square * (1 - 2 * rounding_of(frame.width))


cdef Status fill_panels(Cells* cells, const Filling* filling) noexcept nogil:
    cdef const Frame* frame = filling.frame
    cdef Py_ssize_t size = panel_floats(frame), cell, i, j, lane
    cdef int32_t* ends = <int32_t*>filling.scratch
    memset(ends, 0, cells.count * sizeof(int32_t))
    memset(cells.radii, 0, cells.padded * sizeof(float))
    for i in range(filling.count):
        ends[filling.homes[i]] += 1
    cells.starts[0] = 0
    for cell in range(cells.count):
        cells.starts[cell + 1] = cells.starts[cell] + n_panels(ends[cell])
        ends[cell] = 0
    cdef Py_ssize_t total = cells.starts[cells.count]
    cells.numbers = <int32_t*>allocate(total + 1, (PANEL + size) * sizeof(float))
    if cells.numbers == NULL:
        return NO_MEMORY
    cdef uintptr_t after = <uintptr_t>(cells.numbers + total * PANEL)
    cells.panels = <float*>(after + -after % <uintptr_t>CACHE_LINE)
    cdef float* panel
    for cell in range(cells.count):  # only a cell's last panel has lanes to spare
        if cells.starts[cell + 1] > cells.starts[cell]:
            panel = cells.panels + (cells.starts[cell + 1] - 1) * size
            for j in range(size):
                panel[j] = INFINITY if j < frame.n_stages * PANEL else 0

    for i in range(filling.count):
        cell = filling.homes[i]
        lane = <Py_ssize_t>cells.starts[cell] * PANEL + ends[cell]
        ends[cell] += 1
        cells.numbers[lane] = filling.numbers[i]
        write_key(
            cells, frame, cell, filling.keys + i * frame.stride,
            cells.panels + lane // PANEL * size + lane % PANEL,
        )
    for cell in range(cells.count):
        cells.radii[cell] = sqrtf(cells.radii[cell]) * (1 + rounding_of(frame.width))
    return OK


cdef Status lay_out(Cells* cells, Py_ssize_t n_keys, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t count = min(<Py_ssize_t>sqrt(n_keys), n_keys // FEWEST_IN_CELL + 1, MOST_CELLS)
    cdef Py_ssize_t step = CENTRE_VECTORS * FLOAT_LANES, padded = (count + step - 1) // step * step
    cells.count, cells.width, cells.padded, cells.numbers = count, width, padded, NULL
    cells.centres = <float*>allocate(padded + 1, (2 * width + count + 2) * sizeof(float))
    if cells.centres == NULL:
        return NO_MEMORY
    cells.columns = cells.centres + padded * width
    cells.radii = cells.columns + padded * width
    cells.between = cells.radii + padded
    cells.starts = <int32_t*>(cells.between + count * count)
    return OK


cdef Status fill_cells(
    Cells* cells, const Frame* frame, const Targets* targets, const int32_t* numbers,
    Py_ssize_t count, int n_threads, Watch* watch,
) noexcept nogil:
    """Make new cells for one or more targets. On an error they are released."""
    cdef Py_ssize_t scratch_floats = max((PANEL_ROWS + 2) * frame.n_features, MOST_CELLS)
    cdef Py_ssize_t scratch_bytes = (scratch_floats * sizeof(float) // CACHE_LINE + 1) * CACHE_LINE
    cdef Filling filling = Filling(
        frame, targets, numbers, count, <float*>allocate(count, frame.stride * sizeof(float)),
        <int32_t*>allocate(count, sizeof(int32_t)), <char*>allocate(n_threads, scratch_bytes),
        scratch_bytes,
    )
    cdef Status status = lay_out(cells, count, cell_width(frame))
    if filling.keys == NULL or filling.homes == NULL or filling.scratch == NULL:
        status = NO_MEMORY
    if status == OK:
        status = run_tasks(NULL, &filling, n_threads, watch)
    if status == OK:
        place_centres(cells, &filling)
        status = run_tasks(cells, &filling, n_threads, watch)
    if status == OK:
        status = fill_panels(cells, &filling)
    release(filling.keys)
    release(filling.homes)
    release(filling.scratch)
    if status != OK:
        release_cells(cells)
    return status
