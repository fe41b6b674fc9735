"""Exact float64 work on sets of features: their gaps, their closest and their total."""

from libc.math cimport INFINITY
from libc.string cimport memset

from birch._core.features cimport (
    EUCLIDEAN, MANHATTAN, MEAN, SPHERICAL, SSE, WEIGHT, add_scatter, add_spread, measure,
    measure_at, squared_gap,
)
from birch._core.vector cimport (
    DOUBLE_LANES, fma_doubles, least_double, load_doubles, min_doubles, spread_double,
    store_doubles, vdouble,
)


cdef enum:
    # squared_gaps keeps ROWS × VECTORS sums in registers, and PANEL × DEPTH values in L1.
    ROWS = 4
    VECTORS = 2
    PANEL = VECTORS * DOUBLE_LANES
    DEPTH = 128


cdef inline void panel_gaps(
    const double** x, const double* panel, Py_ssize_t depth, vdouble* sums
) noexcept nogil:
    cdef vdouble delta
    cdef Py_ssize_t i, j, v
    for v in range(ROWS * VECTORS):
        sums[v] = spread_double(0)
    for j in range(depth):
        for i in range(ROWS):
            for v in range(VECTORS):
                delta = spread_double(x[i][j]) - load_doubles(panel + j * PANEL + v * DOUBLE_LANES)
                sums[i * VECTORS + v] = fma_doubles(delta, delta, sums[i * VECTORS + v])


cdef inline void put_sums(
    double* out, const vdouble* sums, Py_ssize_t count, bint is_first
) noexcept nogil:
    cdef double lanes[PANEL]
    cdef Py_ssize_t v
    if count == PANEL:
        for v in range(VECTORS):
            store_doubles(out, sums[v] if is_first else load_doubles(out) + sums[v])
            out += DOUBLE_LANES
    else:
        for v in range(VECTORS):
            store_doubles(&lanes[v * DOUBLE_LANES], sums[v])
        for v in range(count):
            out[v] = lanes[v] if is_first else out[v] + lanes[v]


cdef inline void fill_panel(
    Points a, const double* panel, Py_ssize_t depth, double* out, Py_ssize_t out_stride,
    Py_ssize_t n_columns, bint is_first,
) noexcept nogil:
    cdef const double* x[ROWS]
    cdef vdouble sums[ROWS * VECTORS]
    cdef Py_ssize_t row = 0, i
    while row < a.count:
        for i in range(ROWS):
            x[i] = a.first + min(row + i, a.count - 1) * a.stride
        panel_gaps(x, panel, depth, sums)
        for i in range(ROWS):
            if row + i < a.count:
                put_sums(out + (row + i) * out_stride, &sums[i * VECTORS], n_columns, is_first)
        row += ROWS


cdef void fill_gaps(
    Points a, Points b, Py_ssize_t d, double* out, Py_ssize_t out_stride, bint is_lower
) noexcept nogil:
    """Differences, not a matrix product: nothing cancels, and a pair rounds alike anywhere."""
    cdef double panel[PANEL * DEPTH]
    cdef const double* point
    cdef Py_ssize_t column = 0, start, top, depth, n_columns, i, j
    while column < b.count:
        n_columns, top, start = min(PANEL, b.count - column), column if is_lower else 0, 0
        while start < d:
            depth = min(DEPTH, d - start)
            for i in range(PANEL):
                point = b.first + (column + min(i, n_columns - 1)) * b.stride + start
                for j in range(depth):
                    panel[j * PANEL + i] = point[j]
            fill_panel(
                Points(a.first + top * a.stride + start, a.stride, a.count - top), panel, depth,
                out + top * out_stride + column, out_stride, n_columns, start == 0,
            )
            start += depth
        column += n_columns


cdef void squared_gaps(
    Points a, Points b, Py_ssize_t d, double* out, Py_ssize_t out_stride
) noexcept nogil:
    """Set out[i, j] to |aᵢ − bⱼ|²."""
    fill_gaps(a, b, d, out, out_stride, False)


cdef void measure_pairs(
    Measure kind, const double* features, Py_ssize_t count, const Shape* shape, double* table
) noexcept nogil:
    """Fill a symmetric count × count table of a measure, with zeros on the diagonal."""
    cdef Points means = Points(features + MEAN, shape.width, count)
    cdef const double* a
    cdef const double* b
    cdef double* row
    cdef Py_ssize_t i, j
    if kind != MANHATTAN:
        fill_gaps(means, means, shape.n_features, table, count, True)
    for i in range(count):
        a, row = features + i * shape.width, table + i * count
        row[i] = 0
        for j in range(i):
            b = features + j * shape.width
            if kind == MANHATTAN:
                row[j] = measure(MANHATTAN, b, a, shape.n_features)
            elif kind != EUCLIDEAN:
                row[j] = measure_at(kind, b, a[WEIGHT], a[SSE], row[j])
            table[j * count + i] = row[j]


cdef inline Py_ssize_t index_of_extreme(
    const double* values, Py_ssize_t count, double sign
) noexcept nogil:
    # Find the first stretch that holds the extreme without branching, then look inside it.
    cdef vdouble lanes
    cdef double value, best = INFINITY
    cdef Py_ssize_t start = 0, i, index = 0
    while start + 8 * DOUBLE_LANES <= count:
        lanes = spread_double(INFINITY)
        for i in range(8):
            lanes = min_doubles(
                load_doubles(values + start + i * DOUBLE_LANES) * spread_double(sign), lanes
            )
        value = least_double(lanes)
        index = start if value < best else index
        best = min(value, best)
        start += 8 * DOUBLE_LANES
    for i in range(start, count):
        value = values[i] * sign
        index = i if value < best else index
        best = min(value, best)
    while index < count - 1 and values[index] * sign != best:
        index += 1
    return index


cdef Py_ssize_t index_of_least(const double* values, Py_ssize_t count) noexcept nogil:
    return index_of_extreme(values, count, 1)


cdef Py_ssize_t index_of_most(const double* values, Py_ssize_t count) noexcept nogil:
    return index_of_extreme(values, count, -1)


cdef Py_ssize_t closest_feature(
    Measure kind, const double* features, Py_ssize_t count, const double* other,
    const Shape* shape,
) noexcept nogil:
    cdef double value, best = INFINITY
    cdef Py_ssize_t i, closest = 0
    for i in range(count):
        value = measure(kind, features + i * shape.width, other, shape.n_features)
        closest = i if value < best else closest
        best = min(value, best)
    return closest


cdef inline void sum_up(
    double* total, const double* features, Py_ssize_t count, const Shape* shape, Py_ssize_t d
) noexcept nogil:
    cdef const double* origin = features
    cdef const double* feature
    cdef double* mean = total + MEAN
    cdef double weight = 0, share
    cdef Py_ssize_t i, j
    for i in range(count):
        feature = features + i * shape.width
        weight += feature[WEIGHT]
        origin = feature if feature[WEIGHT] > origin[WEIGHT] else origin
    memset(total, 0, shape.width * sizeof(double))
    total[WEIGHT] = weight
    # Averaging offsets from the heaviest mean keeps the digits of data far from zero.
    for i in range(count):
        feature = features + i * shape.width
        share = feature[WEIGHT] / weight
        for j in range(d):
            mean[j] += share * (feature[MEAN + j] - origin[MEAN + j])
    for j in range(d):
        mean[j] += origin[MEAN + j]
    for i in range(count):
        feature = features + i * shape.width
        total[SSE] += feature[WEIGHT] * squared_gap(feature + MEAN, mean, d)
        add_spread(total, feature, shape)
        if shape.covariance != SPHERICAL:
            add_scatter(total, feature + MEAN, feature[WEIGHT], d, shape.covariance)


cdef void total_of(
    double* total, const double* features, Py_ssize_t count, const Shape* shape
) noexcept nogil:
    """Write the feature of the union of one or more features."""
    if shape.n_features == 2:
        sum_up(total, features, count, shape, 2)
    else:
        sum_up(total, features, count, shape, shape.n_features)
