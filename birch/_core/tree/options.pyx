"""Check a tree's options, derive B and L from P, and share out the budget M."""

from libc.stdint cimport INT32_MAX, INT64_MAX
from libc.stdio cimport snprintf

from birch._core.geometry.features cimport (
    BALANCED, EUCLIDEAN, FULL, MANHATTAN, RADIUS, SPHERICAL, VARIANCE, shape_of,
)
from birch._core.base.runtime cimport BAD_OPTION, OK


cdef enum:
    FEWEST_PAGES = 4  # a root, two leaves and room to split one

cdef double GIB = 1 << 30
cdef double MOST_UNBUDGETED_BYTES = 4 * GIB


cdef const char* first_fault(const Options* options) noexcept nogil:
    if not 1 <= options.n_features <= MOST_FEATURES:
        return "n_features must be from 1 to 1,048,576."
    if not (options.threshold == AUTO or 0 <= options.threshold <= 1e150):
        return "threshold must be from 0 to 1e150."
    if options.max_subclusters < AUTO:
        return "max_subclusters must be positive."
    if options.branching_factor != AUTO and options.branching_factor < 2:
        return "branching_factor must be at least 2."
    if options.branching_factor != AUTO and options.page_size != AUTO:
        return "Give page_size or branching_factor, not both: each sets the other."
    if not EUCLIDEAN <= options.distance <= VARIANCE:
        return "distance must be one of D0 to D4."
    if not AUTO <= options.absorption <= BALANCED or options.absorption == MANHATTAN:
        return "absorption is not a known criterion."
    if not SPHERICAL <= options.covariance <= FULL:
        return "covariance must be spherical, diag or full."
    if not (options.outlier_weight_ratio == AUTO or 0 < options.outlier_weight_ratio < 1):
        return "outlier_weight_ratio must lie between 0 and 1."
    if options.n_threads < 0:
        return "n_threads must be positive."
    return NULL


cdef inline int64_t entry_bytes(const Plan* plan) noexcept nogil:
    return plan.shape.width * sizeof(double)


cdef inline int64_t row_bytes(const Plan* plan) noexcept nogil:
    return (plan.shape.n_features + 1) * sizeof(double)


cdef int64_t page_for(const Plan* plan, int64_t n_entries) noexcept nogil:
    """Return the size of an inner node's page: each entry has a 4-byte link to its child."""
    return (PAGE_HEADER + n_entries * (entry_bytes(plan) + 4) + 7) // 8 * 8


cdef Status plan_pages(Plan* plan, const Options* options, char* message) noexcept nogil:
    cdef long long least = page_for(plan, FEWEST_ENTRIES), most = page_for(plan, MOST_ENTRIES)
    cdef int64_t n_entries = options.branching_factor
    if options.page_size != AUTO:
        if not least <= options.page_size <= most:
            snprintf(
                message, MESSAGE_BYTES,
                "page_size must be at least %lld and at most %lld bytes for these rows, "
                "so that a page holds 3 to 1,024 entries.", least, most,
            )
            return BAD_OPTION
        plan.page_size = options.page_size
    else:
        if n_entries == AUTO:
            # Each level costs a pass over the row, which matters less the wider the row is.
            n_entries = 32 if plan.shape.n_features < 128 else 22
            if options.memory_limit != AUTO:  # a small budget does more with many small pages
                n_entries = min(n_entries, options.memory_limit // entry_bytes(plan) // 32)
        plan.page_size = page_for(plan, min(max(n_entries, FEWEST_ENTRIES), MOST_ENTRIES))
    plan.page_stride = plan.page_size // 8 * 8
    plan.branching_factor = (plan.page_stride - PAGE_HEADER) // (entry_bytes(plan) + 4)
    plan.leaf_capacity = min((plan.page_stride - PAGE_HEADER) // entry_bytes(plan), MOST_ENTRIES)
    return OK


cdef int32_t default_block_rows(const Shape* shape) noexcept nogil:
    """A block should stay in cache, yet bring each leaf enough rows to fill its vectors."""
    cdef int32_t n_rows = 16384
    while n_rows > 4096 and n_rows * shape.n_features > 1 << 19:
        n_rows //= 2
    # Bound the buffer of waiting rows, and the time for which a block cannot be interrupted.
    while n_rows > 1 and (n_rows * shape.n_features > 1 << 22 or n_rows * shape.width > 1 << 26):
        n_rows //= 2
    return n_rows


cdef bint share_memory(Plan* plan, const Options* options, int64_t limit) noexcept nogil:
    """Give a tenth to waiting rows, a tenth to delayed ones, a fifth to outliers and the rest
    to the tree. Return whether each part can work."""
    cdef int64_t waiting = min(default_block_rows(&plan.shape), limit // 10 // row_bytes(plan))
    cdef int64_t left = limit - limit // 10 - PAGE_ALIGNMENT
    plan.block_rows = waiting
    if options.delay_split:
        plan.max_delayed = min(limit // 10 // entry_bytes(plan), plan.max_entries // 10 + 1)
        left -= limit // 10
    if plan.outlier_ratio:
        plan.max_outlier_pages = min((limit // 5 - PAGE_ALIGNMENT) // plan.page_stride, INT32_MAX)
        left -= limit // 5
    plan.max_pages = max(0, min(left // plan.page_stride, INT32_MAX))
    return (
        waiting >= 1 and plan.max_pages >= FEWEST_PAGES
        and (plan.max_delayed >= 1 or not options.delay_split) and plan.max_outlier_pages >= 1
    )


cdef Status plan_memory(Plan* plan, const Options* options, char* message) noexcept nogil:
    cdef Options trial = options[0]
    cdef long long too_small = max(0, options.memory_limit), enough = INT64_MAX // 2
    if share_memory(plan, options, too_small):
        return OK
    while enough - too_small > 1:
        trial.memory_limit = too_small + (enough - too_small) // 2
        plan_pages(plan, &trial, message)
        if share_memory(plan, &trial, trial.memory_limit):
            enough = trial.memory_limit
        else:
            too_small = trial.memory_limit
    snprintf(
        message, MESSAGE_BYTES,
        "memory_limit is too small for a working tree: it must be at least %lld bytes.", enough,
    )
    return BAD_OPTION


cdef Status check_matrices_fit(const Plan* plan, char* message) noexcept nogil:
    cdef long long n_entries = plan.max_entries if plan.has_budget else DEFAULT_SUBCLUSTERS
    cdef double needed = 1.5 * n_entries * entry_bytes(plan)  # pages are about two thirds full
    if needed <= MOST_UNBUDGETED_BYTES:
        return OK
    snprintf(
        message, MESSAGE_BYTES,
        "Full covariances of %lld features need about %.1f GiB for %lld subclusters, over the "
        "limit of 4 GiB. Use diagonal ones, fewer features or subclusters, or set memory_limit.",
        <long long>plan.shape.n_features, needed / GIB, n_entries,
    )
    return BAD_OPTION


cdef Status make_plan(Plan* plan, const Options* options, char* message) noexcept nogil:
    """On BAD_OPTION, `message` (MESSAGE_BYTES long) says what is wrong."""
    cdef const char* fault = first_fault(options)
    if fault != NULL:
        snprintf(message, MESSAGE_BYTES, "%s", fault)
        return BAD_OPTION
    cdef bint has_threshold = options.threshold != AUTO, has_limit = options.memory_limit != AUTO

    plan.shape = shape_of(options.n_features, <Covariance>options.covariance)
    plan.routing = <Measure>options.distance
    if options.absorption == AUTO:
        plan.absorption = RADIUS if has_threshold else BALANCED
    else:
        plan.absorption = <Measure>options.absorption
    # In many dimensions the heaviest entry of a group is the nearest to almost all its rows,
    # because its mean has the least noise. D4 cancels exactly that advantage.
    plan.leaf_routing = plan.routing
    if plan.absorption == BALANCED and plan.routing == EUCLIDEAN:
        plan.leaf_routing = VARIANCE
    plan.merge_refinement = options.merge_refinement
    plan.splits_exactly = plan.absorption != BALANCED  # the paper's rule for the paper's criteria
    plan.n_threads = options.n_threads

    plan.max_entries = INT64_MAX
    if options.max_subclusters > 0:
        plan.max_entries = options.max_subclusters
    elif options.max_subclusters == AUTO and not has_threshold and not has_limit:
        plan.max_entries = DEFAULT_SUBCLUSTERS
    plan.has_budget = has_limit or plan.max_entries < INT64_MAX
    plan.outlier_ratio = max(options.outlier_weight_ratio, 0.0)
    plan.max_outliers = plan.max_entries // 5 + 1
    plan.max_delayed = plan.max_entries // 10 + 1 if options.delay_split and plan.has_budget else 0
    plan.max_pages = plan.max_outlier_pages = INT32_MAX
    plan.block_rows = default_block_rows(&plan.shape)

    if plan_pages(plan, options, message) != OK:
        return BAD_OPTION
    if has_limit:
        return plan_memory(plan, options, message)
    return check_matrices_fit(plan, message) if options.covariance == FULL else OK


cdef Plan outlier_plan(const Plan* plan) noexcept nogil:
    """The outlier store is a small CF-tree: when full, it merges its closest entries."""
    cdef Plan store = plan[0]
    store.routing = store.leaf_routing = EUCLIDEAN
    store.absorption = VARIANCE
    store.max_pages, store.max_entries = plan.max_outlier_pages, plan.max_outliers
    store.has_budget = True
    store.max_delayed = 0
    store.outlier_ratio = 0
    return store
