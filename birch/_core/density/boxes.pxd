# Features in nested boxes: a k-d tree, whose leaves look around a leaf at a time.
#
# The index cannot serve here. It would have to pass over whole components of the spanning tree,
# and its cells know nothing of their members.
from libc.stdint cimport int32_t

from birch._core.base.runtime cimport Status, Watch
from birch._core.geometry.tables cimport Points


cdef enum:
    LEAF = 16  # features at most; one panel of the table of distances

# Node i has the children 2i + 1 and 2i + 2, and the last n_leaves nodes are the leaves.
cdef struct Boxes:
    Py_ssize_t count, d, n_leaves
    double* means  # by place; also the start of the allocation
    double* corners  # for each node, the low one and then the high one
    int32_t* order  # the feature at each place

cdef struct Stretch:
    Py_ssize_t start
    Py_ssize_t stop

# What a leaf asks on its way. `context` is the asker's own.
cdef struct Walker:
    void* context
    # Whether a node, at this squared distance from the leaf's box, may hold anything of use.
    bint (*wants)(void* context, Py_ssize_t node, double square) noexcept nogil
    # Hear the squared distances to another leaf's members: LEAF columns for each own member.
    void (*meet)(void* context, Stretch others, const double* squares) noexcept nogil

# Does the work of one leaf, on one of the threads.
ctypedef void (*LeafJob)(void* context, Py_ssize_t leaf, int thread) noexcept nogil


cdef inline Stretch members_of(const Boxes* boxes, Py_ssize_t leaf) noexcept nogil:
    return Stretch(leaf * boxes.count // boxes.n_leaves, (leaf + 1) * boxes.count // boxes.n_leaves)


cdef inline Py_ssize_t node_of(const Boxes* boxes, Py_ssize_t leaf) noexcept nogil:
    return boxes.n_leaves - 1 + leaf


cdef Status open_boxes(Boxes* boxes, Points features, Py_ssize_t d) noexcept nogil
cdef void close_boxes(Boxes* boxes) noexcept nogil
cdef void walk_from(const Boxes* boxes, Py_ssize_t leaf, Walker walker) noexcept nogil
cdef Status for_each_leaf(
    const Boxes* boxes, LeafJob job, void* context, int n_threads, Watch* watch
) noexcept nogil
