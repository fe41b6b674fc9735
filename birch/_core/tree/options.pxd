from libc.stdint cimport int32_t, int64_t

from birch._core.geometry.features cimport Covariance, Measure, Shape
from birch._core.base.runtime cimport Status


cdef enum:
    AUTO = -1  # an option left to its default
    DEFAULT_SUBCLUSTERS = 2048
    PAGE_HEADER = 32  # bytes
    PAGE_ALIGNMENT = 64
    FEWEST_ENTRIES = 3  # in a node; with two, equidistant rows make a chain
    MOST_ENTRIES = 1024  # in a node; a split compares all pairs
    MOST_FEATURES = 1 << 20
    WIDE = 8  # features, from which nodes overlap too much for routing to be sure
    MESSAGE_BYTES = 256

# What the user asks for; see CFTree.
cdef struct Options:
    int64_t n_features
    double threshold
    int64_t max_subclusters  # 0: no budget in entries
    int64_t memory_limit
    int64_t page_size
    int64_t branching_factor
    int distance  # a Measure
    int absorption  # a Measure
    int covariance
    bint merge_refinement
    bint delay_split
    double outlier_weight_ratio
    int n_threads  # 0: what OpenMP allows

# What follows from the options. None of it depends on the CPU.
cdef struct Plan:
    Shape shape
    Measure routing
    Measure leaf_routing  # picks the entry within a leaf
    Measure absorption
    bint merge_refinement
    bint splits_exactly  # around the very farthest pair, not just a far one
    int n_threads
    Py_ssize_t page_size  # P
    Py_ssize_t page_stride  # P, rounded down to whole doubles
    int32_t branching_factor  # B
    int32_t leaf_capacity  # L
    int32_t block_rows
    int32_t max_pages
    int64_t max_entries
    int64_t max_delayed  # 0 without delay-split
    bint has_budget
    double outlier_ratio  # 0 without an outlier store
    int32_t max_outlier_pages
    int64_t max_outliers

cdef Status make_plan(Plan* plan, const Options* options, char* message) noexcept nogil
cdef Plan outlier_plan(const Plan* plan) noexcept nogil
