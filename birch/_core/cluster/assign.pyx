"""Phase 4's step: give each row its true nearest centre.

Wide rows are first compared with the centres as codes. The few centres that score nearly as well as
the best are then measured. Among compact clusters a quarter of the features makes a guess instead.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, sqrtf
from libc.stdint cimport int32_t
from libc.string cimport memset

from birch._core.base.rows cimport Codes, row_at, rows_from
from birch._core.base.runtime cimport (
    NO_MEMORY, OK, allocate, available_threads, release, threads_for,
)
from birch._core.base.vector cimport (
    FLOAT_LANES, count_bits, float_of_word, floats_of, less_floats, load_floats, lowest_bit,
    sign_bits, spread_float, word_of_float,
)
from birch._core.geometry.features cimport square_to_row
from birch._core.geometry.grouping cimport squares_to_own_centres
from birch._core.index.index cimport Index, clear_index, expect_rows, fewest_indexed, search_index
from birch._core.index.sifting cimport repays_sifting
from birch._core.index.targets cimport Query, Targets, targets_of
from birch._core.search.codes cimport (
    CODED_ROWS, UNSURE, Panels, Pieces, encode_tile, fit_codes, make_panels, may_code, panel_floats,
    score_tile, settle_doubts,
)
from birch._core.search.keys cimport Candidates
from birch._core.search.nearest cimport find_nearest, key_floats


cdef enum:
    # Short tasks keep wide rows in cache for their distances; long ones share the cost of keys.
    TASK_ROWS = 2048  # at most
    FEWEST_TASK_ROWS = 256
    TASK_VALUES = 32768
    QUERY_ROWS = 65536  # put to an index at once
    GUESSING_PART = 4  # a guess looks at one feature in this many
    FEWEST_GUESSING_FEATURES = 16  # a whole vector, which is the least that can be coded
    # Below these, coding costs as much as it saves. Among more centres, the index is quicker.
    FEWEST_CODED_CENTRES = 24
    FEWEST_CODED_ROWS = 256
    MOST_CODED_CENTRES = 256
    SHORTLISTED_PART = 8  # to measure more of the centres costs more than a search in float32

cdef float HALF_STEP = 0.501  # with float32's own rounding

cdef struct Search:
    Candidates centres
    const double* safe_squares  # see assign_rows
    bint is_coded
    Codes codes
    Panels panels


cdef bint repays_codes(Py_ssize_t n_rows, Py_ssize_t k, Py_ssize_t d) noexcept nogil:
    return may_code(d) and n_rows >= FEWEST_CODED_ROWS and k >= FEWEST_CODED_CENTRES


cdef bint goes_by_index(Py_ssize_t n_rows, Py_ssize_t k, Py_ssize_t d) noexcept nogil:
    cdef bint is_coded = k < MOST_CODED_CENTRES and repays_codes(n_rows, k, d)
    return repays_sifting(n_rows, k, d) or (k >= fewest_indexed(d) and not is_coded)


cdef inline double square_to_centre(
    const Search* search, const Rows* rows, int32_t row, int32_t centre
) noexcept nogil:
    return square_to_row(search.centres.means + centre * search.centres.stride, rows, row)


cdef inline unsigned lanes_below(const float* scores, float limit) noexcept nogil:
    return sign_bits(floats_of(less_floats(load_floats(scores), spread_float(limit))))


cdef inline int32_t nearest_of_shortlist(
    const Search* search, const Rows* rows, int32_t row, const float* scores, float best
) noexcept nogil:
    """Rounding has moved the row and two centres, each by up to half a step along every axis."""
    cdef float doubt = 2 * HALF_STEP * sqrtf(2 * rows.n_features)  # between two scores' roots
    cdef int32_t mask = search.panels.mask, choice = word_of_float(best) & mask, n_listed = 0, other
    cdef float limit = (sqrtf(float_of_word(word_of_float(best) | mask)) + doubt) ** 2 + 2
    cdef Py_ssize_t n_vectors = search.panels.n_lanes // FLOAT_LANES, v
    cdef double square, least = INFINITY
    cdef unsigned lanes
    for v in range(n_vectors):
        n_listed += count_bits(lanes_below(scores + v * FLOAT_LANES, limit))
    if n_listed == 1:
        return choice
    if n_listed > search.centres.count // SHORTLISTED_PART:
        return UNSURE
    for v in range(n_vectors):
        lanes = lanes_below(scores + v * FLOAT_LANES, limit)
        while lanes:
            other, lanes = v * FLOAT_LANES + lowest_bit(lanes), lanes & (lanes - 1)
            square = square_to_centre(search, rows, row, other)
            if square < least:
                least, choice = square, other
    return choice


cdef inline bint choose_by_codes(
    Search search, Rows rows, int32_t n_rows, int32_t* choices, double* squares, float* scratch,
    bint is_guess,
) noexcept nogil:
    """Write each row's nearest centre or UNSURE, and return whether any is UNSURE."""
    cdef const int32_t* tile[CODED_ROWS]
    cdef float best[CODED_ROWS]
    cdef Py_ssize_t n_lanes = search.panels.n_lanes, n_words = search.panels.n_words, i
    cdef int32_t* words = <int32_t*>scratch + CODED_ROWS * n_lanes
    cdef Pieces ahead = Pieces(NULL, CODED_ROWS * rows.stride // (n_lanes // FLOAT_LANES))
    cdef int32_t done = 0, signs = 0, count, row, choice
    cdef double square
    for i in range(CODED_ROWS):
        tile[i] = words + min(i, n_rows - 1) * n_words
    while done < n_rows:
        count = min(CODED_ROWS, n_rows - done)
        encode_tile(words, &search.codes, &rows, done, count)
        ahead.start = <const char*>row_at(&rows, done + 2 * CODED_ROWS)
        score_tile(best, NULL if is_guess else scratch, &search.panels, tile, ahead)
        for i in range(count):
            row, choice = done + i, word_of_float(best[i]) & search.panels.mask
            if best[i] < 0:
                choice = UNSURE
            elif not is_guess:
                choice = nearest_of_shortlist(&search, &rows, row, scratch + i * n_lanes, best[i])
            if choice != UNSURE and (is_guess or squares != NULL):
                square = square_to_centre(&search, &rows, row, choice)
                if squares != NULL:
                    squares[row] = square
                if is_guess and not square < search.safe_squares[choice]:
                    choice = UNSURE
            choices[row], signs = choice, signs | choice
        done += CODED_ROWS
    return signs < 0


cdef void assign_task(
    const Search* search, Rows rows, int32_t n_rows, Py_ssize_t* labels, double* squares,
    float* scratch,
) noexcept nogil:
    cdef const Candidates* centres = &search.centres
    cdef int32_t order[TASK_ROWS]
    cdef int32_t choices[TASK_ROWS]
    cdef int32_t row
    cdef bint has_doubts = False
    for row in range(max(n_rows, 1)):  # or GCC warns that it may be unset
        order[row] = row
    if not search.is_coded:
        find_nearest(centres, &rows, order, n_rows, choices, scratch)
    elif search.safe_squares != NULL:
        has_doubts = choose_by_codes(search[0], rows, n_rows, choices, squares, scratch, True)
    else:
        has_doubts = choose_by_codes(search[0], rows, n_rows, choices, squares, scratch, False)
    for row in range(n_rows):
        labels[row] = choices[row]
    if has_doubts:
        settle_doubts(centres, &rows, order, n_rows, choices, scratch)
        for row in range(n_rows):
            if labels[row] == UNSURE and squares != NULL:
                squares[row] = square_to_centre(search, &rows, row, choices[row])
            labels[row] = choices[row]
    if squares != NULL and not search.is_coded:
        squares_to_own_centres(
            &rows, n_rows, Points(centres.means, centres.stride, centres.count), labels, squares
        )


cdef Search plan_search(
    const Rows* rows, Py_ssize_t n_rows, Points centres, const double* safe_squares, double* memory
) noexcept nogil:
    """`memory` holds 2d doubles, and then the panels."""
    cdef Py_ssize_t d = rows.n_features
    cdef Rows part = rows[0]
    cdef Search search
    search.centres = Candidates(centres.first, centres.stride, centres.count, NULL, False)
    search.safe_squares, search.codes.origin = safe_squares, memory
    if safe_squares != NULL:
        part.n_features = max(d // GUESSING_PART, FEWEST_GUESSING_FEATURES)
    search.is_coded = (
        repays_codes(n_rows, centres.count, d)
        and fit_codes(&search.codes, &part, NULL, n_rows, &search.centres)
        and make_panels(&search.panels, &search.centres, &search.codes, <float*>(memory + 2 * d))
    )
    return search


cdef Status assign_by_index(
    const Rows* rows, Py_ssize_t n_rows, Points centres, Py_ssize_t* labels, double* squares,
    int n_threads,
) noexcept nogil:
    cdef Targets targets = targets_of(centres, rows.n_features)
    cdef Py_ssize_t size = min(n_rows, QUERY_ROWS), start = 0, i
    cdef double* answers = <double*>allocate(size + 1, sizeof(double) + sizeof(int32_t))
    cdef Status status = OK if answers != NULL else NO_MEMORY
    cdef Rows rest
    cdef Query query = Query(&rest, NULL, 0, INFINITY, <int32_t*>(answers + size), NULL, NULL, NULL)
    cdef Index index
    memset(&index, 0, sizeof(Index))
    expect_rows(&index, &targets, n_rows)
    while start < n_rows and status == OK:
        rest, query.count = rows_from(rows, start), min(size, n_rows - start)
        query.squares = squares + start if squares != NULL else answers
        status = search_index(&index, &targets, &query, n_threads, NULL)
        for i in range(query.count):
            labels[start + i] = query.found[i]
        start += size
    clear_index(&index)
    release(answers)
    return status


cdef Status assign_rows(
    const Rows* rows, Py_ssize_t n_rows, Points centres, const double* safe_squares,
    Py_ssize_t* labels, double* squares, int n_threads,
) noexcept nogil:
    """`squares`, unless NULL, receives each row's squared distance to its centre.

    `safe_squares`, unless NULL, gives for each centre a squared distance within which no other can
    be nearer. That is what confirms a guess.
    """
    cdef Py_ssize_t d = rows.n_features, k = centres.count, task, start
    if goes_by_index(n_rows, k, d) and safe_squares == NULL:
        return assign_by_index(rows, n_rows, centres, labels, squares, n_threads)
    n_threads = threads_for(n_rows * (k * (d + 4.0) / 8 + d), available_threads(n_threads))
    cdef Py_ssize_t most_rows = min(max(TASK_VALUES // d, FEWEST_TASK_ROWS), TASK_ROWS)
    cdef Py_ssize_t n_tasks = (n_rows // most_rows // n_threads + 1) * n_threads
    cdef Py_ssize_t task_rows = n_rows // n_tasks + 1
    cdef Py_ssize_t n_shared = 4 * d + panel_floats(k, d), n_own = key_floats(k, d)
    cdef float* memory = <float*>allocate(n_shared + n_threads * n_own, sizeof(float))
    if memory == NULL:
        return NO_MEMORY
    cdef Search search = plan_search(rows, n_rows, centres, safe_squares, <double*>memory)
    n_tasks = (n_rows + task_rows - 1) // task_rows
    for task in prange(n_tasks, num_threads=n_threads, schedule="dynamic"):
        start = task * task_rows
        assign_task(
            &search, rows_from(rows, start), min(task_rows, n_rows - start), labels + start,
            squares + start if squares != NULL else NULL, memory + n_shared + threadid() * n_own,
        )
    release(memory)
    return OK
