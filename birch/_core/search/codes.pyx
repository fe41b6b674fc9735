"""Fit codes to some rows, and lead the rows down a tree by them.

A row is coded once for all the levels. It takes the entry with the best score, unless that lies so
close to it that the rounding counts.
"""

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int8_t, uintptr_t
from libc.string cimport memset

from birch._core.base.rows cimport row_at
from birch._core.base.runtime cimport CACHE_LINE
from birch._core.base.vector cimport (
    CODE_LIMIT, DOUBLE_LANES, FLOAT_LANES, add_byte_products, any_bits, bits_of, floats_of,
    fma_floats, ints_to_floats, least_quads, less_ints, load_floats, load_ints, max_ints, min_ints,
    narrow_doubles, prefetch, prefetch_span, real, select_ints, spread_float, spread_int,
    store_bytes, store_floats, store_quad, sum_ints, transpose_quads, vfloat, vint, word_of_float,
)
from birch._core.search.nearest cimport find_nearest


cdef enum:
    SAMPLE_ROWS = 32  # at worst one row in as many lies beyond their range
    STRIPE = 256  # features whose extremes lie on the stack
    BYTES_AHEAD = 4096  # of the rows, that are on their way from memory
    CLIPPED = -(1 << 30)  # as a row's term, it takes all its scores below 0
    FAR = 3 << 29  # as a spare lane's term, it loses to every candidate
    DOUBTED_AT_ONCE = 256  # rows that the codes leave open, and that are searched together

# Times the sample's widest half range. Then a feature that was 0 all through the sample, as pixels
# often are, may still reach the others' most.
cdef double HEADROOM = 2.1
cdef double LEAST_EXTENT = 1e-30, MOST_EXTENT = 1e30  # within which float32 keeps its digits
# Rounding adds a sixth of a squared step for each axis to a squared distance. That is under 4% of
# this many, and nearly the same for every candidate.
cdef double FEWEST_SQUARED_STEPS = 4
cdef double REACH_MARGIN = 4  # of a tree's squared reach over that, so that few rows are so close


cdef inline void widen(float* least, float* most, const real* x, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        least[j], most[j] = min(least[j], <float>x[j]), max(most[j], <float>x[j])


cdef bint fit_codes(
    Codes* codes, const Rows* rows, const int32_t* order, Py_ssize_t n_rows,
    const Candidates* candidates,
) noexcept nogil:
    """Set the origin and the scale for most of the rows, and for any candidates. Return whether
    float32 can hold them. `order` may be NULL."""
    cdef float least[STRIPE]
    cdef float most[STRIPE]
    cdef Py_ssize_t d = rows.n_features, start = 0, count, row, i, j
    cdef float* singles = <float*>(codes.origin + d)
    cdef const void* x
    cdef float span = 0
    while start < d:
        count = min(STRIPE, d - start)
        for j in range(count):
            least[j], most[j] = INFINITY, -INFINITY
        for i in range(SAMPLE_ROWS):
            row = i * n_rows // SAMPLE_ROWS
            x = row_at(rows, order[row] if order != NULL else row)
            if rows.is_single:
                widen(least, most, <const float*>x + start, count)
            else:
                widen(least, most, <const double*>x + start, count)
        for i in range(candidates.count if candidates != NULL else 0):
            widen(least, most, candidates.means + i * candidates.stride + start, count)
        for j in range(count):
            codes.origin[start + j] = singles[start + j] = least[j] / 2 + most[j] / 2
            span = max(span, most[j] - least[j])
        start += count
    if not LEAST_EXTENT < span < MOST_EXTENT:
        return False
    codes.n_features = d
    codes.scale = <float>(2 * <int>CODE_LIMIT / (HEADROOM * span))
    return True


cdef inline vint lane_numbers() noexcept nogil:
    cdef int32_t numbers[FLOAT_LANES]
    cdef int32_t lane
    for lane in range(FLOAT_LANES):
        numbers[lane] = lane
    return load_ints(numbers)


cdef inline vint encode_vector(
    int8_t* out, const real* x, const real* origin, vfloat scale, vint* clipping
) noexcept nogil:
    cdef float whole = 1.5 * 2**23  # around here, float32 counts in whole numbers
    cdef int32_t zero = word_of_float(whole)
    cdef vfloat offset
    if real is float:
        offset = load_floats(x) - load_floats(origin)
    else:
        offset = narrow_doubles(x, origin, 1)
    cdef vint rounded = bits_of(fma_floats(offset, scale, spread_float(whole)))
    cdef vint kept = max_ints(rounded, spread_int(zero - CODE_LIMIT))
    kept = min_ints(kept, spread_int(zero + CODE_LIMIT))
    clipping[0] = clipping[0] | (kept ^ rounded)
    kept = kept - spread_int(zero)
    store_bytes(out, kept)
    return kept


cdef inline void encode(
    int32_t* words, const real* x, const real* origin, float scale, Py_ssize_t d, int32_t shift,
    Py_ssize_t lead,
) noexcept nogil:
    """Write the codes c after the point's term, which is half of Σ c·(c − shift), or CLIPPED.

    Meanwhile the point that lies `lead` bytes on is fetched, unless that is 0.
    """
    cdef int8_t* out = <int8_t*>(words + 1)
    cdef const real* ahead = <const real*>(<const char*>x + lead)
    cdef vint code, sums = spread_int(0), clipping = sums
    cdef Py_ssize_t j = 0, last = d - FLOAT_LANES
    while j <= last:
        if lead:
            prefetch(ahead + j)
            if real is double:
                prefetch(ahead + j + DOUBLE_LANES)
        code = encode_vector(out + j, x + j, origin + j, spread_float(scale), &clipping)
        sums, j = sums + code * (code - spread_int(shift)), j + FLOAT_LANES
    if j < d:  # the last vector overlaps the one before
        prefetch(ahead + j)
        words[code_words(d) - 1] = 0
        code = encode_vector(out + last, x + last, origin + last, spread_float(scale), &clipping)
        code = code & ~less_ints(lane_numbers(), spread_int(j - last))
        sums = sums + code * (code - spread_int(shift))
    words[0] = CLIPPED if any_bits(clipping) else (sum_ints(sums) + 1) >> 1


cdef inline void encode_row(
    int32_t* words, const Codes* codes, const Rows* rows, Py_ssize_t row, Py_ssize_t lead
) noexcept nogil:
    """The shift makes up for the panels' codes, which are raised to be unsigned."""
    cdef Py_ssize_t d = codes.n_features
    cdef const void* x = row_at(rows, row)
    cdef const float* singles = <const float*>(codes.origin + d)
    if rows.is_single:
        encode(words, <const float*>x, singles, codes.scale, d, 2 * CODE_LIMIT, lead)
    else:
        encode(words, <const double*>x, codes.origin, codes.scale, d, 2 * CODE_LIMIT, lead)


cdef void encode_tile(
    int32_t* words, const Codes* codes, const Rows* rows, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        encode_row(words + i * code_words(codes.n_features), codes, rows, first + i, 0)


cdef inline void score_rows(
    float* best, float* scores, const Panels* panels, const int32_t** rows, Pieces ahead
) noexcept nogil:
    cdef vint least[CODED_ROWS]
    cdef vint sums[CODED_ROWS]
    cdef vfloat turned[4]
    cdef vint keys, numbers = lane_numbers(), mask = spread_int(panels.mask)
    cdef vfloat score, gains
    cdef const int32_t* panel = panels.words
    cdef Py_ssize_t first = 0, i, j
    for i in range(CODED_ROWS):
        least[i] = spread_int(INT32_MAX)
    while first < panels.n_lanes:
        if ahead.size:
            prefetch_span(ahead.start, ahead.size)
            ahead.start += ahead.size
        for i in range(CODED_ROWS):
            sums[i] = load_ints(panel) + spread_int(rows[i][0])
        for j in range(1, panels.n_words):
            keys = load_ints(panel + j * FLOAT_LANES)
            for i in range(CODED_ROWS):
                sums[i] = add_byte_products(sums[i], keys, spread_int(rows[i][j]))
        gains = load_floats(panels.gains + first) if panels.gains != NULL else spread_float(1)
        for i in range(CODED_ROWS):
            score = ints_to_floats(sums[i]) * gains
            if scores != NULL:
                store_floats(scores + i * panels.n_lanes + first, score)
            least[i] = min_ints(least[i], select_ints(mask, numbers, bits_of(score)))
        first, panel = first + FLOAT_LANES, panel + panels.n_words * FLOAT_LANES
        numbers = numbers + spread_int(FLOAT_LANES)
    for j in range(CODED_ROWS // 4):
        for i in range(4):
            turned[i] = floats_of(least[4 * j + i])
        transpose_quads(turned)
        store_quad(best + 4 * j, least_quads(min_ints(
            min_ints(bits_of(turned[0]), bits_of(turned[1])),
            min_ints(bits_of(turned[2]), bits_of(turned[3])),
        )))


cdef void score_tile(
    float* best, float* scores, const Panels* panels, const int32_t** rows, Pieces ahead
) noexcept nogil:
    """Write each row's least score, which carries its candidate's number, or is below 0 if the row
    was clipped. Unless it is NULL, `scores` receives them all, row by row."""
    score_rows(best, scores, panels, rows, ahead)


cdef bint make_panels(
    Panels* panels, const Candidates* candidates, const Codes* codes, float* memory
) noexcept nogil:
    """Return whether codes can stand in for all the candidates, whose costs have no offsets."""
    cdef Py_ssize_t d = codes.n_features, n_words = code_words(d), count = candidates.count, i, j
    cdef Py_ssize_t n_lanes = (count + FLOAT_LANES - 1) // FLOAT_LANES * FLOAT_LANES
    cdef int32_t* words = <int32_t*>((<uintptr_t>memory + CACHE_LINE - 1) & -<uintptr_t>CACHE_LINE)
    cdef int32_t* own = words + n_lanes * n_words
    cdef int32_t* lane = own - FLOAT_LANES * n_words
    cdef Py_ssize_t lead = candidates.stride * sizeof(double)
    panels[0] = Panels(words, NULL, n_words, n_lanes, FLOAT_LANES - 1)
    while panels.mask < count - 1:
        panels.mask = 2 * panels.mask + 1
    if count < n_lanes:
        memset(lane, 0, FLOAT_LANES * n_words * sizeof(int32_t))
        for i in range(FLOAT_LANES):
            lane[i] = FAR
    for i in range(count):
        encode(own, candidates.means + i * candidates.stride, codes.origin, codes.scale, d, 0, lead)
        if own[0] == CLIPPED:
            return False
        lane = words + i // FLOAT_LANES * FLOAT_LANES * n_words + i % FLOAT_LANES
        lane[0] = own[0]
        for j in range(1, n_words):
            lane[j * FLOAT_LANES] = facing_codes(own[j])
    return candidates.costs == NULL or convert_gains(panels, candidates, <float*>own)


cdef bint convert_gains(Panels* panels, const Candidates* candidates, float* gains) noexcept nogil:
    cdef double most = 0
    cdef Py_ssize_t i
    for i in range(candidates.count):
        most = max(most, candidates.costs[i].gain)
    for i in range(panels.n_lanes):
        gains[i] = <float>(candidates.costs[i].gain / most) if i < candidates.count else 1
    panels.gains = gains
    return most > 0


cdef void settle_doubts(
    const Candidates* candidates, const Rows* rows, const int32_t* order, Py_ssize_t n_rows,
    int32_t* choices, float* scratch,
) noexcept nogil:
    """Replace each choice that is UNSURE by the true nearest."""
    cdef int32_t doubted[DOUBTED_AT_ONCE]
    cdef int32_t places[DOUBTED_AT_ONCE]
    cdef int32_t found[DOUBTED_AT_ONCE]
    cdef Py_ssize_t count = 0, i, at
    for i in range(n_rows):
        doubted[count], places[count] = order[i], i
        count += choices[i] == UNSURE
        if count == DOUBTED_AT_ONCE or (count and i == n_rows - 1):
            find_nearest(candidates, rows, doubted, count, found, scratch)
            for at in range(count):
                choices[places[at]] = found[at]
            count = 0


cdef bint plan_codes(
    Codes* codes, const Rows* rows, const int32_t* order, Py_ssize_t n_rows, double squared_reach
) noexcept nogil:
    cdef double needed = REACH_MARGIN * FEWEST_SQUARED_STEPS * rows.n_features
    return (
        squared_reach < INFINITY and fit_codes(codes, rows, order, n_rows, NULL)
        and squared_reach * codes.scale * codes.scale >= needed
    )


cdef void encode_rows(const Rows* given, const int32_t* order, Py_ssize_t n_rows) noexcept nogil:
    cdef Rows rows = given[0]  # copies that no store can alias
    cdef Codes codes = rows.codes[0]
    cdef Py_ssize_t n_words = code_words(codes.n_features), n_ahead = BYTES_AHEAD // rows.stride + 1
    cdef Py_ssize_t i, lead
    for i in range(n_rows):
        lead = (order[min(i + n_ahead, n_rows - 1)] - order[i]) * rows.stride
        encode_row(codes.words + order[i] * n_words, &codes, &rows, order[i], lead)


cdef void find_near(
    const Candidates* candidates, const Rows* rows, const int32_t* order, Py_ssize_t n_rows,
    int32_t* choices, float* scratch,
) noexcept nogil:
    """As find_nearest, but by the rows' codes. A choice does not depend on the other rows."""
    cdef Panels panels
    if not make_panels(&panels, candidates, rows.codes, scratch):
        find_nearest(candidates, rows, order, n_rows, choices, scratch)
        return
    cdef const int32_t* tile[CODED_ROWS]
    cdef float best[CODED_ROWS]
    cdef const int32_t* words = rows.codes.words
    cdef Py_ssize_t n_words = panels.n_words, done = 0, i
    cdef float closest = FEWEST_SQUARED_STEPS * rows.n_features / 2
    cdef int32_t choice, signs = 0, mask = panels.mask
    while done < n_rows:
        for i in range(CODED_ROWS):
            tile[i] = words + order[min(done + i, n_rows - 1)] * n_words
        if candidates.costs != NULL:  # in a leaf, whose rows another thread may have coded
            for i in range(done + 2 * CODED_ROWS, min(done + 3 * CODED_ROWS, n_rows)):
                prefetch_span(words + order[i] * n_words, n_words * sizeof(int32_t))
        score_rows(best, NULL, &panels, tile, Pieces(NULL, 0))
        for i in range(min(CODED_ROWS, n_rows - done)):
            choice = word_of_float(best[i]) & mask if best[i] >= closest else UNSURE
            choices[done + i], signs = choice, signs | choice
        done += CODED_ROWS
    if signs < 0:
        settle_doubts(candidates, rows, order, n_rows, choices, scratch)
