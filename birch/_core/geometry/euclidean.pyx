"""The Euclidean geometry, whose entries are cluster features: its answers to boundary.pxd."""

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t

from birch._core.base.ranks cimport index_of_least
from birch._core.base.rows cimport Rows, row_at, rows_of_doubles, weight_at
from birch._core.base.vector cimport prefetch_span, real
from birch._core.geometry.boundary cimport Batch, Bounds, Entries, Entry, Partners, Span, nth_entry
from birch._core.geometry.features cimport (
    MEAN, SSE, WEIGHT, Shape, add_feature, add_row, manhattan_distance, separation, set_to_row,
    shape_of, square_to_row, squared_distance,
)
from birch._core.geometry.kinds cimport (
    BALANCED, BY_CHORD, BY_D0, D0, D1, D4, EUCLIDEAN, SPHERICAL, Absorption, Distance,
)
from birch._core.geometry.limits cimport are_sound_features, is_sound_row, safe_square
from birch._core.geometry.measures cimport cost_of, is_over_cap, measure_at, squared_extent
from birch._core.geometry.partners cimport Pairing, pair_features
from birch._core.geometry.tables cimport Points, measure_from, total_of


cdef enum:
    NARROW = 3  # features, up to which a distance costs less than a branch
    BYTES_AHEAD = 2048  # of rows that a search by codes has not brought into the cache
    WIDE = 8  # features, from which a row is often routed past its nearest entry

cdef double RANGE_MARGIN = 1 + 1e-9  # an index rounds otherwise than the criterion does
cdef double NEGLIGIBLE_GAIN = 1e-9  # of a total's weight; its mean moves by little but rounding


cdef inline Shape shape_in(const Geometry* geometry) noexcept nogil:
    return shape_of(geometry.n_features, geometry.covariance)


cdef inline double* feature_in(
    const Geometry* geometry, Entries entries, Py_ssize_t slot
) noexcept nogil:
    return <double*>nth_entry(geometry, entries, slot)


cdef inline bint admits(
    Bounds bounds, Absorption absorption, const double* entry, double weight, double sse, double q
) noexcept nogil:
    """The rule of absorption, for a row or a feature whose mean lies q = |x − μ|² from the entry.

    The reach binds only what has no spread: a row, or copies of one.
    """
    cdef double cost = measure_at(absorption, entry, weight, sse, q)
    return (
        (cost <= bounds.squared_threshold) & ((q <= bounds.squared_reach) | (sse > 0))
        & (not is_over_cap(entry[WEIGHT] + weight, cost, bounds.weight_cap))
    )


cdef inline bint absorb_feature(
    Bounds bounds, Absorption absorption, double* entry, const double* feature, Shape shape
) noexcept nogil:
    cdef double q = squared_distance(feature + MEAN, entry + MEAN, shape.n_features)
    if not admits(bounds, absorption, entry, feature[WEIGHT], feature[SSE], q):
        return False
    add_feature(entry, feature, &shape)
    return True


cdef bint absorb(
    const Geometry* geometry, Bounds bounds, Entry* entry, const Entry* other
) noexcept nogil:
    cdef double* own = <double*>entry
    cdef const double* feature = <const double*>other
    if geometry.n_features == 2 and geometry.covariance == SPHERICAL:  # see absorb_by_case
        return absorb_feature(bounds, geometry.absorption, own, feature, shape_of(2, SPHERICAL))
    return absorb_feature(bounds, geometry.absorption, own, feature, shape_in(geometry))


cdef inline double* closer_among(
    double* newer, const double* end, double* chosen, const real* x, double weight, double* q,
    Shape shape, Distance kind,
) noexcept nogil:
    """Set a row's chosen entry against the newer ones; return the closest, and update q."""
    cdef Py_ssize_t d = shape.n_features, offset = 0
    cdef double apart = manhattan_distance(x, chosen + MEAN, d) if kind == D1 else q[0]
    cdef double cost, least = measure_at(kind, chosen, weight, 0, apart)
    while newer < end:  # by a mask, since a branch would be a coin toss
        cost = measure_at(kind, newer, weight, 0, separation(kind == D1, x, newer + MEAN, d))
        offset ^= (offset ^ (newer - chosen)) & -<Py_ssize_t>(cost < least)
        least, newer = min(cost, least), newer + shape.width
    if offset or d <= NARROW:
        q[0] = squared_distance(x, chosen + offset + MEAN, d)
    return chosen + offset


cdef inline int32_t absorb_batch(
    Bounds bounds, Entries* leaf, const Rows* given, const real* x, Batch batch, Shape shape,
    Distance routing, Absorption absorption,
) noexcept nogil:
    """`x` comes in only to select the rows' type."""
    cdef Rows rows = given[0]  # a copy that no store can alias
    cdef double* entries = <double*>leaf.first
    cdef double* newer = entries + leaf.count * shape.width
    cdef double* end = newer
    cdef double* entry
    cdef double q, weight
    cdef int32_t i, n_deferred = 0
    cdef bint is_admitted
    cdef Py_ssize_t lead = BYTES_AHEAD // rows.stride + 1
    for i in range(batch.count):
        if shape.n_features > NARROW and rows.codes != NULL and i + lead < batch.count:
            prefetch_span(row_at(&rows, batch.order[i + lead]), rows.stride)
        x, weight = <const real*>row_at(&rows, batch.order[i]), weight_at(&rows, batch.order[i])
        entry = entries + batch.choices[i] * shape.width
        q = squared_distance(x, entry + MEAN, shape.n_features)
        if not (q <= safe_square() or is_sound_row(given, batch.order[i])):
            batch.deferred[n_deferred], n_deferred = batch.order[i], n_deferred + 1
            continue
        if newer != end:
            entry = closer_among(newer, end, entry, x, weight, &q, shape, routing)
        is_admitted = admits(bounds, absorption, entry, weight, 0, q)
        if not is_admitted and batch.looks_again and i:
            entry = closer_among(entries, newer, entry, x, weight, &q, shape, routing)
            is_admitted = admits(bounds, absorption, entry, weight, 0, q)
        if is_admitted:
            if batch.deferred == NULL:
                batch.choices[i] = (entry - entries) // shape.width
            add_row(entry, x, weight, q, shape.n_features, shape.covariance)
        elif leaf.count < batch.capacity:
            set_to_row(end, x, weight, &shape)
            batch.choices[i] = leaf.count
            end, leaf.count = end + shape.width, leaf.count + 1
        else:
            batch.deferred[n_deferred], n_deferred = batch.order[i], n_deferred + 1
    return n_deferred


cdef int32_t absorb_by_case(
    const Geometry* geometry, Bounds bounds, Entries* leaf, const Rows* rows, const real* x,
    Batch batch,
) noexcept nogil:
    # On narrow rows loops and branches cost more than arithmetic, so the defaults get own code.
    cdef Py_ssize_t d = geometry.n_features
    cdef Distance routing = geometry.leaf_routing
    cdef Absorption absorption = geometry.absorption
    if routing != D4 or absorption != BALANCED or geometry.covariance != SPHERICAL:
        return absorb_batch(bounds, leaf, rows, x, batch, shape_in(geometry), routing, absorption)
    if d == 2:
        return absorb_batch(bounds, leaf, rows, x, batch, shape_of(2, SPHERICAL), D4, BALANCED)
    if d == 3:
        return absorb_batch(bounds, leaf, rows, x, batch, shape_of(3, SPHERICAL), D4, BALANCED)
    return absorb_batch(bounds, leaf, rows, x, batch, shape_of(d, SPHERICAL), D4, BALANCED)


cdef int32_t absorb_rows(
    const Geometry* geometry, Bounds bounds, Entries* leaf, const Rows* rows, Batch batch
) noexcept nogil:
    if rows.is_single:
        return absorb_by_case(geometry, bounds, leaf, rows, <const float*>NULL, batch)
    return absorb_by_case(geometry, bounds, leaf, rows, <const double*>NULL, batch)


cdef void strike_refusals(
    const Geometry* geometry, Bounds bounds, Entries entries, const Rows* rows,
    const int32_t* order, Py_ssize_t n_rows, int32_t* choices,
) noexcept nogil:
    cdef const double* entry
    cdef double q
    cdef Py_ssize_t i
    for i in range(n_rows):
        entry = feature_in(geometry, entries, choices[i])
        q = square_to_row(entry + MEAN, rows, order[i])
        if not admits(bounds, geometry.absorption, entry, weight_at(rows, order[i]), 0, q):
            choices[i] = -1


cdef double squared_range(
    const Geometry* geometry, Bounds bounds, Span of_entries, Span of_rows
) noexcept nogil:
    """Spread only adds to a cost, and its gain is least at the ends of the spans of weights."""
    cdef double gain = INFINITY, a, b
    cdef int corner
    for corner in range(4):
        a = of_entries.most if corner & 1 else of_entries.least
        b = of_rows.most if corner & 2 else of_rows.least
        gain = min(gain, cost_of(geometry.absorption, a, 0, b, 0).gain)
    cdef double square = bounds.squared_threshold / gain if gain > 0 else INFINITY
    # A mean's point on the sphere is at most twice as far from a row as the mean is.
    if geometry.is_on_sphere and geometry.absorption != BY_CHORD:
        square *= 4
    return square * RANGE_MARGIN


cdef void from_row(
    const Geometry* geometry, Entry* entry, const Rows* rows, Py_ssize_t row
) noexcept nogil:
    cdef Shape shape = shape_in(geometry)
    if rows.is_single:
        set_to_row(<double*>entry, <const float*>row_at(rows, row), weight_at(rows, row), &shape)
    else:
        set_to_row(<double*>entry, <const double*>row_at(rows, row), weight_at(rows, row), &shape)


cdef Rows as_rows(const Geometry* geometry, Entries entries, double* weights) noexcept nogil:
    cdef Shape shape = shape_in(geometry)
    cdef Rows means = rows_of_doubles(<double*>entries.first + MEAN, shape.width, shape.n_features)
    cdef int32_t slot
    for slot in range(entries.count):
        weights[slot] = feature_in(geometry, entries, slot)[WEIGHT]
    means.weights = weights
    return means


cdef void total(const Geometry* geometry, Entry* out, Entries entries) noexcept nogil:
    cdef Shape shape = shape_in(geometry)
    cdef int32_t slot
    if not geometry.totals_in_turn:
        total_of(<double*>out, <double*>entries.first, entries.count, &shape)
        return
    (<double*>out)[WEIGHT] = 0
    for slot in range(entries.count):
        add_feature(<double*>out, feature_in(geometry, entries, slot), &shape)


cdef void measure(
    const Geometry* geometry, Distance kind, const Entry* entry, Entries entries, double* out
) noexcept nogil:
    cdef Shape shape = shape_in(geometry)
    measure_from(
        kind, <const double*>entry, <const double*>entries.first, entries.count, &shape, out
    )


cdef inline Pairing pairing_of(
    const Geometry* geometry, Entries entries, double sign, double weight_cap, void* scratch
) noexcept nogil:
    cdef Points features = Points(<double*>entries.first, shape_in(geometry).width, entries.count)
    return Pairing(features, geometry.n_features, sign, weight_cap, <double*>scratch)


cdef void find_partners(
    const Geometry* geometry, Entries entries, bint are_farthest, Partners partners, void* scratch
) noexcept nogil:
    cdef double sign = -1 if are_farthest else 1
    pair_features(
        partners, pairing_of(geometry, entries, sign, INFINITY, scratch), geometry.routing
    )


cdef void find_mergers(
    const Geometry* geometry, Entries entries, double weight_cap, Partners partners, void* scratch
) noexcept nogil:
    cdef Pairing pairing = pairing_of(geometry, entries, 1, weight_cap, scratch)
    pair_features(partners, pairing, geometry.absorption)


cdef Bounds price_merge(
    const Geometry* geometry, Entries entries, int32_t slot, double weight_cap, void* scratch
) noexcept nogil:
    """The reach is the mean squared distance from the heavier of the two to the other's rows."""
    cdef Shape shape = shape_in(geometry)
    cdef const double* features = <const double*>entries.first
    cdef const double* entry = features + slot * shape.width
    cdef const double* partner = entry
    cdef double* costs = <double*>scratch
    cdef Py_ssize_t other = slot
    measure_from(geometry.absorption, entry, features, entries.count, &shape, costs)
    while costs[other] < INFINITY and (
        other == slot or is_over_cap(entry[WEIGHT] + partner[WEIGHT], costs[other], weight_cap)
    ):
        costs[other] = INFINITY
        other = index_of_least(costs, entries.count)
        partner = features + other * shape.width
    cdef const double* lighter = entry if entry[WEIGHT] < partner[WEIGHT] else partner
    cdef double q
    measure_from(D0, entry, partner, 1, &shape, &q)
    return Bounds(costs[other], q + lighter[SSE] / lighter[WEIGHT], weight_cap)


cdef void scale(const Geometry* geometry, Entries entries, double factor) noexcept nogil:
    cdef Shape shape = shape_in(geometry)
    cdef double* feature
    cdef Py_ssize_t slot, j
    for slot in range(entries.count):
        feature = feature_in(geometry, entries, slot)
        feature[WEIGHT], feature[SSE] = factor * feature[WEIGHT], factor * feature[SSE]
        for j in range(MEAN + shape.n_features, shape.width):
            feature[j] *= factor


cdef double weigh(const Geometry* geometry, Entries entries) noexcept nogil:
    cdef double weight = 0
    cdef int32_t slot
    for slot in range(entries.count):
        weight += feature_in(geometry, entries, slot)[WEIGHT]
    return weight


cdef double extent(const Geometry* geometry, Entries entries) noexcept nogil:
    cdef double widest = 0
    cdef int32_t i
    for i in range(entries.count):
        widest = max(widest, squared_extent(geometry.absorption, feature_in(geometry, entries, i)))
    return widest


cdef double drift_as_sample(
    const Geometry* geometry, const Entry* earlier, const Entry* later
) noexcept nogil:
    cdef const double* before = <const double*>earlier
    cdef const double* after = <const double*>later
    cdef double added = after[WEIGHT] - before[WEIGHT]
    if not added > NEGLIGIBLE_GAIN * after[WEIGHT]:
        return INFINITY
    cdef double shift = squared_distance(after + MEAN, before + MEAN, geometry.n_features)
    # The squared distance of the new rows' mean from the tree's. For a sample it is the variance
    # over the sample's size.
    cdef double offset = shift * (after[WEIGHT] / added) ** 2
    return after[SSE] / after[WEIGHT] / offset if offset > 0 else INFINITY


cdef bint are_sound(const Geometry* geometry, Entries entries) noexcept nogil:
    cdef Shape shape = shape_in(geometry)
    return are_sound_features(<double*>entries.first, entries.count, &shape)


cdef void describe_features(Geometry* geometry) noexcept nogil:
    """Fill in what follows from the choices in kinds.pxd, but for the search and its scratch."""
    geometry.is_on_sphere = geometry.metric != EUCLIDEAN
    if geometry.is_on_sphere and geometry.absorption == BY_D0:
        geometry.absorption = BY_CHORD
    # In many dimensions the heaviest entry of a group is the nearest to almost all its rows,
    # because its mean has the least noise. D4 cancels exactly that advantage.
    cdef bint wants_d4 = geometry.absorption == BALANCED and geometry.routing == D0
    geometry.leaf_routing = D4 if wants_d4 else geometry.routing
    geometry.entry_bytes = shape_in(geometry).width * sizeof(double)
    geometry.row_bytes = geometry.n_features * sizeof(double)
    geometry.centre_offset = MEAN * sizeof(double)
    geometry.is_wide, geometry.most_grouped = geometry.n_features >= WIDE, INT32_MAX

    geometry.set_to_row, geometry.as_rows, geometry.absorb_rows = from_row, as_rows, absorb_rows
    geometry.absorb, geometry.total, geometry.measure = absorb, total, measure
    geometry.find_partners, geometry.find_mergers = find_partners, find_mergers
    geometry.price_merge, geometry.weigh, geometry.extent = price_merge, weigh, extent
    geometry.strike_refusals, geometry.squared_range = strike_refusals, squared_range
    geometry.is_sound_row = is_sound_row
    geometry.drift_as_sample, geometry.are_sound, geometry.scale = drift_as_sample, are_sound, scale
