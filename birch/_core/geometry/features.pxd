# The algebra of cluster features (n, μ, S), inline so that each module gets it at its own
# vector level. A feature is a run of doubles:
#
#     weight | sse | mean (d) | scatter (none, d or d × d)
#
# `sse` is the scalar S, the trace of `scatter`. It is all that routing and absorption need.
from libc.math cimport fabs
from libc.string cimport memcpy, memset

from birch._core.base.vector cimport (
    DOUBLE_LANES, abs_doubles, fma_doubles, load_doubles, load_reals, real, spread_double,
    store_doubles, sum_doubles, vdouble,
)


cdef enum:
    WEIGHT = 0
    SSE = 1
    MEAN = 2

cdef enum Covariance:
    SPHERICAL
    DIAG
    FULL

# How far apart two features are. All but MANHATTAN are kept squared.
cdef enum Measure:
    EUCLIDEAN  # D0
    MANHATTAN  # D1
    INTERCLUSTER  # D2
    INTRACLUSTER  # D3, the diameter of the union
    VARIANCE  # D4
    RADIUS  # of the union
    BALANCED  # D4, plus a share of both S that caps what one entry may hold

cdef struct Shape:
    Py_ssize_t n_features  # d
    Py_ssize_t width  # doubles per feature
    Covariance covariance

# A measure from one feature to others, as gain · gap + offset.
cdef struct Line:
    double gain
    double offset


cdef inline Shape shape_of(Py_ssize_t d, Covariance covariance) noexcept nogil:
    cdef Py_ssize_t scatter = d * d if covariance == FULL else d if covariance == DIAG else 0
    return Shape(d, MEAN + d + scatter, covariance)


cdef inline double squared_gap(const real* x, const double* mean, Py_ssize_t d) noexcept nogil:
    """Return q = |x − μ|²."""
    cdef vdouble sums[4]
    cdef vdouble delta
    cdef double total = 0, step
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


cdef inline double manhattan_gap(const real* x, const double* mean, Py_ssize_t d) noexcept nogil:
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


cdef inline double gap(
    bint is_manhattan, const real* x, const double* mean, Py_ssize_t d
) noexcept nogil:
    return manhattan_gap(x, mean, d) if is_manhattan else squared_gap(x, mean, d)


cdef inline double squared_diameter(double weight, double sse) noexcept nogil:
    """Return 2S/(n − 1). Below n = 2, where that breaks down, the diameter is twice the radius."""
    return 2 * sse / (weight - 1) if weight >= 2 else 4 * sse / weight


cdef inline double squared_extent(Measure absorption, const double* feature) noexcept nogil:
    """Return what T² bounds in a single feature: 0 if the criterion speaks only of pairs."""
    if absorption == RADIUS:
        return feature[SSE] / feature[WEIGHT]
    return squared_diameter(feature[WEIGHT], feature[SSE]) if absorption == INTRACLUSTER else 0


cdef inline Line line_of(
    Measure kind, double weight_a, double sse_a, double weight_b, double sse_b
) noexcept nogil:
    """Return a measure between features A and B, as a function of the gap between their means."""
    if kind == EUCLIDEAN or kind == MANHATTAN:
        return Line(1, 0)
    if kind == INTERCLUSTER:
        return Line(1, sse_a / weight_a + sse_b / weight_b)
    cdef double weight = weight_a + weight_b
    cdef double growth = weight_a * (weight_b / weight)  # of S, per unit of squared gap
    if kind == BALANCED:
        return Line(growth, 0.003 * (sse_a + sse_b))
    if kind == VARIANCE:
        return Line(growth, 0)
    if kind == RADIUS:
        return Line(growth / weight, (sse_a + sse_b) / weight)
    return Line(squared_diameter(weight, growth), squared_diameter(weight, sse_a + sse_b))


cdef inline bint is_over_cap(double weight, double cost, double weight_cap) noexcept nogil:
    """Whether a merge is too heavy. Copies of one row, which cost nothing, always stay together."""
    return (weight > weight_cap) & (cost > 0)


cdef inline double measure_at(
    Measure kind, const double* a, double weight_b, double sse_b, double means_gap
) noexcept nogil:
    cdef Line line = line_of(kind, a[WEIGHT], a[SSE], weight_b, sse_b)
    return line.gain * means_gap + line.offset


cdef inline double measure(
    Measure kind, const double* a, const double* b, Py_ssize_t d
) noexcept nogil:
    return measure_at(kind, a, b[WEIGHT], b[SSE], gap(kind == MANHATTAN, b + MEAN, a + MEAN, d))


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
    cdef double total = feature[WEIGHT] + weight
    cdef double share = weight / total
    cdef double growth = feature[WEIGHT] * share, own_weight = feature[WEIGHT]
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
    cdef double q = squared_gap(other + MEAN, feature + MEAN, d)
    add_row(feature, other + MEAN, other[WEIGHT], q, d, shape.covariance)
    feature[SSE] += other[SSE]
    for j in range(MEAN + d, shape.width):
        feature[j] += other[j]
