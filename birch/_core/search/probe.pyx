"""Answer a query from cells of keys: skip the cells that are too far, and scan the others.

Keys only rule targets out, with a margin for all rounding. Whatever they let through is measured
in float64 against the target as it is now. So keys of targets that have since moved do no harm.
"""

from cython.parallel cimport prange, threadid
from libc.float cimport FLT_MIN
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from birch._core.base.runtime cimport (
    INTERRUPTED, NO_MEMORY, OK, allocate, interrupted, release, threads_for,
)
from birch._core.base.vector cimport (
    FLOAT_LANES, bits_of, floats_of, fma_floats, load_floats, lowest_bit, sign_bits, spread_float,
    spread_int, store_floats, vfloat, vint,
)
from birch._core.search.cells cimport MOST_CELLS, nearest_cell, rounding_of
from birch._core.search.frame cimport key_radius, place_in_frame, project
from birch._core.search.panels cimport PANEL, PANEL_ROWS, PANEL_VECTORS, add_dots
from birch._core.search.targets cimport consider, load_target, row_of, square_to


cdef enum:
    TASK_ROWS = 240  # share each panel that is read; a byte can number them
    FEWEST_TOGETHER = 3  # rows; fewer are scanned one by one rather than padded to PANEL_ROWS

cdef double STRETCH_WORK = 2e9  # multiply-adds between two looks for Ctrl-C, if nothing is pruned
cdef float UNDERFLOW = 1e8 * FLT_MIN  # more than all that a sum of squares can lose to it

# A thread's state. Its rows are the query's items from `first` on.
cdef struct Task:
    const Frame* frame
    const Targets* targets
    const Query* query
    int thread
    Py_ssize_t first
    double squared_cap
    double lengths[TASK_ROWS]  # of the rows in the frame
    float radii[TASK_ROWS]  # within which keys must be checked
    float squares[MOST_CELLS]  # from one key to the centres
    int32_t n_visitors[MOST_CELLS]
    uint8_t visitors[MOST_CELLS][TASK_ROWS]
    double* point  # room for a target
    float* placed  # room for PANEL_ROWS rows
    float* keys


cdef inline void set_radius(Task* task, Py_ssize_t row) noexcept nogil:
    cdef double square = min(task.query.squares[task.first + row], task.squared_cap)
    task.radii[row] = <float>key_radius(task.frame, square, task.lengths[row])


cdef void check(Task* task, Py_ssize_t row, int32_t target) noexcept nogil:
    cdef const Query* query = task.query
    cdef Py_ssize_t i = task.first + row
    if target >= task.targets.count:  # it has been taken back
        return
    cdef double square = square_to(query, i, load_target(task.targets, target, task.point))
    if square > query.squares[i]:
        return
    if query.listener != NULL:
        query.listener(query.context, task.thread, i, target, square)
    else:
        consider(query, i, target, square)
        set_radius(task, row)


cdef inline float centre_row(
    Task* task, const Cells* cells, Py_ssize_t cell, Py_ssize_t row, float* out
) noexcept nogil:
    """Write a row's key as seen from a centre, and return its squared length less the rounding."""
    cdef Py_ssize_t width = task.frame.width, j = 0, lane
    cdef const float* key = task.keys + row * task.frame.stride
    cdef const float* centre = cells.centres + cell * width
    cdef float sums[8]
    cdef float square = 0
    if width >= 8:
        for lane in range(8):
            sums[lane] = 0
        while j + 8 <= width:
            for lane in range(8):
                out[j + lane] = key[j + lane] - centre[j + lane]
                sums[lane] += out[j + lane] * out[j + lane]
            j += 8
        for lane in range(8):
            square += sums[lane]
    while j < width:
        out[j] = key[j] - centre[j]
        square, j = square + out[j] * out[j], j + 1
    return square * (1 - 2 * rounding_of(width))


cdef inline void score_panel(
    vfloat* scores, const float* placed, const float* offsets, Py_ssize_t n_rows,
    const float* panel, Py_ssize_t width,
) noexcept nogil:
    """Compute |k|² − 2x·k, plus each row's offset."""
    cdef Py_ssize_t i, v
    for i in range(n_rows):
        for v in range(PANEL_VECTORS):
            scores[i * PANEL_VECTORS + v] = (
                load_floats(panel + v * FLOAT_LANES) + spread_float(offsets[i])
            )
    add_dots(scores, placed, width, n_rows, panel + PANEL, width)


cdef inline void scan_cell(
    Task* task, const Cells* cells, Py_ssize_t cell, const uint8_t* rows, Py_ssize_t n_live,
    Py_ssize_t n_rows,
) noexcept nogil:
    """Check the keys within each row's radius. Rows past n_live are padding."""
    cdef vfloat scores[PANEL_ROWS * PANEL_VECTORS]
    cdef unsigned lanes[PANEL_ROWS * PANEL_VECTORS]
    cdef float squares[PANEL_ROWS]
    cdef float offsets[PANEL_ROWS]
    cdef Py_ssize_t width = task.frame.width, panel, i, v
    cdef float margin = 1 + 2 * rounding_of(width)
    cdef vint signs
    cdef bint is_stale = True
    for i in range(n_rows):
        squares[i] = centre_row(task, cells, cell, rows[min(i, n_live - 1)], task.placed + i * width)
        offsets[i] = INFINITY
    for panel in range(cells.starts[cell], cells.starts[cell + 1]):
        for i in range(n_live if is_stale else 0):  # a key within the radius then scores below 0
            offsets[i] = squares[i] - (task.radii[rows[i]] * task.radii[rows[i]] * margin + UNDERFLOW)
        score_panel(
            scores, task.placed, offsets, n_rows, cells.panels + panel * (width + 1) * PANEL, width
        )
        signs = spread_int(0)
        for v in range(n_rows * PANEL_VECTORS):
            signs = signs | bits_of(scores[v])
        is_stale = sign_bits(floats_of(signs)) != 0
        if not is_stale:
            continue
        for v in range(n_rows * PANEL_VECTORS):
            lanes[v] = sign_bits(scores[v])
        for v in range(n_live * PANEL_VECTORS):
            while lanes[v]:
                i = panel * PANEL + v % PANEL_VECTORS * FLOAT_LANES + lowest_bit(lanes[v])
                check(task, rows[v // PANEL_VECTORS], cells.numbers[i])
                lanes[v] &= lanes[v] - 1


cdef void guess(Task* task, const Cells* cells, Py_ssize_t row) noexcept nogil:
    """Bring a row's radius down, by checking the nearest key in its own cell."""
    cdef vfloat scores[PANEL_VECTORS]
    cdef float values[PANEL]
    cdef Py_ssize_t width = task.frame.width, panel, lane, best = -1, v
    cdef int32_t cell = nearest_cell(cells, task.keys + row * task.frame.stride, width, task.squares)
    cdef float zero = 0, least = task.radii[row] * task.radii[row]
    cdef unsigned lanes
    least -= centre_row(task, cells, cell, row, task.placed)
    for panel in range(cells.starts[cell], cells.starts[cell + 1]):
        score_panel(scores, task.placed, &zero, 1, cells.panels + panel * (width + 1) * PANEL, width)
        for v in range(PANEL_VECTORS):
            lanes = sign_bits(scores[v] - spread_float(least))
            store_floats(values, scores[v])
            while lanes:
                lane = lowest_bit(lanes)
                best = panel * PANEL + v * FLOAT_LANES + lane if values[lane] < least else best
                least, lanes = min(values[lane], least), lanes & (lanes - 1)
    if best >= 0:
        check(task, row, cells.numbers[best])


cdef void list_visits(Task* task, const Cells* cells, Py_ssize_t row) noexcept nogil:
    """A cell's keys lie within its radius, and on its own side of the plane halfway to any other."""
    cdef Py_ssize_t width = task.frame.width, first = 0, cell
    cdef int32_t home = nearest_cell(cells, task.keys + row * task.frame.stride, width, task.squares)
    cdef const float* between = cells.between + home * cells.count
    cdef float rounding = rounding_of(width), radius = task.radii[row] * (1 + rounding), beyond
    cdef float at_home = task.squares[home] * (1 + rounding) + UNDERFLOW
    cdef vfloat reach
    cdef unsigned lanes
    while first < cells.count:
        reach = load_floats(cells.radii + first) + spread_float(radius)
        lanes = sign_bits(
            load_floats(task.squares + first) * spread_float(1 - rounding)
            - fma_floats(reach, reach, spread_float(UNDERFLOW))
        )
        while lanes:
            cell, lanes = first + lowest_bit(lanes), lanes & (lanes - 1)
            beyond = task.squares[cell] * (1 - rounding) - at_home
            beyond -= 3 * rounding * cells.radii[cell] * cells.radii[cell]
            if beyond <= 2 * between[cell] * radius:
                task.visitors[cell][task.n_visitors[cell]] = row
                task.n_visitors[cell] += 1
        first += FLOAT_LANES


cdef void search_tier(Task* task, const Cells* cells, Py_ssize_t n_rows) noexcept nogil:
    cdef Py_ssize_t row, cell, left
    cdef const uint8_t* rows
    memset(task.n_visitors, 0, cells.count * sizeof(int32_t))
    for row in range(n_rows):
        list_visits(task, cells, row)
    for cell in range(cells.count):
        rows, left = task.visitors[cell], task.n_visitors[cell]
        while left >= FEWEST_TOGETHER:
            scan_cell(task, cells, cell, rows, min(left, PANEL_ROWS), PANEL_ROWS)
            rows, left = rows + <int>PANEL_ROWS, left - PANEL_ROWS
        for row in range(left):
            scan_cell(task, cells, cell, rows + row, 1, 1)


cdef void run_task(
    Task* task, const Cells* tiers, Py_ssize_t n_tiers, Py_ssize_t first, Py_ssize_t n_rows
) noexcept nogil:
    cdef const Frame* frame = task.frame
    cdef Py_ssize_t row, tier, held
    cdef const void* x
    cdef float* placed
    task.first = first
    for row in range(n_rows):
        x, held = row_of(task.query, first + row), row % PANEL_ROWS
        placed = task.placed + held * frame.n_features
        if task.query.rows.is_single:
            task.lengths[row] = place_in_frame(frame, <const float*>x, placed)
        else:
            task.lengths[row] = place_in_frame(frame, <const double*>x, placed)
        set_radius(task, row)
        if held == PANEL_ROWS - 1 or row == n_rows - 1:
            project(frame, task.placed, held + 1, task.keys + (row - held) * frame.stride)
    if task.query.listener == NULL and task.query.squared_bound > frame.squared_reach:
        for tier in range(n_tiers):
            for row in range(n_rows):
                guess(task, tiers + tier, row)
    for tier in range(n_tiers):
        search_tier(task, tiers + tier, n_rows)


cdef Status probe_cells(
    const Frame* frame, const Cells* tiers, Py_ssize_t n_tiers, const Targets* targets,
    const Query* query, int n_threads, Watch* watch,
) noexcept nogil:
    """Improve on the query's answers, looking no further than the frame's cap unless it listens."""
    cdef Py_ssize_t d = frame.n_features, thread, first = 0, stop, index
    cdef double row_work = targets.count * (frame.width + 2.0)
    n_threads = threads_for(query.count * (row_work / 64 + 1024), n_threads)
    cdef Py_ssize_t n_tasks = ((query.count - 1) // (TASK_ROWS * n_threads) + 1) * n_threads
    cdef Py_ssize_t n_rows = (query.count - 1) // n_tasks + 1
    cdef Py_ssize_t stretch = (<Py_ssize_t>(STRETCH_WORK / n_rows / row_work) + 1) * n_threads
    cdef Py_ssize_t own_doubles = d + (PANEL_ROWS * d + TASK_ROWS * frame.stride) // 2 + 16
    cdef Task* tasks = <Task*>allocate(n_threads, sizeof(Task) + own_doubles * sizeof(double))
    if tasks == NULL:
        return NO_MEMORY
    cdef Task* task
    for thread in range(n_threads):
        task = tasks + thread
        task.frame, task.targets, task.query, task.thread = frame, targets, query, thread
        task.squared_cap = frame.squared_cap if query.listener == NULL else INFINITY
        task.point = <double*>(tasks + n_threads) + thread * own_doubles
        task.placed = <float*>(task.point + d)
        task.keys = task.placed + PANEL_ROWS * d
    n_tasks = (query.count - 1) // n_rows + 1
    while first < n_tasks and not interrupted(watch, n_rows * row_work * (first > 0) * stretch):
        stop = min(first + stretch, n_tasks)
        for index in prange(first, stop, num_threads=n_threads, schedule="dynamic"):
            run_task(
                tasks + threadid(), tiers, n_tiers, index * n_rows,
                min(n_rows, query.count - index * n_rows),
            )
        first = stop
    release(tasks)
    return OK if first == n_tasks else INTERRUPTED
