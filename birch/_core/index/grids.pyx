"""Fit a grid to some keys, and write them into panels as it shows them."""

from libc.math cimport hypot

from birch._core.base.ranks cimport value_of_rank
from birch._core.base.vector cimport float_of_word
from birch._core.index.frame cimport key_radius
from birch._core.index.targets cimport spread_over


cdef enum:
    GRID_SAMPLE = 15  # keys, of which no stray one sways the origin or the extent
    USUAL_RANK = 11  # among their extents

cdef float HEADROOM = 1.25  # beyond the usual extent; to clip a few keys costs less than more would
cdef float ROW_DEVIATIONS = 3  # of a row from its nearest key, along an axis
cdef float LEAST_EXTENT = 1e-18  # keeps the steps of the farthest key within float32


cdef inline float median_of(const float** keys, Py_ssize_t j) noexcept nogil:
    return middle(keys[0][j], keys[1][j], keys[2][j])


cdef inline float middle(float a, float b, float c) noexcept nogil:
    return max(min(a, b), min(max(a, b), c))


cdef inline float extent_of(const float* key, const float* origin, Py_ssize_t width) noexcept nogil:
    cdef int32_t most = word_of_float(LEAST_EXTENT)
    cdef Py_ssize_t j
    for j in range(width):  # positive floats order as their bits do, and integers vectorise
        most = max(most, word_of_float(abs(key[j] - origin[j])))
    return float_of_word(most)


cdef Grid fit_grid(const Frame* frame, Members members, float* origin) noexcept nogil:
    """Write an origin among one or more keys, and return a grid that holds most of them,
    and the rows within the frame's reach of those."""
    cdef const float* keys[GRID_SAMPLE]
    cdef double extents[GRID_SAMPLE]
    cdef Py_ssize_t i, j
    for i in range(GRID_SAMPLE):
        keys[i] = key_of(frame, members, spread_over(i, members.count))
    for j in range(frame.width):  # Tukey's ninther
        origin[j] = middle(median_of(keys, j), median_of(&keys[3], j), median_of(&keys[6], j))
    for i in range(GRID_SAMPLE):
        extents[i] = extent_of(keys[i], origin, frame.width)
    cdef double extent = HEADROOM * value_of_rank(extents, GRID_SAMPLE, USUAL_RANK)
    cdef double deviation = key_radius(frame, frame.squared_reach / frame.n_features, 0)
    extent = hypot(extent, ROW_DEVIATIONS * deviation)
    return Grid(origin, <float>(<int>CODE_LIMIT / extent), 0)


cdef void write_panels(
    const Frame* frame, Grid* grid, Members members, int32_t* panels, int32_t* scratch
) noexcept nogil:
    """Also note the grid's error. `scratch` holds the words of one key."""
    cdef Py_ssize_t size = panel_words(frame), head = head_words(frame), i, j
    cdef int32_t* lane = panels + (members.count - 1) // PANEL * size
    cdef Sight sight
    sight.words = scratch
    if members.count % PANEL:  # the last panel has lanes to spare
        memset(lane, 0, size * sizeof(int32_t))
        for j in range(frame.n_stages * PANEL):
            lane[j] = far_word(frame.is_coded)
    for i in range(members.count):
        view_on_grid(frame, grid, key_of(frame, members, i), &sight, frame.is_coded)
        grid.error, lane = max(grid.error, sight.error), panels + i // PANEL * size + i % PANEL
        for j in range(frame.n_stages):
            lane[j * PANEL] = sight.halves[j]
        if frame.is_coded:
            lane[frame.n_stages * PANEL] = word_of_float(sight.excess)
        for j in range(n_words(frame)):
            lane[head + j * PANEL] = facing_word(sight.words[j], frame.is_coded)
