"""Answer a query from cells of keys: skip the cells that are too far, and scan the others.

Keys only rule targets out, with a margin for all rounding. Whatever they let through is measured
in float64 against the target as it is now. So keys of targets that have since moved do no harm.
"""

from cython.parallel cimport prange, threadid
from libc.float cimport FLT_MIN
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, uint8_t
from libc.string cimport memset

from birch._core.base.runtime cimport (
    CACHE_LINE, INTERRUPTED, NO_MEMORY, OK, allocate, interrupted, release, threads_for,
)
from birch._core.base.vector cimport (
    FLOAT_LANES, floats_of, fma_floats, least_int, less_ints, load_floats, load_ints, lowest_bit,
    min_ints, prefetch, select_ints, sign_bits, spread_float, spread_int, store_floats, store_ints,
    vfloat, vint,
)
from birch._core.index.cells cimport MOST_CELLS, find_homes, shared_grid, shares_grid
from birch._core.index.frame cimport MOST_STAGES, key_radius, place_in_frame, project, rounding_of
from birch._core.index.grids cimport (
    Grid, Sight, add_products, add_words, encode, far_word, head_words, less_limit, n_words,
    panel_words, view_on_grid, words_through,
)
from birch._core.index.panels cimport PANEL, PANEL_ROWS, PANEL_VECTORS
from birch._core.index.targets cimport consider, load_target, row_of, square_to


cdef enum:
    TASK_ROWS = 240  # share each panel that is read; a byte can number them
    FEWEST_TOGETHER = 3  # rows; fewer are scanned one by one rather than padded to PANEL_ROWS
    FEWEST_TO_FETCH = 96  # rows; fewer would wait for so many lines at once
    LINE_WORDS = CACHE_LINE // 4  # of 32 bits
    HELD_PANELS = 8  # in which some key is near; the best of them all is checked first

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
    int32_t homes[TASK_ROWS]  # the nearest cells
    # The rows on a tier's shared grid, and then those that are being scanned on a cell's own.
    Sight sights[TASK_ROWS + PANEL_ROWS]
    int32_t n_visitors[MOST_CELLS]
    uint8_t visitors[MOST_CELLS][TASK_ROWS]
    double* point  # room for a target
    float* placed  # room for PANEL_ROWS rows
    float* keys
    float* squares  # from each row to the centres of a tier

# Some rows on their way through a cell.
cdef struct Scan:
    const Grid* grid
    const uint8_t* rows
    Py_ssize_t n_live
    Sight* sights[PANEL_ROWS]
    int32_t offsets[PANEL_ROWS][MOST_STAGES]  # with which the keys within a radius score below 0
    Py_ssize_t n_held
    const int32_t* numbers[HELD_PANELS]
    int32_t sums[PANEL_ROWS][HELD_PANELS * PANEL]  # half₂ − x·k

# What a look at a panel needs. The first look's is made once for a cell, and stays in registers.
cdef struct Stage:
    Py_ssize_t number
    Py_ssize_t n_words
    vint offsets[PANEL_ROWS]


cdef inline void set_radius(Task* task, Py_ssize_t row) noexcept nogil:
    cdef double square = min(task.query.squares[task.first + row], task.squared_cap)
    task.radii[row] = <float>key_radius(task.frame, square, task.lengths[row])


cdef bint check(Task* task, Py_ssize_t row, int32_t target) noexcept nogil:
    """Measure a target in float64. Return whether the row's radius has changed."""
    cdef const Query* query = task.query
    cdef Py_ssize_t i = task.first + row
    if target >= task.targets.count:  # it has been taken back
        return False
    cdef double square = square_to(query, i, load_target(task.targets, target, task.point))
    if square > query.squares[i]:
        return False
    if query.listener != NULL:
        query.listener(query.context, task.thread, i, target, square)
        return False
    consider(query, i, target, square)
    set_radius(task, row)
    return True


cdef inline void set_offsets(
    const Task* task, Scan* scan, Py_ssize_t i, bint is_coded
) noexcept nogil:
    cdef float radius = task.radii[scan.rows[i]], margin = 1 + 2 * rounding_of(task.frame.width)
    if is_coded:
        radius = radius * scan.grid.scale + scan.grid.error + scan.sights[i].error
    cdef float square = radius * radius * margin + UNDERFLOW
    cdef const int32_t* own = scan.sights[i].offsets
    if not is_coded:
        scan.offsets[i][0] = less_limit(own[0], square, False)
        return
    cdef vint change = spread_int(less_limit(0, square, True))
    cdef Py_ssize_t v
    for v in range(MOST_STAGES // FLOAT_LANES):
        store_ints(&scan.offsets[i][v * FLOAT_LANES], load_ints(own + v * FLOAT_LANES) + change)


cdef inline Py_ssize_t first_stage_of(const Task* task, const Scan* scan) noexcept nogil:
    """Return the first stage that is worth a look."""
    cdef const Frame* frame = task.frame
    cdef Py_ssize_t stage = 0, i
    cdef float widest = 0
    for i in range(scan.n_live):
        widest = max(widest, task.radii[scan.rows[i]])
    while stage < frame.n_stages - 1 and frame.stage_squares[stage] < widest * widest:
        stage += 1
    return stage


cdef inline unsigned near_lanes(const int32_t* sums, int32_t offset, bint is_coded) noexcept nogil:
    cdef unsigned lanes = 0
    cdef Py_ssize_t v
    for v in range(PANEL_VECTORS):
        lanes |= sign_bits(
            floats_of(add_words(load_ints(sums + v * FLOAT_LANES), spread_int(offset), is_coded))
        ) << v * FLOAT_LANES
    return lanes


cdef inline vint in_order(const int32_t* sums, bint is_coded) noexcept nogil:
    """Return integers that order as the sums do. Negative floats order against their bits."""
    cdef vint words = load_ints(sums)
    if is_coded:
        return words
    return words ^ (words >> 31 & spread_int(INT32_MAX))


cdef inline Py_ssize_t best_place(const Scan* scan, Py_ssize_t i, bint is_coded) noexcept nogil:
    """Return the lane of a row's least sum, counted through the panels that are held."""
    cdef vint least = spread_int(INT32_MAX), place = least, words
    cdef Py_ssize_t v
    for v in range(scan.n_held * PANEL_VECTORS):
        words = in_order(&scan.sums[i][v * FLOAT_LANES], is_coded)
        place = select_ints(less_ints(words, least), spread_int(v), place)
        least = min_ints(least, words)
    cdef int lane = lowest_bit(
        sign_bits(floats_of(less_ints(least, spread_int(least_int(least) + 1))))
    )
    cdef int32_t places[FLOAT_LANES]
    store_ints(places, place)
    return places[lane] * FLOAT_LANES + lane


cdef inline void check_held(Task* task, Scan* scan, bint is_coded) noexcept nogil:
    """Check each row's best key first, since that may rule out the others."""
    cdef Py_ssize_t last = task.frame.n_stages - 1, i, held, lane
    cdef Py_ssize_t bests[PANEL_ROWS]
    cdef const int32_t* sums
    cdef unsigned lanes
    for i in range(scan.n_live):
        bests[i] = best_place(scan, i, is_coded)
    for i in range(scan.n_live):
        held, lane = bests[i] // PANEL, bests[i] % PANEL
        if not near_lanes(&scan.sums[i][held * PANEL], scan.offsets[i][last], is_coded) >> lane & 1:
            bests[i] = -1
        elif check(task, scan.rows[i], scan.numbers[held][lane]):
            set_offsets(task, scan, i, is_coded)
    for i in range(scan.n_live):
        for held in range(scan.n_held if bests[i] >= 0 else 0):
            sums = &scan.sums[i][held * PANEL]
            lanes = near_lanes(sums, scan.offsets[i][last], is_coded)
            lanes &= ~(<unsigned>(bests[i] // PANEL == held) << bests[i] % PANEL)
            while lanes:
                lane, lanes = lowest_bit(lanes), lanes & (lanes - 1)
                if check(task, scan.rows[i], scan.numbers[held][lane]):
                    set_offsets(task, scan, i, is_coded)
                    lanes &= near_lanes(sums, scan.offsets[i][last], is_coded)


cdef void check_panels(Task* task, Scan* scan) noexcept nogil:
    if task.frame.is_coded:
        check_held(task, scan, True)
    else:
        check_held(task, scan, False)
    scan.n_held = 0


cdef inline Stage stage_of(
    const Frame* frame, const Scan* scan, Py_ssize_t number, Py_ssize_t n_rows
) noexcept nogil:
    cdef Stage stage
    cdef Py_ssize_t i
    stage.number, stage.n_words = number, words_through(frame, number)
    for i in range(n_rows):
        stage.offsets[i] = spread_int(scan.offsets[i][number])
    return stage


cdef inline bint is_any_near(
    const vint* sums, const Stage* stage, Py_ssize_t n_rows, bint is_coded
) noexcept nogil:
    cdef vint signs = spread_int(0), least
    cdef Py_ssize_t i, v
    for i in range(n_rows):
        least = sums[i * PANEL_VECTORS]
        for v in range(1, PANEL_VECTORS):
            if is_coded:
                least = min_ints(least, sums[i * PANEL_VECTORS + v])
            else:
                signs = signs | add_words(sums[i * PANEL_VECTORS + v], stage.offsets[i], False)
        signs = signs | add_words(least, stage.offsets[i], is_coded)
    return sign_bits(floats_of(signs)) != 0


cdef inline void start_sums(
    vint* sums, const int32_t* panel, Py_ssize_t stage, Py_ssize_t n_rows
) noexcept nogil:
    cdef vint halves
    cdef Py_ssize_t i, v
    for v in range(PANEL_VECTORS):
        halves = load_ints(panel + stage * PANEL + v * FLOAT_LANES)
        for i in range(n_rows):
            sums[i * PANEL_VECTORS + v] = halves


cdef inline bint looks_near(
    const int32_t** rows, const int32_t* panel, Py_ssize_t head, const Stage* stage,
    Py_ssize_t n_rows,
) noexcept nogil:
    """A first look at coded keys, on its own so that its sums stay in registers."""
    cdef vint sums[PANEL_ROWS * PANEL_VECTORS]
    start_sums(sums, panel, stage.number, n_rows)
    add_products(sums, rows, n_rows, panel + head, stage.n_words, True)
    return is_any_near(sums, stage, n_rows, True)


cdef inline bint score_panel(
    Scan* scan, const int32_t** rows, const int32_t* panel, Py_ssize_t head, const Stage* stage,
    Py_ssize_t n_rows, bint is_coded,
) noexcept nogil:
    """Return whether any key is near by the last stage, and if so write the sums."""
    cdef vint sums[PANEL_ROWS * PANEL_VECTORS]
    cdef Py_ssize_t at = scan.n_held * PANEL, i, v
    start_sums(sums, panel, stage.number, n_rows)
    add_products(sums, rows, n_rows, panel + head, stage.n_words, is_coded)
    if not is_any_near(sums, stage, n_rows, is_coded):
        return False
    for i in range(n_rows):
        for v in range(PANEL_VECTORS):
            store_ints(&scan.sums[i][at + v * FLOAT_LANES], sums[i * PANEL_VECTORS + v])
    return True


cdef inline void scan_cell(
    Task* task, const Cells* cells, Py_ssize_t cell, const uint8_t* rows, Py_ssize_t n_live,
    Py_ssize_t n_rows, bint is_coded,
) noexcept nogil:
    """Check the keys within each row's radius. Rows past n_live are padding."""
    cdef const Frame* frame = task.frame
    cdef const int32_t* words[PANEL_ROWS]
    cdef Py_ssize_t size = panel_words(frame), stage, i
    cdef Scan scan
    scan.grid, scan.rows, scan.n_live, scan.n_held = cells.grids + cell, rows, n_live, 0
    for i in range(n_live):
        scan.sights[i] = &task.sights[rows[i] if shares_grid(cells, cell) else TASK_ROWS + i]
        if not shares_grid(cells, cell):
            view_on_grid(
                frame, scan.grid, task.keys + rows[i] * frame.stride, scan.sights[i], is_coded
            )
        set_offsets(task, &scan, i, is_coded)
    for i in range(n_live, n_rows):
        scan.sights[i] = scan.sights[0]
        for stage in range(MOST_STAGES):
            scan.offsets[i][stage] = far_word(is_coded)
    for i in range(n_rows):
        words[i] = scan.sights[i].words
    cdef Py_ssize_t at = cells.starts[cell], stop = cells.starts[cell + 1], head = head_words(frame)
    cdef const int32_t* panel = cells.panels + at * size
    cdef Stage first, last
    while at < stop:
        first = stage_of(frame, &scan, first_stage_of(task, &scan) if is_coded else 0, n_rows)
        last = stage_of(frame, &scan, frame.n_stages - 1 if is_coded else 0, n_rows)
        while at < stop and scan.n_held < HELD_PANELS:
            if first.number == last.number or looks_near(words, panel, head, &first, n_rows):
                if score_panel(&scan, words, panel, head, &last, n_rows, is_coded):
                    scan.numbers[scan.n_held] = cells.numbers + at * PANEL
                    scan.n_held += 1
            at, panel = at + 1, panel + size
        if scan.n_held:
            check_panels(task, &scan)


cdef inline void scan_visited(Task* task, const Cells* cells, bint is_coded) noexcept nogil:
    """While many rows go through a cell, they fetch the next one from memory."""
    cdef Py_ssize_t row, cell, left, size = panel_words(task.frame), share, line
    cdef const uint8_t* rows
    cdef const int32_t* coming
    for cell in range(cells.count):
        rows, left, share = task.visitors[cell], task.n_visitors[cell], 0
        coming = cells.panels + cells.starts[cell + 1] * size
        if left >= FEWEST_TO_FETCH and cell + 1 < cells.count and task.n_visitors[cell + 1]:
            share = (cells.starts[cell + 2] - cells.starts[cell + 1]) * size // LINE_WORDS
            share //= left // PANEL_ROWS + 1
        while left >= FEWEST_TOGETHER:
            for line in range(share):
                prefetch(coming + line * LINE_WORDS)
            scan_cell(task, cells, cell, rows, min(left, PANEL_ROWS), PANEL_ROWS, is_coded)
            rows, left = rows + <int>PANEL_ROWS, left - PANEL_ROWS
            coming += share * LINE_WORDS
        for row in range(left):
            scan_cell(task, cells, cell, rows + row, 1, 1, is_coded)


cdef void make_visits(Task* task, const Cells* cells) noexcept nogil:
    if task.frame.is_coded:
        scan_visited(task, cells, True)
    else:
        scan_visited(task, cells, False)
    memset(task.n_visitors, 0, cells.count * sizeof(int32_t))


cdef inline void book_visit(Task* task, Py_ssize_t cell, Py_ssize_t row, bint goes) noexcept nogil:
    task.visitors[cell][task.n_visitors[cell]] = row
    task.n_visitors[cell] += goes


cdef void list_visits(
    Task* task, const Cells* cells, Py_ssize_t row, bint has_been_home
) noexcept nogil:
    """A cell's keys lie within its radius, and on its side of the plane halfway to any other."""
    cdef Py_ssize_t home = task.homes[row], skipped = home if has_been_home else -1, first = 0, cell
    cdef const float* squares = task.squares + row * cells.padded
    cdef const float* between = cells.between + home * cells.padded
    cdef float rounding = rounding_of(task.frame.width), radius = task.radii[row] * (1 + rounding)
    cdef vfloat at_home = spread_float(squares[home] * (1 + rounding) + UNDERFLOW)
    cdef vfloat radii, reach, square, beyond
    cdef unsigned lanes
    while first < cells.count:
        radii = load_floats(cells.radii + first)
        square = load_floats(squares + first) * spread_float(1 - rounding)
        reach = radii + spread_float(radius)
        beyond = square - fma_floats(radii * radii, spread_float(3 * rounding), at_home)
        lanes = sign_bits(square - fma_floats(reach, reach, spread_float(UNDERFLOW)))
        lanes &= sign_bits(beyond - load_floats(between + first) * spread_float(2 * radius))
        while lanes:
            cell, lanes = first + lowest_bit(lanes), lanes & (lanes - 1)
            book_visit(task, cell, row, cell != skipped)
        first += FLOAT_LANES


cdef void enter_tier(Task* task, const Cells* cells, Py_ssize_t n_rows) noexcept nogil:
    cdef const Frame* frame = task.frame
    cdef Py_ssize_t row
    if cells.count > 1:
        find_homes(cells, task.keys, frame.stride, n_rows, task.homes, task.squares)
    for row in range(n_rows if cells.count == 1 else 0):  # as if it lay at the only centre
        store_floats(task.squares + row * FLOAT_LANES, spread_float(INFINITY))
        task.homes[row], task.squares[row * FLOAT_LANES] = 0, 0
    memset(task.n_visitors, 0, cells.count * sizeof(int32_t))
    for row in range(n_rows if frame.is_coded else 0):
        encode(frame, shared_grid(cells), task.keys + row * frame.stride, &task.sights[row])


cdef void visit_homes(
    Task* task, const Cells* tiers, Py_ssize_t n_tiers, Py_ssize_t n_rows, bint are_all_going
) noexcept nogil:
    cdef Py_ssize_t tier, row
    cdef bint goes
    for tier in reversed(range(n_tiers)):
        enter_tier(task, tiers + tier, n_rows)
        for row in range(n_rows):
            goes = are_all_going or task.query.squares[task.first + row] > task.frame.squared_reach
            book_visit(task, task.homes[row], row, goes)
        make_visits(task, tiers + tier)


cdef bint find_near_home(
    Task* task, const Cells* tiers, Py_ssize_t n_tiers, Py_ssize_t n_rows
) noexcept nogil:
    """Look only within the frame's reach, which spares the checks in all the tiers that do not
    hold a row's nearest. Return whether every row found one."""
    cdef double cap = task.squared_cap, farthest = 0
    cdef Py_ssize_t row
    task.squared_cap = task.frame.squared_reach
    for row in range(n_rows):
        set_radius(task, row)
    visit_homes(task, tiers, n_tiers, n_rows, True)
    task.squared_cap = cap
    for row in range(n_rows):
        set_radius(task, row)
        farthest = max(farthest, task.query.squares[task.first + row])
    return farthest <= task.frame.squared_reach


cdef void search_tiers(
    Task* task, const Cells* tiers, Py_ssize_t n_tiers, Py_ssize_t n_rows
) noexcept nogil:
    """Unless the bound is tight, each row first brings its radius down in its own cells."""
    cdef const Query* query = task.query
    cdef bint goes_home = query.listener == NULL and query.squared_bound > task.frame.squared_reach
    cdef bint stays_near = goes_home and n_tiers > 1 and task.frame.is_coded
    cdef Py_ssize_t tier, row
    if goes_home and not (stays_near and find_near_home(task, tiers, n_tiers, n_rows)):
        visit_homes(task, tiers, n_tiers, n_rows, not stays_near)
    for tier in range(n_tiers):
        if tier or not goes_home:
            enter_tier(task, tiers + tier, n_rows)
        for row in range(n_rows):
            list_visits(task, tiers + tier, row, goes_home)
        make_visits(task, tiers + tier)


cdef void run_task(
    Task* task, const Cells* tiers, Py_ssize_t n_tiers, Py_ssize_t first, Py_ssize_t n_rows
) noexcept nogil:
    cdef const Frame* frame = task.frame
    cdef Py_ssize_t row, held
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
    search_tiers(task, tiers, n_tiers, n_rows)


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
    cdef Py_ssize_t most_cells = 0, key_words = n_words(frame)
    for index in range(n_tiers):
        most_cells = max(most_cells, tiers[index].padded)
    cdef Py_ssize_t n_floats = PANEL_ROWS * d + n_rows * (frame.stride + most_cells)
    cdef Py_ssize_t own_doubles = d + (n_floats + (TASK_ROWS + PANEL_ROWS) * key_words) // 2 + 16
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
        task.squares = task.keys + n_rows * frame.stride
        for index in range(TASK_ROWS + PANEL_ROWS):
            task.sights[index].words = <int32_t*>task.placed + n_floats + index * key_words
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
