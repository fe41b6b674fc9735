"""Log densities of rows under a mixture's components, one row to a vector lane.

Each row is centred on the component before anything is multiplied, so no offset costs digits.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY

from birch._core.base.rows cimport row_at
from birch._core.base.runtime cimport (
    CACHE_LINE, NO_MEMORY, OK, allocate, available_threads, release, threads_for,
)
from birch._core.base.vector cimport (
    DOUBLE_LANES, fma_doubles, load_doubles, spread_double, store_doubles, vdouble,
)


cdef enum:
    VECTORS = 2  # so VECTORS × COLUMNS sums are in registers
    TILE_ROWS = VECTORS * DOUBLE_LANES


cdef inline void diagonal_form(
    vdouble* sums, const double* tile, const double* mean, const double* factor, Py_ssize_t d
) noexcept nogil:
    cdef vdouble y
    cdef Py_ssize_t j, v
    for j in range(d):
        for v in range(VECTORS):
            y = load_doubles(tile + j * TILE_ROWS + v * DOUBLE_LANES) - spread_double(mean[j])
            y = y * spread_double(factor[j])
            sums[v] = fma_doubles(y, y, sums[v])


cdef inline void triangular_form(
    vdouble* sums, const double* tile, const double* mean, const double* factor, Py_ssize_t d
) noexcept nogil:
    cdef vdouble y[COLUMNS * VECTORS]
    cdef vdouble delta
    cdef Py_ssize_t first = 0, j, column, v, width = padded_width(d)
    while first < d:
        for v in range(COLUMNS * VECTORS):
            y[v] = spread_double(0)
        for j in range(min(first + COLUMNS, d)):
            for v in range(VECTORS):
                delta = load_doubles(tile + j * TILE_ROWS + v * DOUBLE_LANES)
                delta = delta - spread_double(mean[j])
                for column in range(COLUMNS):
                    y[column * VECTORS + v] = fma_doubles(
                        delta, spread_double(factor[j * width + first + column]),
                        y[column * VECTORS + v],
                    )
        for v in range(COLUMNS * VECTORS):
            sums[v % VECTORS] = fma_doubles(y[v], y[v], sums[v % VECTORS])
        first += COLUMNS


cdef void score_tile(
    const Mixture* mixture, const Rows* rows, Py_ssize_t start, Py_ssize_t n_rows, double* scores,
    Py_ssize_t* labels, double* tile,
) noexcept nogil:
    cdef vdouble sums[VECTORS]
    cdef double lanes[TILE_ROWS]
    cdef double best[TILE_ROWS]
    cdef Py_ssize_t choices[TILE_ROWS]
    cdef Py_ssize_t d = rows.n_features, c, i, j, v
    cdef const void* x
    for i in range(TILE_ROWS):
        x = row_at(rows, start + min(i, n_rows - 1))
        for j in range(d):
            tile[j * TILE_ROWS + i] = (
                (<const float*>x)[j] if rows.is_single else (<const double*>x)[j]
            )
        best[i], choices[i] = -INFINITY, 0
    for c in range(mixture.k):
        for v in range(VECTORS):
            sums[v] = spread_double(0)
        if mixture.is_diagonal:
            diagonal_form(sums, tile, mixture.means + c * d, mixture.factors + c * d, d)
        else:
            triangular_form(
                sums, tile, mixture.means + c * d, mixture.factors + c * d * padded_width(d), d
            )
        for v in range(VECTORS):
            store_doubles(&lanes[v * DOUBLE_LANES], fma_doubles(
                sums[v], spread_double(-0.5), spread_double(mixture.constants[c])
            ))
        for i in range(TILE_ROWS):
            choices[i] = c if lanes[i] > best[i] else choices[i]
            best[i] = max(lanes[i], best[i])
        if scores != NULL:
            for i in range(n_rows):
                scores[(start + i) * mixture.k + c] = lanes[i]
    if labels != NULL:
        for i in range(n_rows):
            labels[start + i] = choices[i]


cdef Status score_rows(
    const Mixture* mixture, const Rows* rows, Py_ssize_t n_rows, double* scores, Py_ssize_t* labels,
    int n_threads,
) noexcept nogil:
    """Write the n_rows × k scores, each row's best component, or both; NULL skips either."""
    cdef Py_ssize_t d = rows.n_features, task
    cdef Py_ssize_t tile_size = (d + 1) * TILE_ROWS + CACHE_LINE // sizeof(double)  # threads apart
    n_threads = threads_for(<double>n_rows * mixture.k * d, available_threads(n_threads))
    cdef double* tiles = <double*>allocate(tile_size, n_threads * sizeof(double))
    if tiles == NULL:
        return NO_MEMORY
    cdef Py_ssize_t n_tasks = (n_rows + TILE_ROWS - 1) // TILE_ROWS
    for task in prange(n_tasks, num_threads=n_threads, schedule="static"):
        score_tile(
            mixture, rows, task * TILE_ROWS, min(TILE_ROWS, n_rows - task * TILE_ROWS), scores,
            labels, tiles + threadid() * tile_size,
        )
    release(tiles)
    return OK
