"""The nearest candidate of each row: the kernel under routing, k-means and labelling.

Candidates become float32 keys, in a frame centred on one of the rows. Each row keeps its best and
second-best score. Where the two are further apart than rounding can explain, the best is the true
nearest; any other row is settled in float64. So the answer never depends on the frame, on the rows'
dtype or on which rows travel together.
"""

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, uintptr_t
from libc.string cimport memcpy, memset

from birch._core.base.rows cimport row_at
from birch._core.base.runtime cimport CACHE_LINE
from birch._core.base.vector cimport (
    FLOAT_LANES, bits_of, floats_of, fma_floats, less_floats, load_floats, max_ints, min_ints, real,
    select_ints, sign_bits, spread_float, spread_int, store_ints, vfloat, vint,
)
from birch._core.geometry.features cimport separation
from birch._core.search.keys cimport KEYS_AT_ONCE, Keys, frame_row, largest_norm, make_keys
from birch._core.search.tiles cimport (
    DOT_ROWS, ROW_VECTORS, TILE_ROWS, Ahead, dot_rows, load_lanes, score_dots, score_lanes,
    tile_norms,
)


cdef enum:
    FEWEST_ROWS_FOR_KEYS = 4  # fewer are searched in float64 before the keys are made
    # A tile in lanes is quicker, unless it is mostly empty or crowds the keys out of L1.
    FEWEST_FEATURES_FOR_DOTS = 128
    MOST_FEATURES_IN_LANES = 256
    FEWEST_WIDE_ROWS_IN_LANES = 96
    UNSURE = -1

# Where scores come from. It is always passed as a constant, so each gets code of its own.
cdef enum Scoring:
    SQUARES
    ABSOLUTES
    DOTS

# The two least scores of each lane.
cdef struct Podium:
    vint best
    vint second

cdef struct Tile:
    float* values  # the rows in lanes, or for DOTS the table of dot products
    vfloat norms[ROW_VECTORS]
    Ahead ahead


cdef inline int32_t nearest_exactly(
    const Candidates* candidates, const real* x, Py_ssize_t d
) noexcept nogil:
    cdef double score, best = INFINITY
    cdef int32_t index, choice = 0
    for index in range(candidates.count):
        score = separation(
            candidates.is_manhattan, x, candidates.means + index * candidates.stride, d
        )
        if candidates.costs != NULL:
            score = candidates.costs[index].gain * score + candidates.costs[index].offset
        if score < best:
            best, choice = score, index
    return choice


cdef inline void rank(Podium* podium, vint score, vint mask, vint index) noexcept nogil:
    """The index takes the place of the score's lowest bits, those of the mask."""
    score = select_ints(mask, index, score)
    podium.second = min_ints(podium.second, max_ints(podium.best, score))
    podium.best = min_ints(podium.best, score)


cdef inline void rank_keys(
    Podium* lines, Podium* columns, const Keys* keys, vint mask, const Tile* tile, Py_ssize_t d,
    Scoring scoring, bint has_costs,
) noexcept nogil:
    """Take the keys as lines of KEYS_AT_ONCE, and rank the least of each line and of each column.

    That is half the work of ranking every key. The best key wins both rankings, and the second best
    comes second in one of them. Positive floats order as their bits do.
    """
    cdef vfloat scores[KEYS_AT_ONCE * ROW_VECTORS]
    cdef vint in_column[KEYS_AT_ONCE * ROW_VECTORS]
    cdef vint in_line, bits, index = spread_int(0), last = spread_int(INT32_MAX)
    cdef vfloat score
    cdef Py_ssize_t first = 0, k, v, at
    for at in range(KEYS_AT_ONCE * ROW_VECTORS):
        in_column[at] = last
    for v in range(ROW_VECTORS):
        lines[v].best = lines[v].second = columns[v].best = columns[v].second = last
    while first < keys.count:
        if scoring == DOTS:
            score_dots(scores, keys, first, tile.values, tile.norms)
        else:
            score_lanes(
                scores, keys, first, tile.values, tile.norms, &tile.ahead, d, scoring == ABSOLUTES
            )
        for v in range(ROW_VECTORS):
            in_line = last
            for k in range(KEYS_AT_ONCE):
                at = k * ROW_VECTORS + v
                score = scores[at]
                if has_costs:
                    score = fma_floats(
                        score, spread_float(keys.gains[first + k]),
                        spread_float(keys.offsets[first + k]),
                    )
                bits = bits_of(score)
                in_column[at] = min_ints(in_column[at], bits)
                in_line = min_ints(in_line, bits) if k else bits
            rank(lines + v, in_line, mask, index)
        first, index = first + KEYS_AT_ONCE, index + spread_int(1)
    for k in range(KEYS_AT_ONCE):
        for v in range(ROW_VECTORS):
            rank(columns + v, in_column[k * ROW_VECTORS + v], mask, spread_int(k))


cdef inline bint choose_for_tile(
    int32_t* choices, const Keys* keys, const Tile* tile, Py_ssize_t d, Scoring scoring,
    bint has_costs,
) noexcept nogil:
    """Write each lane's nearest key or UNSURE, and return whether any is UNSURE."""
    cdef Podium lines[ROW_VECTORS]
    cdef Podium columns[ROW_VECTORS]
    cdef vint sure, choice, mask = spread_int(keys.n_indices - 1), any_signs = spread_int(0)
    cdef vfloat doubt, second
    cdef Py_ssize_t v
    rank_keys(lines, columns, keys, mask, tile, d, scoring, has_costs)

    # With γ = 2⁻²⁴ times the longest chain of roundings, and |k| ≤ |x| + √score, a score is off by
    # under γ(9|x|² + 5·score). Both scores may be; each index moves them by 2⁻²³ of themselves;
    # and 1e-30 covers all that can underflow.
    cdef float gamma = (d // FLOAT_LANES + 16 if scoring == DOTS else d + 8) / 2.0**24
    cdef float share = 10 * gamma + keys.n_indices / 2.0**22
    for v in range(ROW_VECTORS):
        second = floats_of(min_ints(lines[v].second, columns[v].second))
        doubt = fma_floats(tile.norms[v], spread_float(18 * gamma), spread_float(1e-30))
        doubt = fma_floats(second, spread_float(share), doubt)
        sure = less_floats(doubt, second - floats_of(lines[v].best))
        sure = sure & less_floats(tile.norms[v], spread_float(largest_norm()))
        choice = (lines[v].best & mask) * spread_int(KEYS_AT_ONCE) | columns[v].best & mask | ~sure
        store_ints(choices + v * FLOAT_LANES, choice)
        any_signs = any_signs | choice
    return sign_bits(floats_of(any_signs))


cdef inline void fill_with_lanes(
    Tile* tile, const real** x, const real* origin, double scale, Py_ssize_t d, Scoring scoring
) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(ROW_VECTORS):
        if scale == 1:  # nearly always, and it spares a multiplication
            load_lanes(tile.values + v * FLOAT_LANES, x + v * FLOAT_LANES, origin, 1, d)
        else:
            load_lanes(tile.values + v * FLOAT_LANES, x + v * FLOAT_LANES, origin, scale, d)
    tile_norms(tile.norms, tile.values, d, scoring == ABSOLUTES)


cdef void fill_with_dots(
    Tile* tile, const real** x, Py_ssize_t n_rows, const real* origin, const Keys* keys,
    Py_ssize_t n_keys, Py_ssize_t d, float* framed,
) noexcept nogil:
    cdef float norms[TILE_ROWS]
    cdef Py_ssize_t row = 0, i
    memset(norms, 0, sizeof(norms))
    memset(tile.values, 0, keys.count * TILE_ROWS * sizeof(float))
    while row < n_rows:
        for i in range(DOT_ROWS):
            norms[row + i] = frame_row(
                framed + i * keys.stride, x[row + i], origin, keys.scale, d, keys.stride
            )
        row += DOT_ROWS
        dot_rows(
            tile.values + row - <int>DOT_ROWS, keys, n_keys, framed,
            <const char**>(x + row) if row < TILE_ROWS else &tile.ahead.rows[0], sizeof(real),
        )
    for i in range(ROW_VECTORS):
        tile.norms[i] = load_floats(&norms[i * FLOAT_LANES])


cdef inline void point_at(
    const void** pointers, const Rows* rows, const int32_t* order, Py_ssize_t count
) noexcept nogil:
    """Fill a tile with rows, repeating the last if there are too few."""
    cdef Py_ssize_t i
    if count >= TILE_ROWS:
        for i in range(TILE_ROWS):
            pointers[i] = row_at(rows, order[i])
    else:
        for i in range(TILE_ROWS):
            pointers[i] = row_at(rows, order[min(i, count - 1)])


cdef inline void search(
    const Candidates* candidates, const Rows* rows, const real* origin, const int32_t* order,
    Py_ssize_t n_rows, int32_t* choices, float* scratch, Py_ssize_t d, Scoring scoring,
) noexcept nogil:
    cdef const real* x[TILE_ROWS]
    cdef int32_t found[TILE_ROWS]
    cdef Keys keys
    cdef Tile tile
    cdef Py_ssize_t done = 0, i, n_live
    cdef Py_ssize_t stride = d + (FLOAT_LANES - 1 - (d - 1) % FLOAT_LANES if scoring == DOTS else 0)
    cdef bint any_unsure
    cdef bint has_keys = n_rows >= FEWEST_ROWS_FOR_KEYS and make_keys(
        &keys, candidates, origin, d, stride, scratch + TILE_ROWS * stride, <double*>scratch
    )
    if has_keys:
        tile.values = keys.offsets + keys.count if scoring == DOTS else scratch
        tile.ahead.n_bytes = rows.stride  # a caller who searches a part will read the rest
    while has_keys and done < n_rows:
        n_live = min(TILE_ROWS, n_rows - done)
        point_at(<const void**>x, rows, order + done, n_live)
        if d > 3:
            i = min(done + TILE_ROWS, n_rows - 1)
            point_at(<const void**>tile.ahead.rows, rows, order + i, n_rows - i)
        if scoring == DOTS:
            fill_with_dots(&tile, &x[0], n_live, origin, &keys, candidates.count, d, scratch)
        else:
            fill_with_lanes(&tile, &x[0], origin, keys.scale, d, scoring)
        if scoring != ABSOLUTES and candidates.costs != NULL:
            any_unsure = choose_for_tile(found, &keys, &tile, d, scoring, True)
        else:
            any_unsure = choose_for_tile(found, &keys, &tile, d, scoring, False)
        for i in range(n_live if any_unsure else 0):
            if found[i] == UNSURE:
                found[i] = nearest_exactly(candidates, x[i], d)
        if n_live == TILE_ROWS:
            memcpy(choices + done, found, sizeof(found))
        else:
            memcpy(choices + done, found, n_live * sizeof(int32_t))
        done += TILE_ROWS
    for i in range(done, n_rows):
        choices[i] = nearest_exactly(candidates, <const real*>row_at(rows, order[i]), d)


cdef void search_by_case(
    const Candidates* candidates, const Rows* rows, const real* origin, const int32_t* order,
    Py_ssize_t n_rows, int32_t* choices, float* scratch,
) noexcept nogil:
    cdef Py_ssize_t d = rows.n_features
    if candidates.is_manhattan:
        search(candidates, rows, origin, order, n_rows, choices, scratch, d, ABSOLUTES)
    elif d > MOST_FEATURES_IN_LANES or (
        d >= FEWEST_FEATURES_FOR_DOTS and n_rows < FEWEST_WIDE_ROWS_IN_LANES
    ):
        search(candidates, rows, origin, order, n_rows, choices, scratch, d, DOTS)
    elif d == 2:  # on the narrowest rows loops cost more than arithmetic
        search(candidates, rows, origin, order, n_rows, choices, scratch, 2, SQUARES)
    elif d == 3:
        search(candidates, rows, origin, order, n_rows, choices, scratch, 3, SQUARES)
    else:
        search(candidates, rows, origin, order, n_rows, choices, scratch, d, SQUARES)


cdef void find_nearest(
    const Candidates* candidates, const Rows* rows, const int32_t* order, Py_ssize_t n_rows,
    int32_t* choices, float* scratch,
) noexcept nogil:
    """Set choices[i] to the candidate with the least score for row order[i]; ties go to the first.

    There must be a row and a candidate, and Manhattan candidates have no costs.
    """
    cdef float* aligned = <float*>((<uintptr_t>scratch + CACHE_LINE - 1) & -<uintptr_t>CACHE_LINE)
    cdef const void* origin = row_at(rows, order[n_rows // 2])
    if candidates.count == 1:
        memset(choices, 0, n_rows * sizeof(int32_t))
    elif rows.is_single:
        search_by_case(candidates, rows, <const float*>origin, order, n_rows, choices, aligned)
    else:
        search_by_case(candidates, rows, <const double*>origin, order, n_rows, choices, aligned)
