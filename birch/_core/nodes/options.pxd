from libc.stdint cimport int32_t, int64_t

from birch._core.base.runtime cimport Status
from birch._core.geometry.boundary cimport Geometry
from birch.capi cimport BIRCH_AUTO, BIRCH_MESSAGE_SIZE, birch_options


cdef enum:
    AUTO = BIRCH_AUTO  # an option left to its default
    MESSAGE_BYTES = BIRCH_MESSAGE_SIZE
    DEFAULT_SUBCLUSTERS = 2048  # as many as phase 3, which is quadratic, takes in milliseconds
    MOST_BLOCK_ROWS = 16384
    PAGE_HEADER = 32  # bytes
    FEWEST_ENTRIES = 3  # in a node; with two, equidistant rows make a chain
    MOST_ENTRIES = 1024  # in a node; a split compares all pairs

# What the user asks for; see CFTree.
ctypedef birch_options Options

# The size of the pages, and the rules for filling them.
cdef struct Layout:
    Py_ssize_t page_size  # P
    Py_ssize_t page_stride  # P, rounded down to whole words
    int32_t branching_factor  # B
    int32_t leaf_capacity  # L, which is at least B
    int32_t max_pages
    int32_t usual_pages  # that a budget of entries takes, or 0
    bint is_numbered  # leaf entries have lasting numbers, by which an index knows them
    bint merge_refinement
    bint splits_exactly  # around the very farthest pair, and refined by the very closest
    double least_share  # of the entries, that each side of a split gets

# How many entries there may be, and where.
cdef struct Budget:
    int64_t max_entries
    int32_t max_delayed  # 0 without delay-split
    double outlier_ratio  # 0 without an outlier store
    int32_t max_outlier_pages

# What follows from the options. None of it depends on the CPU.
cdef struct Plan:
    Options options  # with the defaults spelled out
    Geometry geometry
    Layout layout
    Budget budget
    int32_t block_rows
    double squared_threshold  # to start with

cdef Status make_plan(Plan* plan, const Options* options, char* message) noexcept nogil
cdef Plan outlier_plan(const Plan* plan) noexcept nogil
