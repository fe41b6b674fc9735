"""List a few near centres for each point, by scanning only the index's cells that lie near it.

Unlike the index, this proves nothing: a list may miss the nearest centre. So lists only propose.
How far to look is learnt from some trial points, which scan every cell.
"""

from cython.parallel cimport prange, threadid
from libc.float cimport FLT_EPSILON, FLT_MAX, FLT_MIN
from libc.math cimport INFINITY
from libc.string cimport memset

from birch._core.base.ranks cimport value_of_rank
from birch._core.base.rows cimport row_at
from birch._core.base.runtime cimport (
    INTERRUPTED, NO_MEMORY, OK, allocate, available_threads, interrupted, release, threads_for,
)
from birch._core.base.vector cimport (
    FLOAT_LANES, float_of_word, fma_floats, load_floats, load_ints, lowest_bit, real, sign_bits,
    spread_float, spread_int, store_floats, vfloat, vint,
)
from birch._core.geometry.features cimport square_to_row
from birch._core.index.cells cimport (
    Cells, Filing, fill_cells, find_homes, release_cells, shared_grid, shares_grid,
)
from birch._core.index.frame cimport Frame, fit_frame, place_in_frame, release_frame, rounding_of
from birch._core.index.grids cimport (
    Grid, Sight, add_products, add_words, encode, excess_of, head_words, n_words, panel_words,
    values_of, view_on_grid,
)
from birch._core.index.panels cimport PANEL, PANEL_ROWS, PANEL_VECTORS
from birch._core.index.targets cimport Targets, spread_over, targets_of


cdef enum:
    TASK_POINTS = 64 * PANEL_ROWS  # share each cell that is read
    TRIAL_POINTS = 32 * PANEL_ROWS
    FEWEST_PRUNED = 8  # cells; to pass over some of fewer would save little
    NO_LANE = -1
    SCOUTS = 7  # points, whose distances to the centres tell how wide the grids must be

# How much further than the two nearest centres the two that are found may lie, in mean square.
cdef double MOST_EXCESS = 0.04
cdef float LEAST_MARGIN = 0.01, MARGIN_STEP = 1.15  # of the reaches over 1 that are tried
cdef double CLEAR_FACTOR = 32  # by which a square must exceed its rounding to mean anything
cdef double MOST_CLIPPED = 0.3  # of a square; if more lies off the grid, the rest says little
cdef float TIE_FACTOR = 1.1  # on a bound, so that the many equal squares of a grid stay within it
cdef double STRETCH_WORK = 4e9  # multiply-adds between two looks for Ctrl-C, if all is scanned

cdef struct Search:
    const Rows* points
    Py_ssize_t n_points
    Points centres
    Frame frame
    Cells cells
    float margin  # a centre is listed if its square is within this factor of the second least
    float reach  # a point scans the cells whose square is within this factor of the least
    # Nearly all points have a nearest and a second centre within these. Any other scans all cells.
    float usual_squares[2]

# A thread's state. Its arrays go by the place of a point in the task.
cdef struct Task:
    Py_ssize_t count
    Py_ssize_t points[TASK_POINTS]
    float scores[TASK_POINTS][LISTED]  # squared distances in the frame, from the least up
    int32_t lanes[TASK_POINTS][LISTED]  # where the cells hold those centres
    float cutoffs[TASK_POINTS]  # that a centre must beat
    double lengths[TASK_POINTS]  # in the frame
    float least[TASK_POINTS]  # of the squares to the cells
    int32_t places[TASK_POINTS]  # of the points that are being dealt with
    int32_t visitors[TASK_POINTS]  # of one cell
    int32_t homes[TASK_POINTS]  # the nearest cells
    # The points on the shared grid, and then those that are being scanned on a cell's own.
    Sight sights[TASK_POINTS + PANEL_ROWS]
    float* keys
    float* squares  # to each cell


cdef inline void offer(real* scores, int32_t* listed, real score, int32_t entrant) noexcept nogil:
    cdef Py_ssize_t at = LISTED - 1
    if score >= scores[at]:
        return
    while at and scores[at - 1] > score:
        scores[at], listed[at] = scores[at - 1], listed[at - 1]
        at -= 1
    scores[at], listed[at] = score, entrant


cdef inline void enter(
    const Search* search, Task* task, Py_ssize_t place, float score, int32_t lane
) noexcept nogil:
    cdef float* scores = &task.scores[place][0]
    offer(scores, task.lanes[place], score, lane)
    task.cutoffs[place] = min(scores[LISTED - 1], search.margin * max(scores[1], FLT_MIN))


cdef inline void scan_cell(
    const Search* search, Task* task, Py_ssize_t cell, const int32_t* places, Py_ssize_t n_places,
    bint is_coded,
) noexcept nogil:
    """Offer the cell's centres to at most PANEL_ROWS points."""
    cdef const Cells* cells = &search.cells
    cdef const Frame* frame = &search.frame
    cdef const Grid* grid = cells.grids + cell
    cdef Sight* sights[PANEL_ROWS]
    cdef const int32_t* rows[PANEL_ROWS]
    cdef vint sums[PANEL_ROWS * PANEL_VECTORS]
    cdef float scores[PANEL_ROWS * PANEL]
    cdef unsigned lanes[PANEL_ROWS]
    cdef vfloat score, per_half = spread_float(2 / grid.scale / grid.scale)
    cdef const int32_t* words
    cdef Py_ssize_t panel, place, i, v
    for i in range(PANEL_ROWS):
        place = places[min(i, n_places - 1)]
        sights[i] = &task.sights[place if shares_grid(cells, cell) else TASK_POINTS + i]
        if not shares_grid(cells, cell):
            view_on_grid(frame, grid, task.keys + place * frame.width, sights[i], is_coded)
        rows[i] = sights[i].words
    for panel in range(cells.starts[cell], cells.starts[cell + 1]):
        words = cells.panels + panel * panel_words(frame)
        for v in range(PANEL_ROWS * PANEL_VECTORS):
            sums[v] = add_words(
                load_ints(words + v % PANEL_VECTORS * FLOAT_LANES),
                spread_int(sights[v // PANEL_VECTORS].offsets[0]), is_coded,
            )
        add_products(sums, rows, PANEL_ROWS, words + head_words(frame), n_words(frame), is_coded)
        for i in range(PANEL_ROWS):
            place, lanes[i] = places[min(i, n_places - 1)], 0
            for v in range(PANEL_VECTORS):
                score = fma_floats(
                    values_of(sums[i * PANEL_VECTORS + v], is_coded), per_half,
                    spread_float(sights[i].excess),
                )
                if is_coded:
                    score = score + load_floats(<const float*>words + <int>PANEL + v * FLOAT_LANES)
                store_floats(scores + i * PANEL + v * FLOAT_LANES, score)
                score = score - spread_float(task.cutoffs[place])
                lanes[i] |= sign_bits(score) << v * FLOAT_LANES
        for i in range(n_places):
            while lanes[i]:
                v, lanes[i] = lowest_bit(lanes[i]), lanes[i] & (lanes[i] - 1)
                if scores[i * PANEL + v] < task.cutoffs[places[i]]:
                    enter(search, task, places[i], scores[i * PANEL + v], panel * PANEL + v)


cdef void visit_cell(
    const Search* search, Task* task, Py_ssize_t cell, Py_ssize_t n_visitors
) noexcept nogil:
    cdef Py_ssize_t count
    while n_visitors:
        count = min(PANEL_ROWS, n_visitors)
        n_visitors -= count
        if search.frame.is_coded:
            scan_cell(search, task, cell, task.visitors + n_visitors, count, True)
        else:
            scan_cell(search, task, cell, task.visitors + n_visitors, count, False)


cdef void scan_cells(
    const Search* search, Task* task, Py_ssize_t n_places, float reach, float bound
) noexcept nogil:
    """List the centres within a squared bound, for the first of the task's `places`.

    A point's own cell comes first, so that few of the others' centres have to be entered.
    """
    cdef Py_ssize_t padded = search.cells.padded, n_visitors, cell, place, i, at, is_away
    for i in range(n_places):
        task.cutoffs[task.places[i]] = bound
        for at in range(LISTED):
            task.scores[task.places[i]][at], task.lanes[task.places[i]][at] = bound, NO_LANE
    for is_away in range(2):
        for cell in range(search.cells.count):
            n_visitors = 0
            for i in range(n_places):
                task.visitors[n_visitors] = place = task.places[i]
                n_visitors += ((task.homes[place] != cell) == is_away) & (
                    task.squares[place * padded + cell] <= reach * task.least[place]
                )
            visit_cell(search, task, cell, n_visitors)


cdef void load_points(const Search* search, Task* task) noexcept nogil:
    cdef const Cells* cells = &search.cells
    cdef Py_ssize_t d = search.frame.width, place
    cdef const void* x
    cdef float* key
    for place in range(task.count):
        x, key = row_at(search.points, task.points[place]), task.keys + place * d
        if search.points.is_single:
            task.lengths[place] = place_in_frame(&search.frame, <const float*>x, key)
        else:
            task.lengths[place] = place_in_frame(&search.frame, <const double*>x, key)
        if search.frame.is_coded:
            encode(&search.frame, shared_grid(cells), key, &task.sights[place])
    find_homes(cells, task.keys, d, task.count, task.homes, task.squares)
    for place in range(task.count):
        task.least[place] = max(task.squares[place * cells.padded + task.homes[place]], FLT_MIN)
        task.places[place] = place


cdef inline Py_ssize_t cell_of(const Cells* cells, int32_t lane) noexcept nogil:
    cdef Py_ssize_t low = 0, high = cells.count - 1, middle
    while low < high:
        middle = (low + high) // 2
        if cells.starts[middle + 1] * PANEL <= lane:
            low = middle + 1
        else:
            high = middle
    return low


cdef float reach_for(
    const Search* search, const Task* task, Py_ssize_t place, Py_ssize_t at
) noexcept nogil:
    """Return the reach with which a point finds one of the centres on its list."""
    cdef Py_ssize_t cell = cell_of(&search.cells, task.lanes[place][at])
    return task.squares[place * search.cells.padded + cell] / task.least[place]


cdef double squares_found(const Task* task, const float* reaches, float reach) noexcept nogil:
    """Add up each point's two least squares in reach. The last listed stands for any unlisted."""
    cdef Py_ssize_t place, at, n_wanted
    cdef double total = 0
    for place in range(task.count):
        n_wanted = 2
        for at in range(LISTED):
            if n_wanted and (reaches[place * LISTED + at] <= reach or at + n_wanted == LISTED):
                total, n_wanted = total + task.scores[place][at], n_wanted - 1
    return total


cdef void run_trial(Search* search, Task* task) noexcept nogil:
    cdef float reaches[TRIAL_POINTS * LISTED]
    cdef double squares[TRIAL_POINTS]
    cdef Py_ssize_t place, at
    task.count = TRIAL_POINTS
    for place in range(TRIAL_POINTS):
        task.points[place] = spread_over(place, search.n_points)
    load_points(search, task)
    scan_cells(search, task, TRIAL_POINTS, INFINITY, FLT_MAX)
    for at in range(LISTED):
        for place in range(TRIAL_POINTS):
            reaches[place * LISTED + at] = reach_for(search, task, place, at)
            squares[place] = task.scores[place][at]
        if at < 2:
            search.usual_squares[at] = value_of_rank(squares, TRIAL_POINTS, TRIAL_POINTS - 2)
    cdef double allowed = (1 + MOST_EXCESS) * squares_found(task, reaches, INFINITY)
    cdef float margin = LEAST_MARGIN
    while margin < INFINITY and squares_found(task, reaches, 1 + margin) > allowed:
        margin *= MARGIN_STEP
    search.reach = 1 + margin


cdef void list_exactly(
    const Search* search, Py_ssize_t point, Py_ssize_t first_cell, Py_ssize_t stop_cell,
    int32_t* listed,
) noexcept nogil:
    """Make a list anew in float64, from the centres on it and those of some cells."""
    cdef const Cells* cells = &search.cells
    cdef double squares[LISTED]
    cdef int32_t before[LISTED]
    cdef Py_ssize_t start = cells.starts[first_cell] * PANEL, at, i
    cdef int32_t centre
    cdef double square
    cdef bint is_new
    for at in range(LISTED):
        squares[at], before[at], listed[at] = INFINITY, listed[at], -1
    for i in range(start - LISTED, cells.starts[stop_cell] * PANEL):
        centre, is_new = before[start - 1 - i] if i < start else cells.numbers[i], True
        for at in range(LISTED):
            is_new &= centre != listed[at]
        if centre >= 0 and is_new:
            square = square_to_row(
                search.centres.first + centre * search.centres.stride, search.points, point
            )
            offer(&squares[0], listed, square, centre)


cdef void mend_blurred(
    const Search* search, const Task* task, Py_ssize_t place, int32_t* listed
) noexcept nogil:
    """Keys cannot tell centres apart that lie too near each other, or too far off their grid."""
    cdef const Frame* frame = &search.frame
    cdef const Cells* cells = &search.cells
    cdef int32_t lane = task.lanes[place][0]
    cdef Py_ssize_t cell = cell_of(cells, max(lane, 0)), point = task.points[place]
    cdef double clear = task.scores[place][1] / CLEAR_FACTOR, blur
    cdef const Grid* grid = cells.grids + cell
    cdef bint is_lost = task.lanes[place][1] == NO_LANE or (
        (task.lengths[place] * FLT_EPSILON) ** 2 > clear
    )
    if frame.is_coded and not is_lost:
        blur = task.sights[place].excess if shares_grid(cells, cell) else excess_of(
            grid, task.keys + place * frame.width, frame.width
        )
        is_lost = blur > MOST_CLIPPED * task.scores[place][1]
    if is_lost:
        list_exactly(search, point, 0, cells.count, listed)
        return
    if frame.is_coded:
        blur = (grid.error / grid.scale) ** 2
    else:
        blur = 2 * rounding_of(frame.width) * float_of_word(
            cells.panels[lane // PANEL * panel_words(frame) + lane % PANEL]
        )
    if blur > clear:
        list_exactly(search, point, cell, cell + 1, listed)


cdef void run_task(
    const Search* search, Task* task, Py_ssize_t first, int32_t* lists
) noexcept nogil:
    cdef Py_ssize_t n_unusual = 0, place, at, lane
    cdef int32_t* listed
    cdef bint is_listed
    task.count = min(TASK_POINTS, search.n_points - first)
    for place in range(task.count):
        task.points[place] = first + place
    load_points(search, task)
    scan_cells(search, task, task.count, search.reach, TIE_FACTOR * search.usual_squares[1])
    for place in range(task.count):
        task.places[n_unusual] = place
        n_unusual += (
            task.scores[place][0] > search.usual_squares[0] or task.lanes[place][1] == NO_LANE
        )
    scan_cells(search, task, n_unusual, INFINITY, FLT_MAX)
    for place in range(task.count):
        listed = lists + (first + place) * LISTED
        for at in range(LISTED):
            lane = task.lanes[place][at]
            is_listed = lane != NO_LANE and task.scores[place][at] <= task.cutoffs[place]
            listed[at] = search.cells.numbers[lane] if is_listed else -1
        mend_blurred(search, task, place, listed)


cdef Status run_tasks(
    Search* search, float margin, int32_t* lists, int n_threads, Watch* watch
) noexcept nogil:
    cdef Py_ssize_t d = search.frame.width, n = search.n_points, first = 0, stop, i
    cdef Py_ssize_t n_tasks = (n - 1) // TASK_POINTS + 1
    cdef Py_ssize_t key_words = n_words(&search.frame)
    cdef Py_ssize_t for_keys = TASK_POINTS * (d + search.cells.padded)
    cdef Py_ssize_t n_floats = for_keys + (TASK_POINTS + PANEL_ROWS) * key_words, place
    cdef double point_work = search.centres.count * (key_words + 4.0)
    cdef double task_work = TASK_POINTS * point_work
    n_threads = threads_for(n * point_work / 8, n_threads if n_tasks > 1 else 1)
    cdef Py_ssize_t stretch = (<Py_ssize_t>(STRETCH_WORK / task_work) + 1) * n_threads
    cdef Task* tasks = <Task*>allocate(n_threads, sizeof(Task) + n_floats * sizeof(float))
    if tasks == NULL:
        return NO_MEMORY
    for i in range(n_threads):
        tasks[i].keys = <float*>(tasks + n_threads) + i * n_floats
        tasks[i].squares = tasks[i].keys + TASK_POINTS * d
        for place in range(TASK_POINTS + PANEL_ROWS):
            tasks[i].sights[place].words = <int32_t*>tasks[i].keys + for_keys + place * key_words
    if search.cells.count >= FEWEST_PRUNED:
        run_trial(search, tasks)
    search.margin = margin
    while first < n_tasks and not interrupted(watch, min(first, stretch) * task_work):
        stop = min(first + stretch, n_tasks)
        for i in prange(first, stop, num_threads=n_threads, schedule="dynamic"):
            run_task(search, tasks + threadid(), i * TASK_POINTS, lists)
        first = stop
    release(tasks)
    return OK if first == n_tasks else INTERRUPTED


cdef double usual_square(const Search* search) noexcept nogil:
    """Return about how far a point lies from its nearest centre."""
    cdef double squares[SCOUTS]
    cdef Py_ssize_t i, centre
    cdef const double* mean
    for i in range(SCOUTS):
        squares[i] = INFINITY
    for centre in range(search.centres.count):
        mean = search.centres.first + centre * search.centres.stride
        for i in range(SCOUTS):
            squares[i] = min(
                square_to_row(mean, search.points, spread_over(i, search.n_points)), squares[i]
            )
    return value_of_rank(squares, SCOUTS, SCOUTS - 2)


cdef Status draw_shortlists(
    const Rows* points, Py_ssize_t n_points, Points centres, float margin, int32_t* lists,
    int n_threads, Watch* watch,
) noexcept nogil:
    """Write from two to LISTED centres for each point, nearest first, and fill up with −1.

    `margin`, of at least 1, is as in Search. There must be a point, and two centres.
    """
    cdef Targets targets = targets_of(centres, points.n_features)
    cdef int32_t* numbers = <int32_t*>allocate(centres.count, sizeof(int32_t))
    cdef Py_ssize_t i
    cdef Search search
    if numbers == NULL:
        return NO_MEMORY
    for i in range(centres.count):
        numbers[i] = i
    memset(&search, 0, sizeof(Search))
    search.points, search.n_points, search.centres = points, n_points, centres
    search.margin = search.reach = INFINITY
    search.usual_squares[0] = search.usual_squares[1] = FLT_MAX / 2
    n_threads = available_threads(n_threads)
    cdef Status status = fit_frame(&search.frame, &targets, INFINITY, n_threads)
    if status == OK:
        search.frame.squared_reach = usual_square(&search) if search.frame.is_coded else 0
        status = fill_cells(
            &search.cells, &search.frame, &targets,
            Filing(numbers, centres.count, NULL, centres.count), n_threads, watch,
        )
    if status == OK:
        status = run_tasks(&search, margin, lists, n_threads, watch)
    release_cells(&search.cells)
    release_frame(&search.frame)
    release(numbers)
    return status
