"""Exact float64 work on sets of features: their distances and their total."""

from libc.string cimport memset

from birch._core.base.vector cimport (
    DOUBLE_LANES, fma_doubles, load_doubles, spread_double, store_doubles, sum_doubles, vdouble,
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
    # Among the few points of a node, wide ones are not worth turning into panels.
    FEWEST_FEATURES_ALONG = 48
    BLOCK = 3  # BLOCK × BLOCK sums and BLOCK + 2 vectors fill AVX2's registers
    MEAN_VECTORS = 4  # of a mean, that are averaged at once
    NARROW = 3  # the same for single values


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


cdef void fill_block(
    Points points, Py_ssize_t top, Py_ssize_t left, Py_ssize_t d, double* table
) noexcept nogil:
    """Fill a block of the points' own table, with sums that run along them."""
    cdef const double* a[BLOCK]
    cdef const double* b[BLOCK]
    cdef vdouble sums[BLOCK * BLOCK]
    cdef vdouble delta
    cdef Py_ssize_t count = points.count, j = 0, row, column
    for row in range(BLOCK):
        a[row] = points.first + min(top + row, count - 1) * points.stride
        b[row] = points.first + min(left + row, count - 1) * points.stride
    for row in range(BLOCK * BLOCK):
        sums[row] = spread_double(0)
    while j + DOUBLE_LANES <= d:
        for row in range(BLOCK):
            for column in range(BLOCK):
                delta = load_doubles(a[row] + j) - load_doubles(b[column] + j)
                sums[row * BLOCK + column] = fma_doubles(delta, delta, sums[row * BLOCK + column])
        j += DOUBLE_LANES
    for row in range(BLOCK):
        for column in range(BLOCK):
            table[min(top + row, count - 1) * count + min(left + column, count - 1)] = (
                sum_doubles(sums[row * BLOCK + column])
                + squared_distance(a[row] + j, b[column] + j, d - j)
            )


cdef void squares_among(Points points, Py_ssize_t d, double* table) noexcept nogil:
    """Fill a square table with the squared distances among the points."""
    cdef Py_ssize_t i, j, count = points.count
    if d < FEWEST_FEATURES_ALONG:
        fill_squares(points, points, d, table, count, True)
    else:
        for i in range((count + BLOCK - 1) // BLOCK):
            for j in range(i + 1):
                fill_block(points, i * BLOCK, j * BLOCK, d, table)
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


cdef inline double share_of(double weight, double total) noexcept nogil:
    """The one division moves out of loops. The lift keeps it finite for the least of weights."""
    cdef double lift = 2.0**100
    return weight * lift * (1 / (total * lift))


cdef inline double average_vectors(
    double* mean, const double* origin, Points features, double weight, Py_ssize_t start,
    Py_ssize_t n_vectors,
) noexcept nogil:
    """As average_values, for a constant number of whole vectors."""
    cdef vdouble offsets[MEAN_VECTORS]
    cdef vdouble squares[MEAN_VECTORS]
    cdef vdouble share, delta, variances = spread_double(0)
    cdef const double* feature = features.first
    cdef Py_ssize_t _, v, j
    for v in range(n_vectors):
        offsets[v] = squares[v] = variances
    for _ in range(features.count):
        share = spread_double(share_of(feature[WEIGHT], weight))
        for v in range(n_vectors):
            j = start + v * DOUBLE_LANES
            delta = load_doubles(feature + MEAN + j) - load_doubles(origin + j)
            offsets[v] = offsets[v] + share * delta
            squares[v] = fma_doubles(share * delta, delta, squares[v])
        feature += features.stride
    for v in range(n_vectors):
        j = start + v * DOUBLE_LANES
        store_doubles(mean + j, load_doubles(origin + j) + offsets[v])
        variances = variances + (squares[v] - offsets[v] * offsets[v])
    return sum_doubles(variances)


cdef inline double average_values(
    double* mean, const double* origin, Points features, double weight, Py_ssize_t start,
    Py_ssize_t n_values,
) noexcept nogil:
    """Write a few values of the mean, and return the means' variance along them."""
    cdef double offsets[NARROW]
    cdef double squares[NARROW]
    cdef double share, delta, variance = 0
    cdef const double* feature = features.first
    cdef Py_ssize_t _, j
    for j in range(n_values):
        offsets[j] = squares[j] = 0
    for _ in range(features.count):
        share = share_of(feature[WEIGHT], weight)
        for j in range(n_values):
            delta = feature[MEAN + start + j] - origin[start + j]
            offsets[j] += share * delta
            squares[j] += share * delta * delta
        feature += features.stride
    for j in range(n_values):
        mean[start + j] = origin[start + j] + offsets[j]
        variance += squares[j] - offsets[j] * offsets[j]
    return variance


cdef inline void sum_up(double* total, Points features, Py_ssize_t d) noexcept nogil:
    """Write the weight, the scalar S and the mean.

    Offsets from the heaviest mean keep the digits of data far from zero. They also let one pass
    give the variance: it is at least that mean's share of their mean square, so little cancels.
    """
    cdef const double* origin = features.first + MEAN
    cdef const double* feature
    cdef double weight = 0, heaviest = 0, sse = 0, variance = 0
    cdef Py_ssize_t i, j = 0
    for i in range(features.count):
        feature = features.first + i * features.stride
        weight, sse = weight + feature[WEIGHT], sse + feature[SSE]
        origin = feature + MEAN if feature[WEIGHT] > heaviest else origin
        heaviest = max(feature[WEIGHT], heaviest)
    while j + MEAN_VECTORS * DOUBLE_LANES <= d:
        variance += average_vectors(total + MEAN, origin, features, weight, j, MEAN_VECTORS)
        j += MEAN_VECTORS * DOUBLE_LANES
    while j + DOUBLE_LANES <= d:
        variance += average_vectors(total + MEAN, origin, features, weight, j, 1)
        j += DOUBLE_LANES
    while j + NARROW <= d:
        variance += average_values(total + MEAN, origin, features, weight, j, NARROW)
        j += NARROW
    if j + 2 == d:
        variance += average_values(total + MEAN, origin, features, weight, j, 2)
    elif j + 1 == d:
        variance += average_values(total + MEAN, origin, features, weight, j, 1)
    total[WEIGHT], total[SSE] = weight, sse + weight * max(variance, 0.0)


cdef void total_of(
    double* total, const double* features, Py_ssize_t count, const Shape* shape
) noexcept nogil:
    """Write the feature of the union of one or more features."""
    cdef Py_ssize_t d = shape.n_features, width = shape.width, _, j
    sum_up(total, Points(features, width, count), d)
    if shape.covariance == SPHERICAL:
        return
    memset(total + MEAN + d, 0, (width - MEAN - d) * sizeof(double))
    for _ in range(count):
        add_scatter(total, features + MEAN, features[WEIGHT], d, shape.covariance)
        for j in range(MEAN + d, width):
            total[j] += features[j]
        features += width
