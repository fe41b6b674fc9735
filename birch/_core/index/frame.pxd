from libc.float cimport FLT_EPSILON
from libc.math cimport sqrt

from birch._core.base.runtime cimport Status
from birch._core.base.vector cimport real
from birch._core.index.targets cimport Targets


cdef enum:
    NARROW = 32  # features, up to which a projection or a rounding to bytes saves too little
    FEWEST_PROJECTED = 4096  # targets; among fewer, finding the axes costs more than they save
    STAGE_AXES = 8  # a scan first looks at a panel through some stages of so many, then through all
    MOST_AXES = 128  # beyond these the spectrum is flat, and finding them takes long
    MOST_STAGES = MOST_AXES // STAGE_AXES
    CELL_AXES = 32  # cells go by no more of the leading axes, which hold what there is to split

# A map from points to short float32 keys that never lie further apart than the points do. Wide
# points are projected on their leading principal axes.
cdef struct Frame:
    Py_ssize_t n_features
    Py_ssize_t width  # of a key
    Py_ssize_t stride  # from one key to the next
    double* origin  # NULL until the frame is fitted
    double scale
    float* basis  # the axes, in panels; NULL if keys keep all features
    bint is_coded  # keys are compared in 8 bits; always, if there is a basis
    Py_ssize_t n_stages  # 1 without a basis
    float stage_squares[MOST_STAGES]  # within which few keys lie, by the axes up to each stage
    double error  # rounding moves a key by at most this share of its point's length
    double squared_reach  # the squared distances that it was fitted to search within
    double squared_cap  # beyond this, too many keys are near for it to help
    Py_ssize_t n_fitted  # the targets that there were


cdef inline double place_in_frame(const Frame* frame, const real* x, float* out) noexcept nogil:
    """Shift and scale a point, and return its length. Clipping brings no two points apart."""
    cdef float limit = 1e14  # a million squares of it fit in float32
    cdef float sums[16]
    cdef const double* origin = frame.origin  # copies, which no store can alias
    cdef double square = 0, scale = frame.scale
    cdef Py_ssize_t d = frame.n_features, whole = d // 16 * 16, j, lane
    for j in range(d):
        out[j] = max(min(<float>((x[j] - origin[j]) * scale), limit), -limit)
    if whole:
        for lane in range(16):
            sums[lane] = 0
        for j in range(0, whole, 16):
            for lane in range(16):
                sums[lane] += out[j + lane] * out[j + lane]
        for lane in range(16):
            square += sums[lane]
    for j in range(whole, d):
        square += <double>out[j] * out[j]
    return sqrt(square)


cdef inline float rounding_of(Py_ssize_t width) noexcept nogil:
    """Bound the relative error of a float32 sum over a key, and of a few more steps."""
    return (width + 8) * FLT_EPSILON


cdef inline Py_ssize_t axes_through(const Frame* frame, Py_ssize_t stage) noexcept nogil:
    return (stage + 1) * STAGE_AXES if frame.basis != NULL else frame.width


cdef inline Py_ssize_t cell_width(const Frame* frame) noexcept nogil:
    return min(frame.width, CELL_AXES) if frame.basis != NULL else frame.width


cdef inline double key_radius(const Frame* frame, double square, double length) noexcept nogil:
    """Return how far from the key of a point of this length the keys within √square can lie."""
    return min(sqrt(square) * frame.scale * (1 + 2 * frame.error) + 2 * frame.error * length, 1e18)


cdef Status fit_frame(
    Frame* frame, const Targets* targets, double squared_reach, int n_threads
) noexcept nogil
cdef void release_frame(Frame* frame) noexcept nogil
cdef void project(
    const Frame* frame, const float* placed, Py_ssize_t n_rows, float* keys
) noexcept nogil
