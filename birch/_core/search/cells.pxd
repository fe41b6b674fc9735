from libc.float cimport FLT_EPSILON
from libc.stdint cimport int32_t

from birch._core.base.runtime cimport Status, Watch
from birch._core.search.frame cimport Frame
from birch._core.search.panels cimport PANEL
from birch._core.search.targets cimport Targets


cdef enum:
    MOST_CELLS = 1024  # their table of distances then takes 4 MiB

# The keys of some targets, each in the cell of the centre nearest to it. It never changes.
cdef struct Cells:
    Py_ssize_t count
    Py_ssize_t width  # of the centres, which the keys' leading coordinates are compared with
    Py_ssize_t padded  # to whole pairs of panels
    float* centres  # one after another; also the start of the allocation
    float* columns  # the same, a coordinate at a time; the padding lies far away
    float* radii
    float* between  # count × count
    int32_t* starts  # each cell's first panel, and then the end

    # A panel starts with the keys' squared lengths through each stage, less their rounding. Keys
    # follow, times −2. Unless projected, they are taken from the cell's centre, so little cancels.
    float* panels
    int32_t* numbers  # of the target in each lane; also the start of the panels' allocation


cdef inline float rounding_of(Py_ssize_t width) noexcept nogil:
    """Bound the relative error of a float32 sum over a key, and of a few more steps."""
    return (width + 8) * FLT_EPSILON


cdef inline Py_ssize_t panel_floats(const Frame* frame) noexcept nogil:
    return (frame.n_stages + frame.width) * PANEL


cdef Status fill_cells(
    Cells* cells, const Frame* frame, const Targets* targets, const int32_t* numbers,
    Py_ssize_t count, int n_threads, Watch* watch,
) noexcept nogil
cdef void release_cells(Cells* cells) noexcept nogil
cdef int32_t nearest_cell(const Cells* cells, const float* key, float* squares) noexcept nogil
