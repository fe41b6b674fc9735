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
from birch._core.search.cells cimport MOST_CELLS, nearest_cell, panel_floats, rounding_of
from birch._core.search.frame cimport (
    MOST_STAGES, STAGE_AXES, axes_through, key_radius, place_in_frame, project,
)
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
    float norms[TASK_ROWS][MOST_STAGES]  # squared, through each stage, less their rounding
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


cdef inline void set_norms(Task* task, Py_ssize_t row, const float* key) noexcept nogil:
    cdef float square = 0
    cdef Py_ssize_t stage, j = 0
    for stage in range(task.frame.n_stages):
        while j < axes_through(task.frame, stage):
            square, j = square + key[j] * key[j], j + 1
        task.norms[row][stage] = square * (1 - 2 * rounding_of(task.frame.width))


cdef inline void bring_to_cell(
    Task* task, const Cells* cells, Py_ssize_t cell, Py_ssize_t row, float* out
) noexcept nogil:
    """Write a row's key, and have its norms, as the cell's own keys are taken."""
    cdef const float* key = task.keys + row * task.frame.stride
    cdef Py_ssize_t j
    if task.frame.basis != NULL:
        for j in range(task.frame.width):
            out[j] = key[j]
        return
    for j in range(cells.width):
        out[j] = key[j] - cells.centres[cell * cells.width + j]
    set_norms(task, row, out)


cdef inline void score_panel(
    vfloat* dots, vfloat* scores, const Task* task, const float* panel, Py_ssize_t stage,
    Py_ssize_t n_done, const float* offsets, Py_ssize_t n_rows,
) noexcept nogil:
    """Carry −2x·k on from n_done axes through a stage. A score adds |k|² and the row's offset."""
    cdef const Frame* frame = task.frame
    cdef Py_ssize_t i, v
    add_dots(
        dots, task.placed + n_done, frame.width, n_rows, panel + (frame.n_stages + n_done) * PANEL,
        axes_through(frame, stage) - n_done,
    )
    for i in range(n_rows):
        for v in range(PANEL_VECTORS):
            scores[i * PANEL_VECTORS + v] = dots[i * PANEL_VECTORS + v] + (
                load_floats(panel + stage * PANEL + v * FLOAT_LANES) + spread_float(offsets[i])
            )


cdef inline Py_ssize_t set_offsets(
    const Task* task, const uint8_t* rows, Py_ssize_t n_live, float* offsets
) noexcept nogil:
    """Make keys within a row's radius score below 0. Return the first stage worth a look."""
    cdef const Frame* frame = task.frame
    cdef float margin = 1 + 2 * rounding_of(frame.width), limit, widest = 0
    cdef Py_ssize_t stage, i
    for i in range(PANEL_ROWS):
        limit = task.radii[rows[i]] * task.radii[rows[i]] * margin + UNDERFLOW if i < n_live else 0
        widest = max(widest, limit)
        for stage in range(frame.n_stages):
            offsets[stage * PANEL_ROWS + i] = (
                task.norms[rows[i]][stage] - limit if i < n_live else INFINITY
            )
    stage = 0
    while stage < frame.n_stages - 1 and frame.stage_squares[stage] < widest:
        stage += 1
    return stage


cdef inline void scan_cell(
    Task* task, const Cells* cells, Py_ssize_t cell, const uint8_t* rows, Py_ssize_t n_live,
    Py_ssize_t n_rows,
) noexcept nogil:
    """Check the keys within each row's radius. Rows past n_live are padding."""
    cdef vfloat dots[PANEL_ROWS * PANEL_VECTORS]
    cdef vfloat scores[PANEL_ROWS * PANEL_VECTORS]
    cdef unsigned lanes[PANEL_ROWS * PANEL_VECTORS]
    cdef float offsets[MOST_STAGES * PANEL_ROWS]
    cdef const Frame* frame = task.frame
    cdef Py_ssize_t panel, stage, n_done, i, v
    cdef vint signs
    cdef bint any_near
    for i in range(n_rows):
        bring_to_cell(task, cells, cell, rows[min(i, n_live - 1)], task.placed + i * frame.width)
    cdef Py_ssize_t first_stage = set_offsets(task, rows, n_live, offsets)
    for panel in range(cells.starts[cell], cells.starts[cell + 1]):
        for v in range(n_rows * PANEL_VECTORS):
            dots[v] = spread_float(0)
        stage, n_done = first_stage, 0
        while True:
            score_panel(
                dots, scores, task, cells.panels + panel * panel_floats(frame), stage, n_done,
                &offsets[stage * PANEL_ROWS], n_rows,
            )
            signs = spread_int(0)
            for v in range(n_rows * PANEL_VECTORS):
                signs = signs | bits_of(scores[v])
            any_near = sign_bits(floats_of(signs)) != 0
            stage, n_done = stage + 1, axes_through(frame, stage)
            if not any_near or stage == frame.n_stages:
                break
        if not any_near:
            continue
        for v in range(n_rows * PANEL_VECTORS):
            lanes[v] = sign_bits(scores[v])
        for v in range(n_live * PANEL_VECTORS):
            while lanes[v]:
                i = panel * PANEL + v % PANEL_VECTORS * FLOAT_LANES + lowest_bit(lanes[v])
                check(task, rows[v // PANEL_VECTORS], cells.numbers[i])
                lanes[v] &= lanes[v] - 1
        first_stage = set_offsets(task, rows, n_live, offsets)


cdef void guess(Task* task, const Cells* cells, Py_ssize_t row) noexcept nogil:
    """Bring a row's radius down, by checking the nearest key in its own cell."""
    cdef vfloat dots[PANEL_VECTORS]
    cdef vfloat scores[PANEL_VECTORS]
    cdef float values[FLOAT_LANES]
    cdef const Frame* frame = task.frame
    cdef Py_ssize_t stage = cells.width // STAGE_AXES - 1 if frame.basis != NULL else 0
    cdef Py_ssize_t panel, lane, best = -1, v
    cdef int32_t cell = nearest_cell(cells, task.keys + row * frame.stride, task.squares)
    cdef float least = task.radii[row] * task.radii[row]
    cdef unsigned lanes
    bring_to_cell(task, cells, cell, row, task.placed)
    for panel in range(cells.starts[cell], cells.starts[cell + 1]):
        for v in range(PANEL_VECTORS):
            dots[v] = spread_float(0)
        score_panel(
            dots, scores, task, cells.panels + panel * panel_floats(frame), stage, 0,
            &task.norms[row][stage], 1,
        )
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
    """A cell's keys lie within its radius, and on its side of the plane halfway to any other."""
    cdef Py_ssize_t width = task.frame.width, first = 0, cell
    cdef int32_t home = nearest_cell(cells, task.keys + row * task.frame.stride, task.squares)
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
    for row in range(n_rows if frame.basis != NULL else 0):
        set_norms(task, row, task.keys + row * frame.stride)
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
