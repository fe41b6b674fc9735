# The index's one kernel: dot products of a few rows with a panel of points.
#
# A panel holds PANEL points, one to a vector lane: all their first coordinates, then all their
# second ones, and so on.
from birch._core.base.vector cimport FLOAT_LANES, fma_floats, load_floats, spread_float, vfloat


cdef enum:
    PANEL_VECTORS = 2
    PANEL = PANEL_VECTORS * FLOAT_LANES
    PANEL_ROWS = 6  # their sums, a panel's vectors and a coordinate fill AVX2's 16 registers


cdef inline Py_ssize_t n_panels(Py_ssize_t n_points) noexcept nogil:
    return (n_points + PANEL - 1) // PANEL


cdef inline void add_dots(
    vfloat* sums, const float* rows, Py_ssize_t stride, Py_ssize_t n_rows, const float* panel,
    Py_ssize_t depth,
) noexcept nogil:
    """`sums` has PANEL_VECTORS for each row. n_rows is a constant wherever this is called."""
    cdef vfloat points[PANEL_VECTORS]
    cdef vfloat x
    cdef Py_ssize_t i, j, v
    for j in range(depth):
        for v in range(PANEL_VECTORS):
            points[v] = load_floats(panel + j * PANEL + v * FLOAT_LANES)
        for i in range(n_rows):
            x = spread_float(rows[i * stride + j])
            for v in range(PANEL_VECTORS):
                sums[i * PANEL_VECTORS + v] = fma_floats(x, points[v], sums[i * PANEL_VECTORS + v])
