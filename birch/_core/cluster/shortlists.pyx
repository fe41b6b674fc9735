"""List a few near centres for each point, by scanning only the index's cells that lie near it.

Unlike the index, this proves nothing: a list may miss the nearest centre. So lists only propose.
How far to look is learnt from some trial points, which scan every cell.
"""

from cython.parallel cimport prange, threadid
from libc.float cimport FLT_EPSILON, FLT_MAX, FLT_MIN
from libc.math cimport INFINITY
from libc.string cimport memset

from birch._core.base.ranks cimport value_of_rank
from birch._core.base.runtime cimport (
    INTERRUPTED, NO_MEMORY, OK, allocate, available_threads, interrupted, release, threads_for,
)
from birch._core.base.vector cimport (
    FLOAT_LANES, fma_floats, load_floats, lowest_bit, real, sign_bits, spread_float, store_floats,
    vfloat,
)
from birch._core.geometry.features cimport squared_distance
from birch._core.search.cells cimport Cells, fill_cells, release_cells, rounding_of
from birch._core.search.frame cimport Frame, fit_frame, place_in_frame, release_frame
from birch._core.search.panels cimport PANEL, PANEL_ROWS, PANEL_VECTORS, add_dots
from birch._core.search.targets cimport Targets, spread_over, targets_of


cdef enum:
    TASK_POINTS = 64 * PANEL_ROWS  # share each cell that is read
    TRIAL_POINTS = 32 * PANEL_ROWS
    FEWEST_PRUNED = 8  # cells; to pass over some of fewer would save little
    NO_LANE = -1
    FRAME_CENTRES = 64  # give an origin and a scale, and are too few to be projected

# How much further than the two nearest centres the two that are found may lie, in mean square.
cdef double MOST_EXCESS = 0.04
cdef float LEAST_MARGIN = 0.01, MARGIN_STEP = 1.15  # of the reaches over 1 that are tried
cdef double CLEAR_FACTOR = 32  # by which a square must exceed its rounding to mean anything
cdef float TIE_FACTOR = 1.1  # on a bound, so that the many equal squares of a grid stay within it
cdef double STRETCH_WORK = 4e9  # multiply-adds between two looks for Ctrl-C, if all is scanned

cdef struct Search:
    Points points
    Points centres
    Frame frame
    Cells cells
    float reach  # a point scans the cells whose square is within this factor of the least
    # Nearly all points have a nearest and a second centre within these. Any other scans all cells.
    float usual_squares[2]

# A thread's state. Its arrays go by the place of a point in the task.
cdef struct Task:
    Py_ssize_t count
    Py_ssize_t points[TASK_POINTS]
    float scores[TASK_POINTS][LISTED]  # squared distances in the frame, from the least up
    int32_t lanes[TASK_POINTS][LISTED]  # where the cells hold those centres
    double lengths[TASK_POINTS]  # in the frame
    float least[TASK_POINTS]  # of the squares to the cells
    int32_t places[TASK_POINTS]  # of the points that are being dealt with
    int32_t visitors[TASK_POINTS]  # of one cell
    float* keys
    float* squares  # to each cell
    float* centred  # room for PANEL_ROWS keys


cdef inline void offer(real* scores, int32_t* listed, real score, int32_t entrant) noexcept nogil:
    cdef Py_ssize_t at = LISTED - 1
    if score >= scores[at]:
        return
    while at and scores[at - 1] > score:
        scores[at], listed[at] = scores[at - 1], listed[at - 1]
        at -= 1
    scores[at], listed[at] = score, entrant


cdef void scan_cell(
    const Search* search, Task* task, Py_ssize_t cell, const int32_t* places, Py_ssize_t n_places
) noexcept nogil:
    """Offer the cell's centres to at most PANEL_ROWS points."""
    cdef const Cells* cells = &search.cells
    cdef Py_ssize_t d = search.frame.width, panel, place, i, j, v
    cdef vfloat sums[PANEL_ROWS * PANEL_VECTORS]
    cdef float squares[PANEL_ROWS]
    cdef float scores[PANEL_ROWS * PANEL]
    cdef const float* values
    cdef float score
    cdef unsigned lanes
    for i in range(PANEL_ROWS):
        place = places[min(i, n_places - 1)]
        squares[i] = task.squares[place * cells.padded + cell]
        for j in range(d):
            task.centred[i * d + j] = task.keys[place * d + j] - cells.centres[cell * d + j]
    for panel in range(cells.starts[cell], cells.starts[cell + 1]):
        values = cells.panels + panel * (d + 1) * PANEL
        for v in range(PANEL_ROWS * PANEL_VECTORS):
            sums[v] = load_floats(values + v % PANEL_VECTORS * FLOAT_LANES)
            sums[v] = sums[v] + spread_float(squares[v // PANEL_VECTORS])
        add_dots(sums, task.centred, d, PANEL_ROWS, values + PANEL, d)
        for v in range(PANEL_ROWS * PANEL_VECTORS):
            store_floats(scores + v * FLOAT_LANES, sums[v])
        for i in range(n_places):
            place, lanes = places[i], 0
            for v in range(PANEL_VECTORS):
                lanes |= sign_bits(
                    load_floats(scores + i * PANEL + v * FLOAT_LANES)
                    - spread_float(task.scores[place][LISTED - 1])
                ) << v * FLOAT_LANES
            while lanes:
                j, lanes = lowest_bit(lanes), lanes & (lanes - 1)
                score = scores[i * PANEL + j]
                offer(&task.scores[place][0], task.lanes[place], score, panel * PANEL + j)


cdef void scan_cells(
    const Search* search, Task* task, Py_ssize_t n_places, float reach, float bound
) noexcept nogil:
    """List the centres within a squared bound, for the first of the task's `places`."""
    cdef Py_ssize_t padded = search.cells.padded, n_visitors, cell, place, i, at
    for i in range(n_places):
        for at in range(LISTED):
            task.scores[task.places[i]][at], task.lanes[task.places[i]][at] = bound, NO_LANE
    for cell in range(search.cells.count):
        n_visitors = 0
        for i in range(n_places):
            task.visitors[n_visitors] = place = task.places[i]
            n_visitors += task.squares[place * padded + cell] <= reach * task.least[place]
        while n_visitors:
            i = min(PANEL_ROWS, n_visitors)
            n_visitors -= i
            scan_cell(search, task, cell, task.visitors + n_visitors, i)


cdef inline void measure_cells(const Search* search, Task* task, Py_ssize_t first) noexcept nogil:
    """For PANEL_ROWS points. Differences keep the digits that dot products would lose."""
    cdef const Cells* cells = &search.cells
    cdef Py_ssize_t d = search.frame.width, cell = 0, i, j
    cdef vfloat sums[PANEL_ROWS]
    cdef vfloat centres, delta
    while cell < cells.count:
        for i in range(PANEL_ROWS):
            sums[i] = spread_float(0)
        for j in range(d):
            centres = load_floats(cells.columns + j * cells.padded + cell)
            for i in range(PANEL_ROWS):
                delta = centres - spread_float(task.keys[(first + i) * d + j])
                sums[i] = fma_floats(delta, delta, sums[i])
        for i in range(PANEL_ROWS):
            store_floats(task.squares + (first + i) * cells.padded + cell, sums[i])
        cell += FLOAT_LANES


cdef void load_points(const Search* search, Task* task) noexcept nogil:
    cdef Py_ssize_t d = search.frame.width, place, at, group
    cdef const double* point
    cdef float least
    for group in range((task.count - 1) // PANEL_ROWS + 1):
        for place in range(group * PANEL_ROWS, (group + 1) * PANEL_ROWS):
            at = task.points[min(place, task.count - 1)]
            point = search.points.first + at * search.points.stride
            task.lengths[place] = place_in_frame(&search.frame, point, task.keys + place * d)
        measure_cells(search, task, group * PANEL_ROWS)
    for place in range(task.count):
        least = FLT_MAX
        for at in range(search.cells.count):
            least = min(task.squares[place * search.cells.padded + at], least)
        task.least[place], task.places[place] = max(least, FLT_MIN), place


cdef float reach_for(
    const Search* search, const Task* task, Py_ssize_t place, Py_ssize_t at
) noexcept nogil:
    """Return the reach with which a point finds one of the centres on its list."""
    cdef Py_ssize_t cell = 0
    while search.cells.starts[cell + 1] * PANEL <= task.lanes[place][at]:
        cell += 1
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
        task.points[place] = spread_over(place, search.points.count)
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


cdef bint is_blurred(const Search* search, const Task* task, Py_ssize_t place) noexcept nogil:
    """Whether float32 cannot tell a point's centres apart, so far from the origin or their cell."""
    cdef Py_ssize_t d = search.frame.width, lane = task.lanes[place][0]
    cdef float off_centre = search.cells.panels[lane // PANEL * (d + 1) * PANEL + lane % PANEL]
    cdef double blur = (task.lengths[place] * FLT_EPSILON) ** 2 + off_centre * rounding_of(d)
    return task.scores[place][1] < CLEAR_FACTOR * blur


cdef void list_exactly(const Search* search, Py_ssize_t point, int32_t* listed) noexcept nogil:
    cdef const double* x = search.points.first + point * search.points.stride
    cdef double squares[LISTED]
    cdef double square
    cdef Py_ssize_t centre, at
    for at in range(LISTED):
        squares[at], listed[at] = INFINITY, -1
    for centre in range(search.centres.count):
        square = squared_distance(
            x, search.centres.first + centre * search.centres.stride, search.frame.width
        )
        offer(&squares[0], listed, square, centre)


cdef void run_task(
    const Search* search, Task* task, Py_ssize_t first, int32_t* lists
) noexcept nogil:
    cdef Py_ssize_t n_unusual = 0, place, at, lane
    cdef int32_t* listed
    task.count = min(TASK_POINTS, search.points.count - first)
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
            listed[at] = -1 if lane == NO_LANE else search.cells.numbers[lane]
        if is_blurred(search, task, place):
            list_exactly(search, first + place, listed)


cdef Status run_tasks(
    Search* search, double point_work, int32_t* lists, int n_threads, Watch* watch
) noexcept nogil:
    cdef Py_ssize_t d = search.frame.width, n = search.points.count, first = 0, stop, i
    cdef Py_ssize_t n_tasks = (n - 1) // TASK_POINTS + 1
    cdef Py_ssize_t n_floats = TASK_POINTS * (d + search.cells.padded) + PANEL_ROWS * d
    cdef double task_work = TASK_POINTS * point_work
    n_threads = threads_for(n * point_work / 8, min(n_threads, n_tasks))
    cdef Py_ssize_t stretch = (<Py_ssize_t>(STRETCH_WORK / task_work) + 1) * n_threads
    cdef Task* tasks = <Task*>allocate(n_threads, sizeof(Task) + n_floats * sizeof(float))
    if tasks == NULL:
        return NO_MEMORY
    for i in range(n_threads):
        tasks[i].keys = <float*>(tasks + n_threads) + i * n_floats
        tasks[i].squares = tasks[i].keys + TASK_POINTS * d
        tasks[i].centred = tasks[i].squares + TASK_POINTS * search.cells.padded
    if search.cells.count >= FEWEST_PRUNED:
        run_trial(search, tasks)
    while first < n_tasks and not interrupted(watch, min(first, stretch) * task_work):
        stop = min(first + stretch, n_tasks)
        for i in prange(first, stop, num_threads=n_threads, schedule="dynamic"):
            run_task(search, tasks + threadid(), i * TASK_POINTS, lists)
        first = stop
    release(tasks)
    return OK if first == n_tasks else INTERRUPTED


cdef Status draw_shortlists(
    Points points, Points centres, Py_ssize_t d, int32_t* lists, int n_threads, Watch* watch
) noexcept nogil:
    """Write from two to LISTED centres for each point, nearest first, and fill up with −1.

    There must be a point, and two centres.
    """
    cdef Targets targets = targets_of(centres, d), few = targets
    cdef int32_t* numbers = <int32_t*>allocate(centres.count, sizeof(int32_t))
    cdef Py_ssize_t i
    cdef Search search
    if numbers == NULL:
        return NO_MEMORY
    for i in range(centres.count):
        numbers[i] = i
    memset(&search, 0, sizeof(Search))
    search.points, search.centres, search.reach = points, centres, INFINITY
    search.usual_squares[0] = search.usual_squares[1] = FLT_MAX / 2
    n_threads = available_threads(n_threads)
    few.count = min(centres.count, FRAME_CENTRES)
    few.stride *= centres.count // few.count
    cdef Status status = fit_frame(&search.frame, &few, INFINITY, n_threads)
    if status == OK:
        status = fill_cells(
            &search.cells, &search.frame, &targets, numbers, centres.count, n_threads, watch
        )
    if status == OK:
        status = run_tasks(&search, centres.count * (d + 4.0), lists, n_threads, watch)
    release_cells(&search.cells)
    release_frame(&search.frame)
    release(numbers)
    return status
