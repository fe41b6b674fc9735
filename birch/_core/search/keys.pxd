# Keys: float32 copies of candidates, made for one search in a frame centred on one of its rows.
# They only shortlist, so they need not be stored and no frame has to suit the whole tree.
from libc.float cimport FLT_MAX, FLT_MIN
from libc.math cimport INFINITY, fabs, ilogb, ldexp
from libc.string cimport memset

from birch._core.base.vector cimport (
    FLOAT_LANES, fma_floats, load_floats, narrow_doubles, real, spread_float, store_floats,
    sum_floats, vfloat,
)
from birch._core.geometry.measures cimport Cost


cdef enum:
    KEYS_AT_ONCE = 4  # with two vectors of rows, their sums fill half of AVX2's registers

cdef struct Candidates:
    const double* means
    Py_ssize_t stride  # doubles from one mean to the next
    Py_ssize_t count
    const Cost* costs  # one per candidate, or NULL to score the plain separation
    bint is_manhattan

cdef struct Keys:
    float* values  # one row per candidate; times −2 unless Manhattan
    float* norms
    float* gains
    float* offsets
    Py_ssize_t count  # padded to a multiple of KEYS_AT_ONCE
    int n_indices  # a power of two that can number those multiples, and the keys within one
    Py_ssize_t stride  # of values; what lies beyond d is 0
    double scale


cdef inline float largest_norm() noexcept nogil:
    """Up to this squared length, of a key or a row, no score overflows."""
    return 1e30


cdef inline float smallest_norm() noexcept nogil:
    """If no key is longer than this, the differences between scores come near to underflow."""
    return 1e-12


cdef inline float never_nearest() noexcept nogil:
    """A score above that of any key within largest_norm, and still finite."""
    return 1e36


cdef inline vfloat frame_vector(
    float* out, const real* x, const real* origin, double scale, vfloat squares
) noexcept nogil:
    cdef vfloat value
    if real is float:
        value = (load_floats(x) - load_floats(origin)) * spread_float(<float>scale)
    else:
        value = narrow_doubles(x, origin, scale)
    store_floats(out, value)
    return fma_floats(value, value, squares)


cdef inline float frame_row(
    float* out, const real* x, const real* origin, double scale, Py_ssize_t d, Py_ssize_t stride
) noexcept nogil:
    """Write (x − origin) · scale, and return its squared length."""
    cdef vfloat even = spread_float(0), odd = even
    cdef float norm = 0, value
    cdef Py_ssize_t j = 0
    if stride > d:
        store_floats(out + stride - <int>FLOAT_LANES, even)
    if d >= FLOAT_LANES:
        while j + 2 * FLOAT_LANES <= d:
            even = frame_vector(out + j, x + j, origin + j, scale, even)
            j += FLOAT_LANES
            odd = frame_vector(out + j, x + j, origin + j, scale, odd)
            j += FLOAT_LANES
        if j + FLOAT_LANES <= d:
            even = frame_vector(out + j, x + j, origin + j, scale, even)
            j += FLOAT_LANES
        norm = sum_floats(even + odd)
    while j < d:
        value = out[j] = <float>((x[j] - origin[j]) * <real>scale)
        norm, j = norm + value * value, j + 1
    return norm


cdef inline float convert_means(
    Keys* keys, const Candidates* candidates, const double* origin, Py_ssize_t d, Py_ssize_t stride
) noexcept nogil:
    """Fill in values and norms at the current scale, and return the largest norm."""
    cdef double scale = keys.scale if candidates.is_manhattan else -2 * keys.scale
    cdef const double* mean = candidates.means
    cdef float norm, largest = 0
    cdef Py_ssize_t index
    for index in range(candidates.count):
        norm = frame_row(keys.values + index * stride, mean, origin, scale, d, stride)
        keys.norms[index] = 0 if candidates.is_manhattan else norm / 4
        largest, mean = max(largest, norm), mean + candidates.stride
    return largest


cdef inline double fitting_scale(
    const Candidates* candidates, const double* origin, Py_ssize_t d
) noexcept nogil:
    """Return a power of two that brings the keys into float32's range, or 0 if none does."""
    cdef double extent = 0
    cdef Py_ssize_t index, j
    for index in range(candidates.count):
        for j in range(d):
            extent = max(extent, fabs(candidates.means[index * candidates.stride + j] - origin[j]))
    # Values of up to 2³¹ keep a million features within largest_norm. Beyond these extents the
    # square of the scale would leave float64.
    return ldexp(1, 30 - ilogb(extent)) if 1e-140 < extent < 1e140 else 0


cdef inline bint convert_costs(Keys* keys, const Candidates* candidates) noexcept nogil:
    """Scale the gains to at most 1, so that they never magnify an error."""
    cdef double least = INFINITY, most = 0, offset
    cdef Py_ssize_t index
    for index in range(candidates.count):
        least = min(least, candidates.costs[index].gain)
        most = max(most, candidates.costs[index].gain)
    if not (least > 1e-20 * most and most > 1e-300):  # a gain would underflow, or 1 / most overflow
        return False
    cdef double per_most = 1 / most
    for index in range(candidates.count):
        offset = candidates.costs[index].offset * per_most * keys.scale * keys.scale
        keys.gains[index] = <float>(candidates.costs[index].gain * per_most)
        keys.offsets[index] = <float>min(offset, <double>never_nearest())
    return True


cdef inline bint make_keys(
    Keys* keys, const Candidates* candidates, const real* origin, Py_ssize_t d, Py_ssize_t stride,
    float* memory, double* spare,
) noexcept nogil:
    """Return whether float32 can stand in for these candidates. `spare` holds d numbers."""
    cdef Py_ssize_t index
    keys.count = (candidates.count + KEYS_AT_ONCE - 1) // KEYS_AT_ONCE * KEYS_AT_ONCE
    keys.n_indices = KEYS_AT_ONCE
    while keys.n_indices * KEYS_AT_ONCE < keys.count:
        keys.n_indices *= 2
    keys.stride, keys.scale, keys.values = stride, 1, memory
    keys.norms = keys.values + keys.count * stride
    keys.gains = keys.norms + keys.count
    keys.offsets = keys.gains + keys.count
    for index in range(d):
        spare[index] = origin[index]
    if not smallest_norm() < convert_means(keys, candidates, spare, d, stride) < largest_norm():
        keys.scale = fitting_scale(candidates, spare, d)
        if keys.scale == 0 or (real is float and not FLT_MIN < keys.scale < FLT_MAX):
            return False
        convert_means(keys, candidates, spare, d, stride)
    for index in range(candidates.count, keys.count):
        memset(keys.values + index * stride, 0, stride * sizeof(float))
        keys.norms[index], keys.gains[index], keys.offsets[index] = never_nearest(), 1, 0
    return candidates.costs == NULL or convert_costs(keys, candidates)
