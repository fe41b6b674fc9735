# Score a tile of rows against keys. The scores come out one row to a vector lane.
#
# Narrow rows are transposed into lanes, so that no sum ever crosses lanes. For wide rows that
# costs more than it saves: they stay as they are, and their dot products run along the row.
from birch._core.base.runtime cimport CACHE_LINE
from birch._core.base.vector cimport (
    FLOAT_LANES, QUADS, abs_floats, even_lanes, fma_floats, join_quads, load_floats, load_quad,
    narrow_pairs, narrow_quad, odd_lanes, prefetch, quad, real, spread_float, store_floats,
    store_quad, sum_quads, transpose_quads, vfloat,
)
from birch._core.search.keys cimport KEYS_AT_ONCE, Keys


cdef enum:
    ROW_VECTORS = 2  # so ROW_VECTORS × KEYS_AT_ONCE sums are in registers
    TILE_ROWS = ROW_VECTORS * FLOAT_LANES
    DOT_ROWS = 4  # DOT_ROWS × DOT_KEYS sums, the keys and a row fill 16 registers
    DOT_KEYS = 3

# The rows to come, which are fetched from memory while these are being scored.
cdef struct Ahead:
    const char* rows[TILE_ROWS]
    Py_ssize_t n_bytes  # in a row


cdef inline quad quad_of(const real* x, const real* origin, double scale) noexcept nogil:
    """Doubles enter the frame before they are narrowed; floats wait for `into_frame`."""
    if real is float:
        return load_quad(x)
    else:
        return narrow_quad(x, origin, scale)


cdef inline vfloat into_frame(vfloat column, const real* origin, double scale) noexcept nogil:
    if real is float:
        return (column - spread_float(origin[0])) * spread_float(<float>scale)
    else:
        return column


cdef inline void load_pairs(
    float* tile, const double** x, const double* origin, double scale, Py_ssize_t j
) noexcept nogil:
    """Write the columns j and j + 1."""
    cdef quad quads[QUADS]
    cdef vfloat halves[2]
    cdef Py_ssize_t half, part, row
    for half in range(2):
        for part in range(QUADS):
            row = 4 * part + 2 * half
            quads[part] = narrow_pairs(x[row] + j, x[row + 1] + j, origin + j, scale)
        halves[half] = join_quads(quads)
    store_floats(tile + j * TILE_ROWS, even_lanes(halves[0], halves[1]))
    store_floats(tile + (j + 1) * TILE_ROWS, odd_lanes(halves[0], halves[1]))


cdef inline void load_lanes(
    float* tile, const real** rows, const real* origin, double scale, Py_ssize_t d
) noexcept nogil:
    """Write FLOAT_LANES rows into the tile in the keys' frame, one row to a lane."""
    cdef const real* x[FLOAT_LANES]
    cdef quad quads[QUADS]
    cdef vfloat block[4]
    cdef real column[4]
    cdef real column_origin[4]
    cdef Py_ssize_t i, j, part
    for i in range(FLOAT_LANES):
        x[i] = rows[i]  # a copy that no store can alias stays in registers
    if real is double:
        if d == 2 or d == 3:
            for j in range(d - 1):
                load_pairs(tile, x, origin, scale, j)
            return
    if d < 4:
        for j in range(d):
            for part in range(QUADS):
                for i in range(4):
                    column[i], column_origin[i] = x[4 * part + i][j], origin[j]
                quads[part] = quad_of(&column[0], &column_origin[0], scale)
            store_floats(tile + j * TILE_ROWS, into_frame(join_quads(quads), origin + j, scale))
        return
    j = 0
    while j < d:
        j = min(j, d - 4)  # the last four columns may overlap the ones before
        for i in range(4):
            for part in range(QUADS):
                quads[part] = quad_of(x[4 * part + i] + j, origin + j, scale)
            block[i] = join_quads(quads)
        transpose_quads(block)
        for i in range(4):
            store_floats(tile + (j + i) * TILE_ROWS, into_frame(block[i], origin + j + i, scale))
        j += 4


cdef inline void tile_norms(
    vfloat* norms, const float* tile, Py_ssize_t d, bint is_manhattan
) noexcept nogil:
    cdef vfloat sums[4 * ROW_VECTORS]
    cdef vfloat x
    cdef Py_ssize_t j, v, whole = d // 4 * 4
    for v in range(4 * ROW_VECTORS):
        sums[v] = spread_float(0)
    for j in range(0, whole, 4):
        for v in range(4 * ROW_VECTORS):
            x = load_floats(tile + j * TILE_ROWS + v * FLOAT_LANES)
            sums[v] = sums[v] + abs_floats(x) if is_manhattan else fma_floats(x, x, sums[v])
    for v in range(ROW_VECTORS):
        norms[v] = spread_float(0)
        for j in range(4):
            norms[v] = norms[v] + sums[j * ROW_VECTORS + v]
        for j in range(whole, d):
            x = load_floats(tile + j * TILE_ROWS + v * FLOAT_LANES)
            norms[v] = norms[v] + abs_floats(x) if is_manhattan else fma_floats(x, x, norms[v])


cdef inline void score_lanes(
    vfloat* scores, const Keys* keys, Py_ssize_t first, const float* tile, const vfloat* norms,
    const Ahead* ahead, Py_ssize_t d, bint is_manhattan,
) noexcept nogil:
    """Compute |x|² + |k|² − 2x·k, or Σ|x − k|, for KEYS_AT_ONCE keys."""
    cdef const float* values = keys.values + first * d
    cdef vfloat x[ROW_VECTORS]
    cdef vfloat key
    cdef Py_ssize_t j, k, v, at, byte = first // KEYS_AT_ONCE * 2 * CACHE_LINE
    if d > 3 and byte < ahead.n_bytes + CACHE_LINE:
        for j in range(TILE_ROWS):
            prefetch(ahead.rows[j] + min(byte, ahead.n_bytes - 1))
            prefetch(ahead.rows[j] + min(byte + CACHE_LINE, ahead.n_bytes - 1))
    for k in range(KEYS_AT_ONCE):
        key = spread_float(keys.norms[first + k])
        for v in range(ROW_VECTORS):
            scores[k * ROW_VECTORS + v] = key if is_manhattan else key + norms[v]
    for j in range(d):
        for v in range(ROW_VECTORS):
            x[v] = load_floats(tile + j * TILE_ROWS + v * FLOAT_LANES)
        for k in range(KEYS_AT_ONCE):
            key = spread_float(values[k * d + j])
            for v in range(ROW_VECTORS):
                at = k * ROW_VECTORS + v
                if is_manhattan:
                    scores[at] = scores[at] + abs_floats(x[v] - key)
                else:
                    scores[at] = fma_floats(x[v], key, scores[at])


cdef inline void dot_rows(
    float* dots, const Keys* keys, Py_ssize_t n_keys, const float* tile, const char** ahead,
    Py_ssize_t item_size,
) noexcept nogil:
    """Write −2x·k for DOT_ROWS rows, into a table with TILE_ROWS columns and a row per key."""
    cdef vfloat sums[DOT_KEYS * DOT_ROWS]
    cdef vfloat values[DOT_KEYS]
    cdef const float* key[DOT_KEYS]
    cdef const char* next_rows[2]
    cdef vfloat x
    cdef Py_ssize_t first = 0, stride = keys.stride, i, j, k
    while first < n_keys:
        for k in range(DOT_KEYS):
            key[k] = keys.values + min(first + k, n_keys - 1) * stride
        for i in range(2):
            next_rows[i] = ahead[(2 * first // DOT_KEYS + i) % DOT_ROWS]
        for i in range(DOT_KEYS * DOT_ROWS):
            sums[i] = spread_float(0)
        j = 0
        while j < stride:
            for i in range(2):
                prefetch(next_rows[i] + j * item_size)
            for k in range(DOT_KEYS):
                values[k] = load_floats(key[k] + j)
            for i in range(DOT_ROWS):
                x = load_floats(tile + i * stride + j)
                for k in range(DOT_KEYS):
                    sums[k * DOT_ROWS + i] = fma_floats(x, values[k], sums[k * DOT_ROWS + i])
            j += FLOAT_LANES
        for k in range(DOT_KEYS):
            transpose_quads(&sums[k * DOT_ROWS])
            i = k * DOT_ROWS
            store_quad(
                dots + min(first + k, n_keys - 1) * TILE_ROWS,
                sum_quads((sums[i] + sums[i + 1]) + (sums[i + 2] + sums[i + 3])),
            )
        first += DOT_KEYS


cdef inline void score_dots(
    vfloat* scores, const Keys* keys, Py_ssize_t first, const float* dots, const vfloat* norms
) noexcept nogil:
    cdef Py_ssize_t k, v
    for k in range(KEYS_AT_ONCE):
        for v in range(ROW_VECTORS):
            scores[k * ROW_VECTORS + v] = (
                spread_float(keys.norms[first + k]) + norms[v]
                + load_floats(dots + (first + k) * TILE_ROWS + v * FLOAT_LANES)
            )
