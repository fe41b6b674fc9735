# The form in which keys are compared: a run of 32-bit words, taken from a nearby origin.
#
# A word of a narrow key is one float32. Wide keys are rounded to a grid, so that a word holds four
# coordinates and one instruction multiplies four times as many. Keys that lie beyond the grid are
# clipped to it, which brings no two of them apart.
#
# `is_coded` is a constant wherever speed matters, so that each form gets code of its own.

from libc.math cimport INFINITY, sqrtf
from libc.stdint cimport int32_t, int8_t
from libc.string cimport memset

from birch._core.base.vector cimport (
    CODE_LIMIT, FLOAT_LANES, abs_floats, add_byte_products, bits_of, float_of_word, floats_of,
    fma_floats, ints_to_floats, load_floats, load_ints, max_ints, spread_float, spread_int,
    sum_floats, vfloat, vint, word_of_float,
)
from birch._core.index.frame cimport MOST_STAGES, Frame, axes_through, rounding_of
from birch._core.index.panels cimport PANEL, PANEL_VECTORS
from birch._core.search.codes cimport facing_codes


cdef enum:
    CODES_PER_WORD = 4
    FINE_BITS = 8  # below a step of the grid, in which the rounding is measured
    FAR = 1 << 29  # above half of any square between codes

cdef struct Grid:
    const float* origin
    float scale  # steps per unit of the keys; 1 unless they are coded
    float error  # in steps: how far rounding has moved any key of the cell

# Some of a table's keys.
cdef struct Members:
    const float* keys
    const int32_t* places
    Py_ssize_t count

# A key as it lies on a grid. Half the square between two is half₁ + half₂ − their dot product.
cdef struct Sight:
    int32_t* words
    int32_t halves[MOST_STAGES]  # of the squared length through each stage, rounded down
    int32_t offsets[MOST_STAGES]  # the same, less what a panel's unsigned codes add to a product
    float error  # in steps
    float excess  # the squared distance by which the key was clipped


cdef inline Py_ssize_t words_through(const Frame* frame, Py_ssize_t stage) noexcept nogil:
    cdef Py_ssize_t n_axes = axes_through(frame, stage)
    return (n_axes + CODES_PER_WORD - 1) // CODES_PER_WORD if frame.is_coded else n_axes


cdef inline Py_ssize_t n_words(const Frame* frame) noexcept nogil:
    return words_through(frame, frame.n_stages - 1)


cdef inline Py_ssize_t head_words(const Frame* frame) noexcept nogil:
    """A panel starts with its keys' halves and, if coded, their excess. Their words follow."""
    return (frame.n_stages + frame.is_coded) * PANEL


cdef inline Py_ssize_t panel_words(const Frame* frame) noexcept nogil:
    return head_words(frame) + n_words(frame) * PANEL


cdef inline const float* key_of(const Frame* frame, Members members, Py_ssize_t i) noexcept nogil:
    return members.keys + members.places[i] * frame.stride


cdef inline float excess_of(const Grid* grid, const float* key, Py_ssize_t width) noexcept nogil:
    cdef float edge = <int>CODE_LIMIT / grid.scale, square = 0
    cdef vfloat beyond, sums = spread_float(0)
    cdef Py_ssize_t j = 0
    while j + FLOAT_LANES <= width:
        beyond = abs_floats(load_floats(key + j) - load_floats(grid.origin + j))
        beyond = floats_of(max_ints(bits_of(beyond - spread_float(edge)), spread_int(0)))
        sums, j = fma_floats(beyond, beyond, sums), j + FLOAT_LANES
    while j < width:
        square, j = square + max(abs(key[j] - grid.origin[j]) - edge, 0) ** 2, j + 1
    return square + sum_floats(sums)


cdef inline void encode(
    const Frame* frame, const Grid* grid, const float* key, Sight* sight
) noexcept nogil:
    cdef int8_t* codes = <int8_t*>sight.words
    cdef const float* origin = grid.origin
    cdef Py_ssize_t width = frame.width, stage, start = 0, j
    cdef int32_t step = 1 << FINE_BITS, bias = (CODE_LIMIT + 1) * step + step // 2
    cdef int32_t fine, lost = 0, n_clipped = 0, square = 0, total = 0
    cdef float edge = <int>CODE_LIMIT * step, scale = grid.scale * step, value, clipped
    sight.words[n_words(frame) - 1] = 0
    for j in range(width):
        value = (key[j] - origin[j]) * scale
        clipped = max(min(value, edge), -edge)
        fine = <int32_t>(clipped + bias)
        codes[j] = (fine >> FINE_BITS) - CODE_LIMIT - 1
        fine = (fine & (step - 1)) - step // 2
        lost, n_clipped = lost + fine * fine, n_clipped + (clipped != value)
    # Each coordinate's loss is itself known to within a fine step, and a little for float32.
    sight.error = (sqrtf(lost) + 2 * sqrtf(width)) / step
    sight.excess = excess_of(grid, key, width) if n_clipped else 0
    memset(sight.offsets, 0, sizeof(sight.offsets))
    for stage in range(frame.n_stages):
        for j in range(start, axes_through(frame, stage)):
            square, total = square + codes[j] * codes[j], total + codes[j]
        start = axes_through(frame, stage)
        sight.halves[stage] = square // 2
        sight.offsets[stage] = square // 2 - <int32_t>CODE_LIMIT * total


cdef inline void view_on_grid(
    const Frame* frame, const Grid* grid, const float* key, Sight* sight, bint is_coded
) noexcept nogil:
    if is_coded:
        encode(frame, grid, key, sight)
        return
    cdef float* values = <float*>sight.words
    cdef float square = 0
    cdef Py_ssize_t j
    for j in range(frame.width):
        values[j] = key[j] - grid.origin[j]
        square += values[j] * values[j]
    sight.halves[0] = word_of_float(square * (<float>0.5 - rounding_of(frame.width)))
    sight.offsets[0], sight.error, sight.excess = sight.halves[0], 0, 0


cdef inline int32_t facing_word(int32_t word, bint is_coded) noexcept nogil:
    """Return a word as a panel holds it: negated and, if coded, raised to unsigned bytes."""
    return facing_codes(word) if is_coded else word_of_float(-float_of_word(word))


cdef inline int32_t far_word(bint is_coded) noexcept nogil:
    """Return a half square that no limit reaches. Two of them still add up."""
    return FAR + FAR // 2 if is_coded else word_of_float(INFINITY)


cdef inline int32_t less_limit(int32_t offset, float square, bint is_coded) noexcept nogil:
    """Return an offset with which keys score below 0 if they lie within √square."""
    if is_coded:
        return offset - <int32_t>min(square / 2, <float>FAR) - 1
    return word_of_float(float_of_word(offset) - square / 2)


cdef inline vint add_words(vint a, vint b, bint is_coded) noexcept nogil:
    return a + b if is_coded else bits_of(floats_of(a) + floats_of(b))


cdef inline vfloat values_of(vint words, bint is_coded) noexcept nogil:
    return ints_to_floats(words) if is_coded else floats_of(words)


cdef inline void add_products(
    vint* sums, const int32_t** rows, Py_ssize_t n_rows, const int32_t* words, Py_ssize_t depth,
    bint is_coded,
) noexcept nogil:
    """As add_dots, for the first words of some rows and of a panel."""
    cdef vint keys[PANEL_VECTORS]
    cdef vint x
    cdef Py_ssize_t i, j, v, at
    for j in range(depth):
        for v in range(PANEL_VECTORS):
            keys[v] = load_ints(words + j * PANEL + v * FLOAT_LANES)
        for i in range(n_rows):
            x = spread_int(rows[i][j])
            for v in range(PANEL_VECTORS):
                at = i * PANEL_VECTORS + v
                if is_coded:
                    sums[at] = add_byte_products(sums[at], keys[v], x)
                else:
                    sums[at] = bits_of(
                        fma_floats(floats_of(x), floats_of(keys[v]), floats_of(sums[at]))
                    )


cdef Grid fit_grid(const Frame* frame, Members members, float* origin) noexcept nogil
cdef void write_panels(
    const Frame* frame, Grid* grid, Members members, int32_t* panels, int32_t* scratch
) noexcept nogil
