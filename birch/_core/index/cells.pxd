from libc.stdint cimport int32_t

from birch._core.base.runtime cimport Status, Watch
from birch._core.index.frame cimport Frame
from birch._core.index.grids cimport Grid
from birch._core.index.targets cimport Targets


cdef enum:
    MOST_CELLS = 1024  # their table of distances then takes 4 MiB

# The keys of some targets, each in the cell of the centre nearest to it. It never changes.
cdef struct Cells:
    Py_ssize_t count
    Py_ssize_t width  # of the centres, which the keys' leading coordinates are compared with
    Py_ssize_t padded  # to whole vectors
    # For each cell, and then the one that cells share unless their own is much finer. This is the
    # start of the allocation.
    Grid* grids
    float* origins  # of the grids
    float* centres  # one after another
    float* columns  # the same, a coordinate at a time; the padding lies far away
    float* radii
    float* between  # count × padded
    int32_t* starts  # each cell's first panel, and then the end

    int32_t* panels
    int32_t* numbers  # of the target in each lane, or −1; also the start of the panels' allocation
    Py_ssize_t n_lanes

# The targets that go into new cells.
cdef struct Filing:
    const int32_t* numbers
    Py_ssize_t count
    float* known_keys  # by number, or NULL
    Py_ssize_t n_unknown  # the first so many need new keys, which then become known


cdef inline const Grid* shared_grid(const Cells* cells) noexcept nogil:
    return cells.grids + cells.count


cdef inline bint shares_grid(const Cells* cells, Py_ssize_t cell) noexcept nogil:
    return cells.grids[cell].origin == shared_grid(cells).origin


cdef Status fill_cells(
    Cells* cells, const Frame* frame, const Targets* targets, Filing filing, int n_threads,
    Watch* watch,
) noexcept nogil
cdef void release_cells(Cells* cells) noexcept nogil
cdef void find_homes(
    const Cells* cells, const float* keys, Py_ssize_t stride, Py_ssize_t n_keys, int32_t* homes,
    float* squares,
) noexcept nogil
