# All that a tree knows about its entries: their size, and the questions that it may ask.
#
# To the tree an entry is a run of bytes, which it copies as it likes. What varies in size lies in a
# blob that the entry points to. Each question covers a node or a batch of rows, so the indirect
# call costs nothing per row. Distances and costs are in the geometry's own terms (for the Euclidean
# one, squared); the tree only compares and scales them.
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from birch._core.base.rows cimport Codes, Rows
from birch._core.base.store cimport Store
from birch._core.geometry.kinds cimport Absorption, Covariance, Distance, Metric

ctypedef char Entry

# Entries side by side, as in a node.
cdef struct Entries:
    Entry* first
    int32_t count

# What a merge must keep within.
cdef struct Bounds:
    double squared_threshold  # T², on the absorption criterion
    double squared_reach  # on how far an entry takes rows from
    double weight_cap  # on the weight of the union

# The least and the most of some weights.
cdef struct Span:
    double least
    double most

# For each of some entries, another of them and the cost of the pair. An entry with no partner
# has itself, at an infinite cost.
cdef struct Partners:
    int32_t* slots
    double* costs

# Rows on their way into a leaf, each with the entry that `choose` gave it.
cdef struct Batch:
    const int32_t* order  # row numbers
    int32_t* choices  # afterwards, if `deferred` is NULL, the entry that each row joined or made
    int32_t count
    int32_t capacity  # the leaf may grow to this many entries
    int32_t* deferred  # receives the numbers of the rows that find no room; NULL if all will
    bint looks_again  # a refused row chooses anew, since earlier rows may have moved the entries

# `scratch` is always a thread's own, of scratch_bytes.
cdef struct Geometry:
    Metric metric
    Py_ssize_t n_features  # of the rows that reach the tree: on the sphere their points, or words
    Covariance covariance
    Distance routing
    Distance leaf_routing  # picks the entry within a leaf
    Absorption absorption

    Py_ssize_t entry_bytes  # a multiple of 8
    Py_ssize_t row_bytes  # at most
    Py_ssize_t centre_offset  # bytes into an entry, where an index finds its centre
    bint is_on_sphere  # centres count as if they had unit length
    bint is_wide  # nodes overlap too much for routing to be sure
    bint totals_in_turn  # a total is what absorbing one entry after another gives, bit for bit
    bint are_bits  # rows are words of bits, for which routing is so unsure that each asks the index
    int32_t most_grouped  # rows of a round that no entry takes, and that are compared together
    Py_ssize_t blob_offset  # bytes into an entry, where it may point to a blob; 0 if none does
    Py_ssize_t code_words  # that stand for a row in a round's searches; 0 if rows are never coded
    Store* store  # for the blobs; each tree has its own

    # The scratch for choosing among n_choices entries, and for pairing n_paired.
    Py_ssize_t (*scratch_bytes)(
        const Geometry*, Py_ssize_t n_choices, Py_ssize_t n_paired
    ) noexcept nogil

    # Return whether a row's values are within the limits. NULL if they always are.
    bint (*is_sound_row)(const Rows*, Py_ssize_t row) noexcept nogil
    # Make an entry of one row.
    void (*set_to_row)(const Geometry*, Entry* entry, const Rows*, Py_ssize_t row) noexcept nogil
    # View entries as weighted rows, which lie at their centres.
    Rows (*as_rows)(const Geometry*, Entries, double* weights) noexcept nogil
    # Fit codes to some rows, and return whether they are fine enough for entries of this reach.
    bint (*plan_codes)(
        Codes*, const Rows*, const int32_t* order, Py_ssize_t n_rows, double squared_reach
    ) noexcept nogil
    # Write the words of some rows that have codes.
    void (*encode)(const Rows*, const int32_t* order, Py_ssize_t n_rows) noexcept nogil
    # Set choices[i] to the entry that is closest to row order[i], or by its codes about as close.
    void (*choose)(
        const Geometry*, Distance, Entries, const Rows*, const int32_t* order, Py_ssize_t n_rows,
        int32_t* choices, void* scratch,
    ) noexcept nogil
    # Offer each row in turn to its choice, or to a closer entry that the batch has made since.
    # A row that is refused makes an entry if there is room. Return how many found none, which is
    # also the lot of any row that is not sound.
    int32_t (*absorb_rows)(
        const Geometry*, Bounds, Entries* leaf, const Rows*, Batch
    ) noexcept nogil

    # Set choices[i] to −1 if that entry, as it is now, would refuse row order[i].
    void (*strike_refusals)(
        const Geometry*, Bounds, Entries, const Rows*, const int32_t* order, Py_ssize_t n_rows,
        int32_t* choices,
    ) noexcept nogil
    # Return the squared distance beyond which no entry of such a weight takes such a row.
    double (*squared_range)(const Geometry*, Bounds, Span of_entries, Span of_rows) noexcept nogil

    # Merge `other` into an entry, by the same rule as for rows. Return whether it was allowed.
    bint (*absorb)(const Geometry*, Bounds, Entry* entry, const Entry* other) noexcept nogil
    # Write the union of one or more entries.
    void (*total)(const Geometry*, Entry* total, Entries) noexcept nogil
    # Write the distance from one entry to each of some.
    void (*measure)(const Geometry*, Distance, const Entry*, Entries, double* out) noexcept nogil
    # Pair each entry with its closest or its farthest fellow under `routing`.
    void (*find_partners)(
        const Geometry*, Entries, bint are_farthest, Partners, void* scratch
    ) noexcept nogil
    # Pair each entry with the fellow that it could merge with at the least T, within the cap.
    void (*find_mergers)(
        const Geometry*, Entries, double weight_cap, Partners, void* scratch
    ) noexcept nogil
    # Return the least T and reach that would let one entry merge with a fellow, within the cap.
    Bounds (*price_merge)(
        const Geometry*, Entries, int32_t slot, double weight_cap, void* scratch
    ) noexcept nogil

    # Multiply the entries' weights, as if each of their rows had weighed that much less.
    void (*scale)(const Geometry*, Entries, double factor) noexcept nogil
    # Return the entries' total weight.
    double (*weigh)(const Geometry*, Entries) noexcept nogil
    # Return the least T² that holds each entry: 0 if the criterion speaks only of pairs.
    double (*extent)(const Geometry*, Entries) noexcept nogil
    # Given the total of a tree before and after some rows, return the size of a random sample of
    # the tree's rows that would typically lie as far off its centre as they did.
    double (*drift_as_sample)(
        const Geometry*, const Entry* before, const Entry* after
    ) noexcept nogil
    # Return whether rows could have made these entries.
    bint (*are_sound)(const Geometry*, Entries) noexcept nogil


cdef inline Entries just(const Entry* entry) noexcept nogil:
    return Entries(<Entry*>entry, 1)


cdef inline Entry* nth_entry(
    const Geometry* geometry, Entries entries, Py_ssize_t n
) noexcept nogil:
    return entries.first + n * geometry.entry_bytes


cdef inline void copy_entries(const Geometry* geometry, Entry* to, Entries source) noexcept nogil:
    memcpy(to, source.first, source.count * geometry.entry_bytes)


cdef inline double work_per_entry(const Geometry* geometry) noexcept nogil:
    """The multiply-adds of one pass over an entry."""
    return geometry.entry_bytes // sizeof(double)
