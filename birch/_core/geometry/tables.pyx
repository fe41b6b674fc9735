"""Exact float64 work on sets of features: their distances and their total."""

from libc.string cimport memset

from birch._core.base.vector cimport (
    DOUBLE_LANES, fma_doubles, load_doubles, spread_double, store_doubles, vdouble,
)
from birch._core.geometry.features cimport (
    MEAN, SSE, WEIGHT, add_feature, add_scatter, separation, squared_distance,
)
from birch._core.geometry.kinds cimport BALANCED, D0, D4, SPHERICAL, Absorption
from birch._core.geometry.measures cimport is_manhattan, measure_at


cdef enum:
    # fill_squares keeps ROWS × VECTORS sums in registers, and PANEL × DEPTH values in L1.
    ROWS = 4
    VECTORS = 2
    PANEL = VECTORS * DOUBLE_LANES
    DEPTH = 128


cdef inline void panel_squares(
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
        panel_squares(x, panel, depth, sums)
        for i in range(ROWS):
            if row + i < a.count:
                put_sums(out + (row + i) * out_stride, &sums[i * VECTORS], n_columns, is_first)
        row += ROWS


cdef void fill_squares(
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


cdef void squares_between(
    Points a, Points b, Py_ssize_t d, double* out, Py_ssize_t out_stride
) noexcept nogil:
    """Set out[i, j] to |aᵢ − bⱼ|²."""
    fill_squares(a, b, d, out, out_stride, False)


cdef void squares_among(Points points, Py_ssize_t d, double* table) noexcept nogil:
    """Fill a square table with the squared distances among the points."""
    cdef Py_ssize_t i, j, count = points.count
    fill_squares(points, points, d, table, count, True)
    for i in range(count):
        for j in range(i):
            table[j * count + i] = table[i * count + j]


cdef inline void to_measures(
    Measure kind, const double* other, const double* features, Py_ssize_t count, Py_ssize_t width,
    double* out,
) noexcept nogil:
    cdef double weight = other[WEIGHT], sse = other[SSE]
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = measure_at(kind, features + i * width, weight, sse, out[i])


cdef void measure_from(
    Measure kind, const double* other, const double* features, Py_ssize_t count, const Shape* shape,
    double* out,
) noexcept nogil:
    """Write a measure from one feature to each of a run of features."""
    cdef Py_ssize_t i, d = shape.n_features, width = shape.width
    if d == 2 and not is_manhattan(kind):
        for i in range(count):
            out[i] = squared_distance(other + MEAN, features + i * width + MEAN, 2)
    elif d == 3 and not is_manhattan(kind):
        for i in range(count):
            out[i] = squared_distance(other + MEAN, features + i * width + MEAN, 3)
    else:
        for i in range(count):
            out[i] = separation(is_manhattan(kind), other + MEAN, features + i * width + MEAN, d)
    if Measure is Absorption:
        if kind == BALANCED:
            to_measures(BALANCED, other, features, count, width, out)
        else:
            to_measures(kind, other, features, count, width, out)
    elif kind == D4:
        to_measures(D4, other, features, count, width, out)
    elif kind != D0:
        to_measures(kind, other, features, count, width, out)


cdef void merge_features(double* feature, const double* other, const Shape* shape) noexcept nogil:
    """add_feature at the CPU's vector level, for the modules that are compiled only once."""
    add_feature(feature, other, shape)


cdef inline void sum_up(
    double* total, double* mean, const double* features, Py_ssize_t count, Py_ssize_t width,
    Py_ssize_t d,
) noexcept nogil:
    """Write the weight, the scalar S and the mean, which is built up in `mean`."""
    cdef const double* origin = features + MEAN
    cdef const double* feature
    cdef double weight = 0, heaviest = 0, sse = 0, share
    cdef Py_ssize_t i, j
    for i in range(count):
        feature = features + i * width
        weight += feature[WEIGHT]
        origin = feature + MEAN if feature[WEIGHT] > heaviest else origin
        heaviest = max(feature[WEIGHT], heaviest)
    # Averaging offsets from the heaviest mean keeps the digits of data far from zero.
    for j in range(d):
        mean[j] = 0
    for i in range(count):
        feature = features + i * width
        share = feature[WEIGHT] / weight
        for j in range(d):
            mean[j] += share * (feature[MEAN + j] - origin[j])
    for j in range(d):
        mean[j] += origin[j]
    for i in range(count):
        feature = features + i * width
        sse += feature[SSE] + feature[WEIGHT] * squared_distance(feature + MEAN, mean, d)
    total[WEIGHT], total[SSE] = weight, sse
    for j in range(d):
        total[MEAN + j] = mean[j]


cdef void total_of(
    double* total, const double* features, Py_ssize_t count, const Shape* shape
) noexcept nogil:
    """Write the feature of the union of one or more features."""
    cdef double in_registers[3]
    cdef Py_ssize_t d = shape.n_features, width = shape.width, _, j
    if d == 2:
        sum_up(total, in_registers, features, count, width, 2)
    elif d == 3:
        sum_up(total, in_registers, features, count, width, 3)
    else:
        sum_up(total, total + MEAN, features, count, width, d)
    if shape.covariance == SPHERICAL:
        return
    memset(total + MEAN + d, 0, (width - MEAN - d) * sizeof(double))
    for _ in range(count):
        add_scatter(total, features + MEAN, features[WEIGHT], d, shape.covariance)
        for j in range(MEAN + d, width):
            total[j] += features[j]
        features += width
