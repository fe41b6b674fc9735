"""The nearest candidate of each row: the kernel under routing, k-means and labelling.

Candidates become float32 keys, in a frame centred on one of the rows. Rows go one to a vector
lane, and each keeps its best and second-best score. Where the two are further apart than
rounding can explain, the best is the true nearest; any other row is settled in float64. So the
answer never depends on the frame, on the rows' dtype or on which rows travel together.
"""

from libc.math cimport INFINITY, fabs, ilogb, ldexp
from libc.stdint cimport INT32_MAX, uintptr_t
from libc.string cimport memcpy, memset

from birch._core.features cimport gap
from birch._core.rows cimport row_at
from birch._core.vector cimport (
    FLOAT_LANES, QUADS, abs_floats, bits_of, floats_of, fma_floats, join_quads, least_int,
    less_floats, less_ints, load_floats, max_ints, min_ints, prefetch, quad, quad_of_doubles,
    quad_of_floats, real, select_ints, spread_float, spread_int, store_floats, store_ints,
    store_quad, sum_floats, transpose_quads, vfloat, vint,
)


cdef enum:
    # A pass holds ROW_VECTORS × KEYS_AT_ONCE sums in registers.
    ROW_VECTORS = 2
    KEYS_AT_ONCE = 4
    PASS_ROWS = ROW_VECTORS * FLOAT_LANES
    # A score carries its key's index within a group in its lowest bits.
    GROUP = 64
    FEWEST_ROWS_FOR_KEYS = 4
    UNSURE = -1

# Norms outside this range could underflow or overflow in float32.
cdef float SMALL_NORM = 1e-12, LARGE_NORM = 1e30
cdef float UNDERFLOW = 1e-30, NEVER_NEAREST = 1e36

cdef struct Ahead:
    const char* rows[PASS_ROWS]
    Py_ssize_t last_byte

cdef struct Keys:
    float* values  # one row per candidate; times −2 unless Manhattan
    float* norms
    float* gains
    float* offsets
    Py_ssize_t count  # padded to a multiple of KEYS_AT_ONCE
    double scale


cdef inline int32_t nearest_exactly(
    const Candidates* candidates, const real* x, Py_ssize_t d
) noexcept nogil:
    cdef double score, best = INFINITY
    cdef int32_t index, choice = 0
    for index in range(candidates.count):
        score = gap(candidates.is_manhattan, x, candidates.means + index * candidates.stride, d)
        if candidates.lines != NULL:
            score = candidates.lines[index].gain * score + candidates.lines[index].offset
        if score < best:
            best, choice = score, index
    return choice


cdef inline float convert_means(
    Keys* keys, const Candidates* candidates, const double* origin, Py_ssize_t d
) noexcept nogil:
    """Fill in values and norms at the current scale, and return the largest norm."""
    cdef double scale = keys.scale if candidates.is_manhattan else -2 * keys.scale
    cdef const double* mean
    cdef float* key
    cdef float norm, largest = 0
    cdef vfloat squares
    cdef Py_ssize_t index, j
    for index in range(candidates.count):
        mean = candidates.means + index * candidates.stride
        key = keys.values + index * d
        for j in range(d):
            key[j] = <float>((mean[j] - origin[j]) * scale)
        norm, j = 0, 0
        if d >= FLOAT_LANES:
            squares = spread_float(0)
            while j + FLOAT_LANES <= d:
                squares = fma_floats(load_floats(key + j), load_floats(key + j), squares)
                j += FLOAT_LANES
            norm = sum_floats(squares)
        while j < d:
            norm += key[j] * key[j]
            j += 1
        keys.norms[index] = 0 if candidates.is_manhattan else norm / 4
        largest = max(largest, norm)
    return largest


cdef bint rescale(Keys* keys, const Candidates* candidates, const double* origin, Py_ssize_t d) noexcept nogil:
    """Bring the keys into float32's range by a power of two, which changes no rounding."""
    cdef double extent = 0
    cdef Py_ssize_t index, j
    for index in range(candidates.count):
        for j in range(d):
            extent = max(extent, fabs(candidates.means[index * candidates.stride + j] - origin[j]))
    if not 1e-140 < extent < 1e140:
        return False
    keys.scale = ldexp(1, 30 - ilogb(extent))
    convert_means(keys, candidates, origin, d)
    return True


cdef bint convert_lines(Keys* keys, const Candidates* candidates) noexcept nogil:
    """Scale the gains to at most 1, so that they never magnify an error."""
    cdef double least = INFINITY, most = 0
    cdef Py_ssize_t index
    for index in range(candidates.count):
        least = min(least, candidates.lines[index].gain)
        most = max(most, candidates.lines[index].gain)
    if not least > 1e-20 * most > 0:
        return False
    for index in range(candidates.count):
        keys.gains[index] = <float>(candidates.lines[index].gain / most)
        keys.offsets[index] = <float>min(
            candidates.lines[index].offset / most * keys.scale * keys.scale, <double>NEVER_NEAREST
        )
    return True


cdef inline bint make_keys(
    Keys* keys, const Candidates* candidates, const real* origin, Py_ssize_t d, float* scratch
) noexcept nogil:
    """Return whether float32 can stand in for these candidates."""
    cdef double* exact_origin = <double*>scratch  # the rows' tile, not yet in use
    cdef Py_ssize_t index
    keys.count = (candidates.count + KEYS_AT_ONCE - 1) // KEYS_AT_ONCE * KEYS_AT_ONCE
    keys.values = scratch + PASS_ROWS * d
    keys.norms = keys.values + keys.count * d
    keys.gains = keys.norms + keys.count
    keys.offsets = keys.gains + keys.count
    keys.scale = 1
    for index in range(d):
        exact_origin[index] = origin[index]
    if not SMALL_NORM < convert_means(keys, candidates, exact_origin, d) < LARGE_NORM:
        if not rescale(keys, candidates, exact_origin, d):
            return False
        if real is float and not 1e-37 < keys.scale < 1e37:
            return False
    for index in range(candidates.count, keys.count):
        memset(keys.values + index * d, 0, d * sizeof(float))
        keys.norms[index], keys.gains[index], keys.offsets[index] = NEVER_NEAREST, 1, 0
    return candidates.lines == NULL or convert_lines(keys, candidates)


cdef inline quad quad_of(const real* x, const real* origin, double scale) noexcept nogil:
    if real is float:
        return quad_of_floats(x, origin, scale)
    else:
        return quad_of_doubles(x, origin, scale)


cdef inline void load_lanes(
    float* tile, const real** x, const real* origin, double scale, Py_ssize_t d
) noexcept nogil:
    """Write FLOAT_LANES rows into the tile in the keys' frame, one row to a lane."""
    cdef quad quads[QUADS]
    cdef vfloat block[4]
    cdef real column[4]
    cdef real column_origin[4]
    cdef Py_ssize_t i, j, part
    if d < 4:
        for j in range(d):
            for part in range(QUADS):
                for i in range(4):
                    column[i], column_origin[i] = x[4 * part + i][j], origin[j]
                quads[part] = quad_of(&column[0], &column_origin[0], scale)
            store_floats(tile + j * PASS_ROWS, join_quads(quads))
        return
    j = 0
    while j < d:
        j = min(j, d - 4)  # the last four columns may overlap the ones before
        for i in range(4):
            for part in range(QUADS):
                quads[part] = quad_of(x[4 * part + i] + j, origin + j, scale)
            block[i] = join_quads(quads)
        transpose_quads(block)
        for i in range(4):
            store_floats(tile + (j + i) * PASS_ROWS, block[i])
        j += 4


cdef inline void tile_norms(
    vfloat* norms, const float* tile, Py_ssize_t d, bint is_manhattan
) noexcept nogil:
    cdef vfloat sums[4 * ROW_VECTORS]
    cdef vfloat x
    cdef Py_ssize_t j, v, whole = d // 4 * 4
    for v in range(4 * ROW_VECTORS):
        sums[v] = spread_float(0)
    for j in range(0, whole, 4):
        for v in range(4 * ROW_VECTORS):
            x = load_floats(tile + j * PASS_ROWS + v * FLOAT_LANES)
            sums[v] = sums[v] + abs_floats(x) if is_manhattan else fma_floats(x, x, sums[v])
    for v in range(ROW_VECTORS):
        norms[v] = spread_float(0)
        for j in range(4):
            norms[v] = norms[v] + sums[j * ROW_VECTORS + v]
        for j in range(whole, d):
            x = load_floats(tile + j * PASS_ROWS + v * FLOAT_LANES)
            norms[v] = norms[v] + abs_floats(x) if is_manhattan else fma_floats(x, x, norms[v])


cdef inline void score_keys(
    vfloat* scores, const Keys* keys, Py_ssize_t first, const float* tile, const vfloat* norms,
    Ahead* ahead, Py_ssize_t d, bint is_manhattan,
) noexcept nogil:
    """Compute |x|² + |k|² − 2x·k, or Σ|x − k|, between the tile and KEYS_AT_ONCE keys."""
    cdef const float* values = keys.values + first * d
    cdef vfloat x[ROW_VECTORS]
    cdef vfloat key
    cdef Py_ssize_t j, k, v, at, line = first // KEYS_AT_ONCE * (d // PASS_ROWS) * 64
    for k in range(KEYS_AT_ONCE):
        key = spread_float(keys.norms[first + k])
        for v in range(ROW_VECTORS):
            scores[k * ROW_VECTORS + v] = key if is_manhattan else key + norms[v]
    for j in range(d):
        if d > 3 and line <= ahead.last_byte + 63:
            prefetch(ahead.rows[j % PASS_ROWS] + min(line + j // PASS_ROWS * 64, ahead.last_byte))
        for v in range(ROW_VECTORS):
            x[v] = load_floats(tile + j * PASS_ROWS + v * FLOAT_LANES)
        for k in range(KEYS_AT_ONCE):
            key = spread_float(values[k * d + j])
            for v in range(ROW_VECTORS):
                at = k * ROW_VECTORS + v
                if is_manhattan:
                    scores[at] = scores[at] + abs_floats(x[v] - key)
                else:
                    scores[at] = fma_floats(x[v], key, scores[at])


cdef inline void rank_group(
    vint* best, vint* second, const Keys* keys, Py_ssize_t start, const float* tile,
    const vfloat* norms, Ahead* ahead, Py_ssize_t d, bint is_manhattan, bint has_lines,
) noexcept nogil:
    """Find the two least scores in a group of keys. Positive floats order as their bits do."""
    cdef vfloat scores[KEYS_AT_ONCE * ROW_VECTORS]
    cdef vfloat score
    cdef vint packed, index = spread_int(0)
    cdef Py_ssize_t first = start, stop = min(start + GROUP, keys.count), k, v
    for v in range(ROW_VECTORS):
        best[v] = second[v] = spread_int(INT32_MAX)
    while first < stop:
        score_keys(scores, keys, first, tile, norms, ahead, d, is_manhattan)
        for k in range(KEYS_AT_ONCE):
            for v in range(ROW_VECTORS):
                score = scores[k * ROW_VECTORS + v]
                if has_lines:
                    score = fma_floats(
                        score, spread_float(keys.gains[first + k]),
                        spread_float(keys.offsets[first + k]),
                    )
                packed = bits_of(score) & spread_int(-GROUP) | index
                second[v] = min_ints(second[v], max_ints(best[v], packed))
                best[v] = min_ints(best[v], packed)
            index = index + spread_int(1)
        first += KEYS_AT_ONCE


cdef inline bint choose_for_tile(
    int32_t* choices, const Keys* keys, const float* tile, Ahead* ahead, Py_ssize_t d,
    bint is_manhattan, bint has_lines,
) noexcept nogil:
    """Write each lane's nearest key or UNSURE, and return whether any is UNSURE."""
    cdef vfloat norms[ROW_VECTORS]
    cdef vint best[ROW_VECTORS]
    cdef vint second[ROW_VECTORS]
    cdef vint group[ROW_VECTORS]
    cdef vint new_best[ROW_VECTORS]
    cdef vint new_second[ROW_VECTORS]
    cdef vint sure, choice, least = spread_int(0)
    cdef vfloat doubt
    cdef Py_ssize_t start = 0, v
    tile_norms(norms, tile, d, is_manhattan)
    for v in range(ROW_VECTORS):
        best[v] = second[v] = group[v] = spread_int(INT32_MAX)
    while start < keys.count:
        rank_group(new_best, new_second, keys, start, tile, norms, ahead, d, is_manhattan, has_lines)
        for v in range(ROW_VECTORS):
            group[v] = select_ints(less_ints(best[v], new_best[v]), group[v], spread_int(start))
            second[v] = min_ints(min_ints(second[v], new_second[v]), max_ints(best[v], new_best[v]))
            best[v] = min_ints(best[v], new_best[v])
        start += GROUP

    # With γ = (d + 8)·2⁻²⁴ and |k| ≤ |x| + √score, a score is off by under γ(9|x|² + 5·score).
    # Both scores may be, and the index bits move each by 2⁻¹⁷ of itself.
    cdef float gamma = (d + 8) / 16777216.0
    for v in range(ROW_VECTORS):
        doubt = fma_floats(norms[v], spread_float(18 * gamma), spread_float(UNDERFLOW))
        doubt = fma_floats(floats_of(second[v]), spread_float(10 * gamma + 1 / 65536.0), doubt)
        sure = less_floats(doubt, floats_of(second[v]) - floats_of(best[v]))
        sure = sure & less_floats(norms[v], spread_float(LARGE_NORM))
        choice = group[v] | best[v] & spread_int(GROUP - 1) | ~sure
        store_ints(choices + v * FLOAT_LANES, choice)
        least = min_ints(least, choice)
    return least_int(least) == UNSURE


cdef inline void search(
    const Candidates* candidates, const Rows* rows, const real* origin, const int32_t* order,
    Py_ssize_t n_rows, int32_t* choices, float* tile, Py_ssize_t d,
) noexcept nogil:
    cdef const real* x[PASS_ROWS]
    cdef int32_t found[PASS_ROWS]
    cdef Keys keys
    cdef Ahead ahead
    cdef Py_ssize_t done = 0, i, v
    cdef bint any_unsure
    ahead.last_byte = d * sizeof(real) - 1
    cdef bint has_keys = n_rows >= FEWEST_ROWS_FOR_KEYS and make_keys(
        &keys, candidates, origin, d, tile
    )
    while has_keys and done + FEWEST_ROWS_FOR_KEYS <= n_rows:
        if done + PASS_ROWS <= n_rows:
            for i in range(PASS_ROWS):
                x[i] = <const real*>row_at(rows, order[done + i])
        else:
            for i in range(PASS_ROWS):
                x[i] = <const real*>row_at(rows, order[min(done + i, n_rows - 1)])
        for i in range(PASS_ROWS if d > 3 else 0):
            ahead.rows[i] = <const char*>row_at(rows, order[min(done + PASS_ROWS + i, n_rows - 1)])
        for v in range(ROW_VECTORS):
            load_lanes(tile + v * FLOAT_LANES, &x[v * FLOAT_LANES], origin, keys.scale, d)
        if candidates.is_manhattan:
            any_unsure = choose_for_tile(found, &keys, tile, &ahead, d, True, False)
        elif candidates.lines != NULL:
            any_unsure = choose_for_tile(found, &keys, tile, &ahead, d, False, True)
        else:
            any_unsure = choose_for_tile(found, &keys, tile, &ahead, d, False, False)
        if any_unsure:
            for i in range(min(PASS_ROWS, n_rows - done)):
                if found[i] == UNSURE:
                    found[i] = nearest_exactly(candidates, x[i], d)
        if done + PASS_ROWS <= n_rows:
            memcpy(choices + done, found, sizeof(found))
        else:
            memcpy(choices + done, found, (n_rows - done) * sizeof(int32_t))
        done += PASS_ROWS
    for i in range(done, n_rows):
        choices[i] = nearest_exactly(candidates, <const real*>row_at(rows, order[i]), d)


cdef void search_by_width(
    const Candidates* candidates, const Rows* rows, const real* origin, const int32_t* order,
    Py_ssize_t n_rows, int32_t* choices, float* tile,
) noexcept nogil:
    # On the narrowest rows loops cost more than arithmetic, so these get code of their own.
    if rows.n_features == 2:
        search(candidates, rows, origin, order, n_rows, choices, tile, 2)
    elif rows.n_features == 3:
        search(candidates, rows, origin, order, n_rows, choices, tile, 3)
    else:
        search(candidates, rows, origin, order, n_rows, choices, tile, rows.n_features)


cdef void find_nearest(
    const Candidates* candidates, const Rows* rows, const int32_t* order, Py_ssize_t n_rows,
    int32_t* choices, float* scratch,
) noexcept nogil:
    """Set choices[i] to the candidate with the least score for row order[i]; ties go to the first.

    There must be a row and a candidate, and Manhattan candidates have no lines.
    """
    cdef float* tile = <float*>((<uintptr_t>scratch + 63) & ~<uintptr_t>63)
    cdef const void* origin = row_at(rows, order[n_rows // 2])
    if candidates.count == 1:
        memset(choices, 0, n_rows * sizeof(int32_t))
    elif rows.is_single:
        search_by_width(candidates, rows, <const float*>origin, order, n_rows, choices, tile)
    else:
        search_by_width(candidates, rows, <const double*>origin, order, n_rows, choices, tile)
