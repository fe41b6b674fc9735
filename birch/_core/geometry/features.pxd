# The algebra of cluster features (n, μ, S), inline so that each module gets it at its own
# vector level. A feature is a run of doubles:
#
#     weight | sse | mean (d) | scatter (none, d or d × d)
#
# `sse` is the scalar S, the trace of `scatter`. It is all that routing and absorption need.
from libc.math cimport fabs
from libc.string cimport memcpy, memset

from birch._core.base.rows cimport Rows, row_at
from birch._core.base.vector cimport (
    DOUBLE_LANES, abs_doubles, fma_doubles, load_doubles, load_reals, real, spread_double,
    store_doubles, sum_doubles, vdouble,
)
from birch._core.geometry.kinds cimport DIAG, FULL, SPHERICAL, Covariance
from birch.capi cimport BIRCH_MEAN, BIRCH_SSE, BIRCH_WEIGHT


cdef enum:
    WEIGHT = BIRCH_WEIGHT
    SSE = BIRCH_SSE
    MEAN = BIRCH_MEAN

cdef struct Shape:
    Py_ssize_t n_features  # d
    Py_ssize_t width  # doubles per feature
    Covariance covariance


cdef inline Shape shape_of(Py_ssize_t d, Covariance covariance) noexcept nogil:
    cdef Py_ssize_t scatter = d * d if covariance == FULL else d if covariance == DIAG else 0
    return Shape(d, MEAN + d + scatter, covariance)


cdef inline double squared_distance(
    const real* x, const double* mean, Py_ssize_t d
) noexcept nogil:
    """Return q = |x − μ|²."""
    cdef vdouble sums[4]
    cdef vdouble delta
    cdef double total = -0.0, step  # unlike 0, the compiler need not add that
    cdef Py_ssize_t j = 0, part
    if d >= DOUBLE_LANES:
        for part in range(4):
            sums[part] = spread_double(0)
        while j + 4 * DOUBLE_LANES <= d:
            for part in range(4):
                delta = load_reals(x + j) - load_doubles(mean + j)
                sums[part] = fma_doubles(delta, delta, sums[part])
                j += DOUBLE_LANES
        while j + DOUBLE_LANES <= d:
            delta = load_reals(x + j) - load_doubles(mean + j)
            sums[0] = fma_doubles(delta, delta, sums[0])
            j += DOUBLE_LANES
        total = sum_doubles((sums[0] + sums[1]) + (sums[2] + sums[3]))
    while j < d:
        step = x[j] - mean[j]
        total += step * step
        j += 1
    return total


cdef inline double square_to_row(
    const double* point, const Rows* rows, Py_ssize_t row
) noexcept nogil:
    if rows.is_single:
        return squared_distance(<const float*>row_at(rows, row), point, rows.n_features)
    return squared_distance(<const double*>row_at(rows, row), point, rows.n_features)


cdef inline double manhattan_distance(
    const real* x, const double* mean, Py_ssize_t d
) noexcept nogil:
    cdef vdouble sums = spread_double(0)
    cdef Py_ssize_t j = 0
    while j + DOUBLE_LANES <= d:
        sums = sums + abs_doubles(load_reals(x + j) - load_doubles(mean + j))
        j += DOUBLE_LANES
    cdef double total = sum_doubles(sums)
    while j < d:
        total += fabs(x[j] - mean[j])
        j += 1
    return total


cdef inline double separation(
    bint is_manhattan, const real* x, const double* mean, Py_ssize_t d
) noexcept nogil:
    """Return the one number through which a measure depends on two means."""
    return manhattan_distance(x, mean, d) if is_manhattan else squared_distance(x, mean, d)


cdef inline double squared_diameter(double weight, double sse) noexcept nogil:
    """Return 2S/(n − 1). Below n = 2, where that breaks down, the diameter is twice the radius."""
    return 2 * sse / (weight - 1) if weight >= 2 else 4 * sse / weight


cdef inline void add_scatter(
    double* feature, const real* x, double growth, Py_ssize_t d, Covariance covariance
) noexcept nogil:
    """Add growth · (x − μ)(x − μ)ᵀ, or its diagonal, to the scatter."""
    cdef const double* mean = feature + MEAN
    cdef double* scatter = feature + MEAN + d
    cdef vdouble delta, across
    cdef Py_ssize_t i, j
    for i in range(d if covariance == FULL else 1):
        across = spread_double(x[i] - mean[i])
        j = 0
        # The two deltas are multiplied first, which keeps the matrix exactly symmetric.
        while j + DOUBLE_LANES <= d:
            delta = load_reals(x + j) - load_doubles(mean + j)
            delta = delta * (across if covariance == FULL else delta)
            store_doubles(scatter + j, load_doubles(scatter + j) + delta * spread_double(growth))
            j += DOUBLE_LANES
        while j < d:
            if covariance == FULL:
                scatter[j] += (x[j] - mean[j]) * (x[i] - mean[i]) * growth
            else:
                scatter[j] += (x[j] - mean[j]) * (x[j] - mean[j]) * growth
            j += 1
        scatter += d


cdef inline void add_row(
    double* feature, const real* x, double weight, double q, Py_ssize_t d, Covariance covariance
) noexcept nogil:
    """Welford's update of a feature by a row that lies q = |x − μ|² from it."""
    cdef double* mean = feature + MEAN
    cdef double own_weight = feature[WEIGHT], total = own_weight + weight
    cdef double share = weight / total
    cdef double growth = own_weight * share
    cdef vdouble old
    cdef Py_ssize_t j = 0
    feature[WEIGHT] = total
    feature[SSE] += growth * q
    if covariance != SPHERICAL:
        add_scatter(feature, x, growth, d, covariance)
    if weight > own_weight:  # step from the heavier side, whose digits the union must keep
        share = own_weight / total
        for j in range(d):
            mean[j] = x[j] + share * (mean[j] - x[j])
        return
    while j + DOUBLE_LANES <= d:
        old = load_doubles(mean + j)
        store_doubles(mean + j, old + spread_double(share) * (load_reals(x + j) - old))
        j += DOUBLE_LANES
    while j < d:
        mean[j] += share * (x[j] - mean[j])
        j += 1


cdef inline void set_to_row(
    double* feature, const real* x, double weight, const Shape* shape
) noexcept nogil:
    cdef Py_ssize_t j, d = shape.n_features
    feature[WEIGHT] = weight
    feature[SSE] = 0
    for j in range(d):
        feature[MEAN + j] = x[j]
    if shape.covariance != SPHERICAL:
        memset(feature + MEAN + d, 0, (shape.width - MEAN - d) * sizeof(double))


cdef inline void copy_features(
    double* to, const double* source, Py_ssize_t count, const Shape* shape
) noexcept nogil:
    memcpy(to, source, count * shape.width * sizeof(double))


cdef inline void add_feature(
    double* feature, const double* other, const Shape* shape
) noexcept nogil:
    """Merge another feature in. Either may be empty, with a weight of 0."""
    cdef Py_ssize_t d = shape.n_features, j
    if feature[WEIGHT] == 0:
        copy_features(feature, other, 1, shape)
        return
    cdef double q = squared_distance(other + MEAN, feature + MEAN, d)
    add_row(feature, other + MEAN, other[WEIGHT], q, d, shape.covariance)
    feature[SSE] += other[SSE]
    for j in range(MEAN + d, shape.width):
        feature[j] += other[j]
