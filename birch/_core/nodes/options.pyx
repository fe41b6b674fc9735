"""Check a tree's options, derive B and L from P, and share out the budget M."""

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, INT64_MAX
from libc.stdio cimport snprintf

from birch._core.base.runtime cimport BAD_OPTION, CACHE_LINE, OK
from birch._core.geometry.counts cimport MOST_BITS
from birch._core.geometry.kinds cimport (
    BALANCED, BY_D0, BY_D4, D0, DIAMETER, EUCLIDEAN, FULL, GEOGRAPHIC, RADIUS, SPHERICAL, TANIMOTO,
    Absorption, Covariance, Distance, Metric, is_absorption, is_covariance, is_distance, is_metric,
)
from birch._core.geometry.limits cimport MOST_FEATURES
from birch._core.geometry.sphere cimport point_width, square_of_length
from birch._core.search.metrics cimport make_geometry


cdef enum:
    WORD = 8  # bytes, to which entries are aligned
    LINK_BYTES = 4  # from an inner entry to its child
    FEWEST_PAGES = 4  # a root, two leaves and room to split one

    # Each level costs a pass over the row, which matters less the wider the row is. 22 entries
    # still hold the default budget in three levels, and 64 hold it in two.
    DEFAULT_BRANCHING = 32
    SHORT_ROW_BRANCHING = 64
    SHORT_ROW_BYTES = 64
    LONG_ROW_BRANCHING = 22
    LONG_ROW_BYTES = 1024
    VAST_ROW_BYTES = 1 << 14
    PAGES_IN_SMALL_BUDGET = 32  # a small budget does more with many small pages

    # A block should stay in cache, yet bring each leaf enough rows to fill its vectors.
    AMPLE_BLOCK_ROWS = 4096
    CACHED_BLOCK_BYTES = 1 << 22
    MOST_BLOCK_BYTES = 1 << 25  # bounds the buffer of waiting rows
    MOST_ROUND_BYTES = 1 << 29  # of entries updated; bounds the wait for Ctrl-C

    # One part in this many of the budget goes to each. The outliers' fifth is the paper's.
    WAITING_PART = 10
    DELAYED_PART = 10
    OUTLIER_PART = 5

cdef double LARGEST_THRESHOLD = 1e150  # its square is finite
cdef double GIB = 1 << 30
cdef double MOST_UNBUDGETED_BYTES = 4 * GIB  # more is likelier a slip than a wish
cdef double BLOCK_HALF_LIVES = 4  # at most, so that a block's first rows count beside its last
cdef double PAGE_SLACK = 1.5  # pages are about two thirds full

# The least share of a split's side. Any share bounds the height, whatever the order of the rows.
# Splits of wide entries are lopsided, and leave two thirds of each page empty. That matters more
# than the paths do where an index finds the entries, or where a page takes megabytes.
cdef double USUAL_SHARE = 0.125, VAST_SHARE = 0.35, INDEXED_SHARE = 0.45


cdef const char* first_fault_for_bits(const Options* options) noexcept nogil:
    if options.n_features > MOST_BITS:
        return "A fingerprint may have at most 16,384 bits."
    if options.threshold > 1:
        return "Under the tanimoto metric, threshold is 1 - similarity, and so at most 1."
    if options.memory_limit != AUTO:
        return "memory_limit cannot bound counts of bits. Use max_subclusters."
    if options.distance != D0:
        return "distance means nothing for bits: a row goes to its most similar centroid."
    if options.absorption != AUTO and options.absorption != DIAMETER:
        return "absorption means nothing for bits: threshold bounds 1 - iSIM, their diameter."
    if options.covariance != SPHERICAL:
        return "covariance means nothing for bits."
    if options.delay_split or options.outlier_weight_ratio != AUTO:
        return "delay_split and outlier_weight_ratio are not for bits."
    if options.half_life != AUTO:
        return "half_life is not for bits, whose counts are whole."
    return NULL


cdef const char* first_fault(const Options* options) noexcept nogil:
    if not 1 <= options.n_features <= MOST_FEATURES:
        return "n_features must be from 1 to 1,048,576."
    if not (is_metric(options.metric) or options.metric == TANIMOTO):
        return "metric must be euclidean, cosine, geographic or tanimoto."
    if options.metric == GEOGRAPHIC and options.n_features != 2:
        return "The geographic metric takes 2 features: latitude and longitude, in degrees."
    if not (options.threshold == AUTO or 0 <= options.threshold <= LARGEST_THRESHOLD):
        return "threshold must be from 0 to 1e150."
    if options.max_subclusters < AUTO:
        return "max_subclusters must be positive."
    if options.branching_factor != AUTO and options.branching_factor < 2:
        return "branching_factor must be at least 2."
    if options.branching_factor != AUTO and options.page_size != AUTO:
        return "Give page_size or branching_factor, not both: each sets the other."
    if not is_distance(options.distance):
        return "distance must be one of D0 to D4."
    if not (options.absorption == AUTO or is_absorption(options.absorption)):
        return "absorption is not a known criterion."
    if not is_covariance(options.covariance):
        return "covariance must be spherical, diag or full."
    if not (options.outlier_weight_ratio == AUTO or 0 < options.outlier_weight_ratio < 1):
        return "outlier_weight_ratio must lie between 0 and 1."
    if not (options.half_life == AUTO or 1 <= options.half_life < INFINITY):
        return "half_life must be at least 1 row."
    if options.n_threads < 0:
        return "n_threads must be positive."
    return first_fault_for_bits(options) if options.metric == TANIMOTO else NULL


cdef int64_t page_for(const Geometry* geometry, int64_t n_entries) noexcept nogil:
    """Return the size of an inner node's page."""
    return (PAGE_HEADER + n_entries * (geometry.entry_bytes + LINK_BYTES) + WORD - 1) // WORD * WORD


cdef int64_t default_branching(const Geometry* geometry, const Options* options) noexcept nogil:
    cdef int64_t n_entries = DEFAULT_BRANCHING
    if geometry.row_bytes >= LONG_ROW_BYTES:
        n_entries = LONG_ROW_BRANCHING
    elif geometry.row_bytes <= SHORT_ROW_BYTES and options.threshold == AUTO and (
        0 < options.max_subclusters <= DEFAULT_SUBCLUSTERS
    ):
        n_entries = SHORT_ROW_BRANCHING
    if options.memory_limit == AUTO:
        return n_entries
    return min(n_entries, options.memory_limit // geometry.entry_bytes // PAGES_IN_SMALL_BUDGET)


cdef bint is_numbered(const Options* options) noexcept nogil:
    """An index needs room of its own, and has no place for entries that are held outside."""
    cdef bint holds_back = options.delay_split or options.outlier_weight_ratio != AUTO
    return options.metric == TANIMOTO or (
        options.threshold != AUTO and options.distance == D0 and options.memory_limit == AUTO
        and not (holds_back and options.max_subclusters)
    )


cdef Status plan_pages(Plan* plan, const Options* options, char* message) noexcept nogil:
    cdef const Geometry* geometry = &plan.geometry
    cdef long long least = page_for(geometry, FEWEST_ENTRIES)
    cdef long long most = page_for(geometry, MOST_ENTRIES)
    cdef int64_t size = options.page_size, n_entries = options.branching_factor
    if size == AUTO:
        if n_entries == AUTO:
            n_entries = default_branching(geometry, options)
        size = page_for(geometry, min(max(n_entries, FEWEST_ENTRIES), MOST_ENTRIES))
    elif not least <= size <= most:
        snprintf(
            message, MESSAGE_BYTES,
            "page_size must be at least %lld and at most %lld bytes for these rows, "
            "so that a page holds 3 to 1,024 entries.", least, most,
        )
        return BAD_OPTION
    cdef int64_t stride = size // WORD * WORD, room = stride - PAGE_HEADER
    plan.layout = Layout(
        page_size=size, page_stride=stride, max_pages=INT32_MAX, usual_pages=0,
        branching_factor=room // (geometry.entry_bytes + LINK_BYTES),
        leaf_capacity=min(room // geometry.entry_bytes, MOST_ENTRIES),
        is_numbered=is_numbered(options), merge_refinement=options.merge_refinement != 0,
        splits_exactly=geometry.absorption != BALANCED,  # as in the paper
        least_share=VAST_SHARE if geometry.row_bytes >= VAST_ROW_BYTES else USUAL_SHARE,
    )
    if plan.layout.is_numbered and geometry.is_wide:  # large trees, whose paths matter little
        plan.layout.splits_exactly, plan.geometry.totals_in_turn = False, not geometry.are_bits
        plan.layout.least_share = INDEXED_SHARE
    if 0 < options.max_subclusters < INT32_MAX // 2:  # pages are half full, inner ones counted
        plan.layout.usual_pages = 2 * options.max_subclusters // plan.layout.leaf_capacity
    if plan.layout.is_numbered:
        plan.layout.max_pages //= plan.layout.leaf_capacity
    return OK


cdef int32_t default_block_rows(const Geometry* geometry) noexcept nogil:
    cdef int32_t n_rows = MOST_BLOCK_ROWS
    while n_rows > AMPLE_BLOCK_ROWS and n_rows * geometry.row_bytes > CACHED_BLOCK_BYTES:
        n_rows //= 2
    while n_rows > 1 and (
        n_rows * geometry.row_bytes > MOST_BLOCK_BYTES
        or n_rows * geometry.entry_bytes > MOST_ROUND_BYTES
    ):
        n_rows //= 2
    return n_rows


cdef int32_t delayed_share(const Budget* budget) noexcept nogil:
    return min(budget.max_entries // DELAYED_PART + 1, INT32_MAX)


cdef bint share_memory(Plan* plan, bint delay_split, int64_t limit) noexcept nogil:
    """Give waiting rows, delayed rows and outliers their parts, and the rest to the pages.
    Return whether each can work."""
    cdef Budget* budget = &plan.budget
    cdef int64_t stride = plan.layout.page_stride, left = limit - CACHE_LINE
    cdef int64_t weighted_row_bytes = plan.geometry.row_bytes + sizeof(double)
    cdef int64_t part = limit // WAITING_PART
    plan.block_rows = min(default_block_rows(&plan.geometry), part // weighted_row_bytes)
    left -= part
    if delay_split:
        part = limit // DELAYED_PART
        budget.max_delayed = min(part // plan.geometry.entry_bytes, delayed_share(budget))
        left -= part
    if budget.outlier_ratio:
        part = limit // OUTLIER_PART
        budget.max_outlier_pages = min((part - CACHE_LINE) // stride, INT32_MAX)
        left -= part
    plan.layout.max_pages = max(0, min(left // stride, INT32_MAX))
    return (
        plan.block_rows >= 1 and plan.layout.max_pages >= FEWEST_PAGES
        and (budget.max_delayed >= 1 or not delay_split) and budget.max_outlier_pages >= 1
    )


cdef Status plan_memory(Plan* plan, const Options* options, char* message) noexcept nogil:
    cdef Options trial = options[0]
    cdef long long too_small = max(0, options.memory_limit), enough = INT64_MAX // 2
    if share_memory(plan, options.delay_split, too_small):
        return OK
    while enough - too_small > 1:
        trial.memory_limit = too_small + (enough - too_small) // 2
        plan_pages(plan, &trial, message)
        if share_memory(plan, options.delay_split, trial.memory_limit):
            enough = trial.memory_limit
        else:
            too_small = trial.memory_limit
    snprintf(
        message, MESSAGE_BYTES,
        "memory_limit is too small for a working tree: it must be at least %lld bytes.", enough,
    )
    return BAD_OPTION


cdef Status check_matrices_fit(const Plan* plan, char* message) noexcept nogil:
    cdef long long n_entries = plan.options.max_subclusters or DEFAULT_SUBCLUSTERS
    cdef double needed = PAGE_SLACK * n_entries * plan.geometry.entry_bytes
    if needed <= MOST_UNBUDGETED_BYTES:
        return OK
    snprintf(
        message, MESSAGE_BYTES,
        "Full covariances of %lld features need about %.1f GiB for %lld subclusters, over the "
        "limit of 4 GiB. Use diagonal ones, fewer features or subclusters, or set memory_limit.",
        <long long>plan.geometry.n_features, needed / GIB, n_entries,
    )
    return BAD_OPTION


cdef Options with_defaults(Options options) noexcept nogil:
    cdef bint has_threshold = options.threshold != AUTO
    if options.metric == TANIMOTO:
        options.absorption = DIAMETER
    elif options.absorption == AUTO:
        options.absorption = (
            BALANCED if not has_threshold else RADIUS if options.metric == EUCLIDEAN else BY_D0
        )
    if options.max_subclusters == AUTO:
        options.max_subclusters = (
            0 if has_threshold or options.memory_limit != AUTO else DEFAULT_SUBCLUSTERS
        )
    return options


cdef Budget plan_budget(const Options* options) noexcept nogil:
    cdef Budget budget = Budget(
        max_entries=options.max_subclusters or INT64_MAX, max_delayed=0,
        outlier_ratio=max(options.outlier_weight_ratio, 0.0), max_outlier_pages=INT32_MAX,
    )
    if options.delay_split and options.max_subclusters:
        budget.max_delayed = delayed_share(&budget)
    return budget


cdef Status make_plan(Plan* plan, const Options* given, char* message) noexcept nogil:
    """On BAD_OPTION, `message` (MESSAGE_BYTES long) says what is wrong."""
    cdef const char* fault = first_fault(given)
    if fault != NULL:
        snprintf(message, MESSAGE_BYTES, "%s", fault)
        return BAD_OPTION
    cdef Options options = with_defaults(given[0])
    cdef Metric metric = <Metric>options.metric
    plan.geometry = make_geometry(
        metric, point_width(metric, options.n_features), <Covariance>options.covariance,
        <Distance>options.distance, <Absorption>options.absorption,
    )
    plan.squared_threshold = square_of_length(metric, max(options.threshold, 0.0))
    plan.budget, plan.block_rows = plan_budget(&options), default_block_rows(&plan.geometry)
    if plan_pages(plan, &options, message) != OK:
        return BAD_OPTION
    plan.options = options
    plan.options.page_size, plan.options.branching_factor = plan.layout.page_size, AUTO
    cdef Status status = OK
    if options.memory_limit != AUTO:
        status = plan_memory(plan, &options, message)
    elif options.covariance == FULL:
        status = check_matrices_fit(plan, message)
    plan.layout.usual_pages = min(plan.layout.usual_pages, plan.layout.max_pages - 1)
    if options.half_life != AUTO:
        plan.block_rows = <int32_t>min(BLOCK_HALF_LIVES * options.half_life, plan.block_rows)
    return status


cdef Plan outlier_plan(const Plan* plan) noexcept nogil:
    """The outlier store is a small CF-tree: when full, it merges its closest entries."""
    cdef Plan store = plan[0]
    store.options.threshold, store.squared_threshold = AUTO, 0
    store.options.half_life = AUTO  # its tree fades it
    store.layout.is_numbered = False
    store.geometry = make_geometry(
        plan.geometry.metric, plan.geometry.n_features, plan.geometry.covariance, D0, BY_D4
    )
    store.layout.max_pages = plan.budget.max_outlier_pages
    store.budget = Budget(
        max_entries=plan.budget.max_entries // OUTLIER_PART + 1, max_delayed=0, outlier_ratio=0,
        max_outlier_pages=0,
    )
    return store
