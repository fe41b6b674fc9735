from libc.stdint cimport int32_t, int64_t

from birch._core.base.rows cimport Rows, row_at
from birch._core.geometry.features cimport square_to_row
from birch._core.geometry.sphere cimport to_unit_length
from birch._core.geometry.tables cimport Points


# The points that a search looks among, by number. They stay where their owner keeps them.
cdef struct Targets:
    const char* base
    const int64_t* offsets  # in bytes from the base, or NULL if the points lie `stride` apart
    Py_ssize_t stride
    Py_ssize_t count
    Py_ssize_t n_features
    bint on_sphere  # each counts as if it had unit length
    bint are_bits  # each is the centroid of a Group, and distances are 1 − Tanimoto

# Is told of a target within a row's bound. All calls for one row come from one thread.
ctypedef void (*Listener)(
    void* context, int thread, Py_ssize_t i, int32_t target, double square
) noexcept nogil

# Item i of a query is row order[i], or row i if there is no order.
cdef struct Query:
    const Rows* rows
    const int32_t* order
    Py_ssize_t count
    double squared_bound  # may be infinite
    int32_t* found  # the nearest target within the bound, the first of equal ones, or −1
    double* squares  # the squared distance to it, or else the bound
    Listener listener  # if not NULL it hears of all targets within the bound, and none is found
    void* context


cdef inline Targets targets_of(Points points, Py_ssize_t d) noexcept nogil:
    return Targets(
        <const char*>points.first, NULL, points.stride * sizeof(double), points.count, d, False,
        False,
    )


cdef inline Py_ssize_t spread_over(Py_ssize_t i, Py_ssize_t count) noexcept nogil:
    """Steps of the golden ratio cover any order of the targets evenly, and fall into no period."""
    cdef double turns = (i + 1) * 0.6180339887498949
    return <Py_ssize_t>((turns - <Py_ssize_t>turns) * count)


cdef inline const double* load_target(
    const Targets* targets, Py_ssize_t number, double* buffer
) noexcept nogil:
    """Return the point, which may have been written to the buffer."""
    cdef int64_t offset = targets.offsets[number] if targets.offsets else number * targets.stride
    cdef const double* point = <const double*>(targets.base + offset)
    if not targets.on_sphere:
        return point
    to_unit_length(point, buffer, targets.n_features)
    return buffer


cdef inline const void* row_of(const Query* query, Py_ssize_t i) noexcept nogil:
    return row_at(query.rows, query.order[i] if query.order else i)


cdef inline double square_to(const Query* query, Py_ssize_t i, const double* point) noexcept nogil:
    return square_to_row(point, query.rows, query.order[i] if query.order else i)


cdef inline void consider(
    const Query* query, Py_ssize_t i, int32_t target, double square
) noexcept nogil:
    cdef bint comes_first = query.found[i] < 0 or target < query.found[i]
    if square < query.squares[i] or (square == query.squares[i] and comes_first):
        query.found[i], query.squares[i] = target, square
