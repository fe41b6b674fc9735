"""Put together the geometry of a metric: its entries, and the search among those of a node."""

from libc.stdint cimport int32_t
from libc.string cimport memset

from birch._core.base.rows cimport Rows
from birch._core.geometry.boundary cimport Entries, nth_entry
from birch._core.geometry.counts cimport words_for
from birch._core.geometry.euclidean cimport describe_features
from birch._core.geometry.features cimport MEAN, SSE, WEIGHT
from birch._core.geometry.kinds cimport BALANCED, D0, D1, D2, TANIMOTO
from birch._core.geometry.measures cimport Cost, cost_of_distance
from birch._core.geometry.partners cimport table_size
from birch._core.geometry.tanimoto cimport describe_groups
from birch._core.search.codes cimport (
    code_words, encode_rows, find_near, may_code, panel_floats, plan_codes,
)
from birch._core.search.keys cimport Candidates
from birch._core.search.nearest cimport find_nearest, key_floats


cdef double mean_weight(const Rows* rows, const int32_t* order, Py_ssize_t n_rows) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    if rows.weights == NULL:
        return 1
    for i in range(n_rows):
        total += rows.weights[order[i]]
    return total / n_rows


cdef inline void search(
    const Candidates* candidates, const Rows* rows, const int32_t* order, Py_ssize_t n_rows,
    int32_t* choices, float* keys,
) noexcept nogil:
    if rows.codes != NULL:
        find_near(candidates, rows, order, n_rows, choices, keys)
    else:
        find_nearest(candidates, rows, order, n_rows, choices, keys)


cdef void choose_features(
    const Geometry* geometry, Distance kind, Entries entries, const Rows* rows,
    const int32_t* order, Py_ssize_t n_rows, int32_t* choices, void* scratch,
) noexcept nogil:
    cdef Cost* costs = <Cost*>scratch
    cdef float* keys = <float*>(costs + entries.count)
    cdef Candidates candidates = Candidates(
        <double*>entries.first + MEAN, geometry.entry_bytes // sizeof(double), entries.count, NULL,
        kind == D1,
    )
    if kind == D0 or kind == D1:
        search(&candidates, rows, order, n_rows, choices, keys)
        return

    # D3 and D4 depend on a row's weight, so rows go in runs of equal weight. A leaf that only
    # uses D4 to correct D0 makes do with the mean weight.
    cdef bint is_one_run = rows.weights == NULL or kind == D2 or kind != geometry.routing
    cdef Py_ssize_t start = 0, stop, slot
    cdef const double* feature
    cdef double weight
    candidates.costs = costs
    while start < n_rows:
        if is_one_run:
            weight, stop = mean_weight(rows, order, n_rows), n_rows
        else:
            weight, stop = rows.weights[order[start]], start + 1
            while stop < n_rows and rows.weights[order[stop]] == weight:
                stop += 1
        for slot in range(entries.count):
            feature = <const double*>nth_entry(geometry, entries, slot)
            costs[slot] = cost_of_distance(kind, feature[WEIGHT], feature[SSE], weight, 0)
        search(&candidates, rows, order + start, stop - start, choices + start, keys)
        start = stop


cdef Py_ssize_t scratch_for_features(
    const Geometry* geometry, Py_ssize_t n_choices, Py_ssize_t n_paired
) noexcept nogil:
    cdef Py_ssize_t d = geometry.n_features
    cdef Py_ssize_t n_floats = max(key_floats(n_choices, d), panel_floats(n_choices, d))
    return max(
        n_choices * sizeof(Cost) + n_floats * sizeof(float), table_size(n_paired) * sizeof(double)
    )


cdef Geometry make_geometry(
    Metric metric, Py_ssize_t n_features, Covariance covariance, Distance routing,
    Absorption absorption,
) noexcept nogil:
    cdef Geometry geometry
    memset(&geometry, 0, sizeof(Geometry))
    geometry.metric, geometry.n_features, geometry.covariance = metric, n_features, covariance
    geometry.routing, geometry.absorption = routing, absorption
    if metric == TANIMOTO:
        geometry.n_features = words_for(n_features)
        describe_groups(&geometry)
        return geometry
    describe_features(&geometry)  # the other metrics all come down to Euclidean points
    geometry.choose, geometry.scratch_bytes = choose_features, scratch_for_features
    if absorption == BALANCED and routing == D0 and may_code(n_features):  # the paper's stay exact
        geometry.code_words = code_words(n_features)
        geometry.plan_codes, geometry.encode = plan_codes, encode_rows
    return geometry
