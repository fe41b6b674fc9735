# Codes: wide rows, rounded to a byte for each feature, for searches among few candidates.
#
# One instruction multiplies four times as many codes as floats. Rounding moves a point by at most
# half a step along each axis. A score is half the squared distance between two points' codes,
# rounded up by at most 1.
from libc.stdint cimport int32_t

from birch._core.base.rows cimport Codes, Rows
from birch._core.base.vector cimport CODE_LIMIT
from birch._core.search.keys cimport Candidates


cdef enum:
    FEWEST_CODED_FEATURES = 32  # on narrower rows, coding costs as much as it saves
    MOST_CODED_FEATURES = 16384  # their scores fit in 30 bits
    CODED_ROWS = 8  # in a tile; their sums keep the multipliers busy
    UNSURE = -1

# Candidates as codes, a vector of them after another, one to a lane.
cdef struct Panels:
    int32_t* words
    float* gains  # NULL if all are 1
    Py_ssize_t n_words  # for each candidate
    Py_ssize_t n_lanes
    int32_t mask  # of the lowest bits of a score, where it carries its candidate's number

# Memory that is fetched while a tile is scored, a piece for each vector of candidates.
cdef struct Pieces:
    const char* start
    Py_ssize_t size


cdef inline bint may_code(Py_ssize_t d) noexcept nogil:
    return FEWEST_CODED_FEATURES <= d <= MOST_CODED_FEATURES


cdef inline Py_ssize_t code_words(Py_ssize_t d) noexcept nogil:
    """A point's codes, four to a word, come after its own term of every score."""
    return 1 + (d + 3) // 4


cdef inline int32_t facing_codes(int32_t word) noexcept nogil:
    """Return four codes as a panel holds them: negated, and raised to unsigned bytes."""
    cdef unsigned ones = 0x01010101, signs = ones << 7
    # With its sign bit flipped a code is raised by 128, so no byte borrows.
    return <int32_t>((128 + CODE_LIMIT) * ones - (<unsigned>word ^ signs))


cdef inline Py_ssize_t panel_floats(Py_ssize_t n_candidates, Py_ssize_t d) noexcept nogil:
    """Return the memory that make_panels needs at the widest vector level."""
    cdef Py_ssize_t lanes = 16
    return (n_candidates + lanes) * (code_words(d) + 1) + lanes


cdef bint fit_codes(
    Codes* codes, const Rows* rows, const int32_t* order, Py_ssize_t n_rows,
    const Candidates* candidates,
) noexcept nogil
cdef bint make_panels(
    Panels* panels, const Candidates* candidates, const Codes* codes, float* memory
) noexcept nogil
cdef void encode_tile(
    int32_t* words, const Codes* codes, const Rows* rows, Py_ssize_t first, Py_ssize_t count
) noexcept nogil
cdef void score_tile(
    float* best, float* scores, const Panels* panels, const int32_t** rows, Pieces ahead
) noexcept nogil
cdef void settle_doubts(
    const Candidates* candidates, const Rows* rows, const int32_t* order, Py_ssize_t n_rows,
    int32_t* choices, float* scratch,
) noexcept nogil

cdef bint plan_codes(
    Codes* codes, const Rows* rows, const int32_t* order, Py_ssize_t n_rows, double squared_reach
) noexcept nogil
cdef void encode_rows(const Rows* rows, const int32_t* order, Py_ssize_t n_rows) noexcept nogil
cdef void find_near(
    const Candidates* candidates, const Rows* rows, const int32_t* order, Py_ssize_t n_rows,
    int32_t* choices, float* scratch,
) noexcept nogil
