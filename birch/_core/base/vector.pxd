# Cython takes the vector types for scalars, so arithmetic on them passes through to C.
from libc.stdint cimport int32_t, int8_t, uint64_t

from birch._core.base.runtime cimport CACHE_LINE

cdef extern from "vector.h" nogil:
    enum:
        FLOAT_LANES
        DOUBLE_LANES
        QUADS
        CODE_LIMIT

    ctypedef float vfloat
    ctypedef double vdouble
    ctypedef int vint
    ctypedef float quad

    vfloat load_floats(const float*)
    vdouble load_doubles(const double*)
    vdouble load_widened(const float*)
    vint load_ints(const int32_t*)
    void store_floats(float*, vfloat)
    void store_doubles(double*, vdouble)
    void store_ints(int32_t*, vint)
    void store_bytes(int8_t*, vint)
    vfloat spread_float(float)
    vdouble spread_double(double)
    vint spread_int(int32_t)

    vint bits_of(vfloat)
    vfloat floats_of(vint)
    int32_t word_of_float(float)
    float float_of_word(int32_t)
    vfloat ints_to_floats(vint)
    vfloat abs_floats(vfloat)
    vdouble abs_doubles(vdouble)
    vint less_floats(vfloat, vfloat)
    vint less_ints(vint, vint)
    unsigned sign_bits(vfloat)  # one bit for each lane
    int lowest_bit(uint64_t)
    int count_bits(uint64_t)
    bint any_bits(vint)
    vint majority(vint, vint, vint)  # of each bit
    vint select_ints(vint mask, vint, vint)
    vfloat fma_floats(vfloat, vfloat, vfloat)
    vdouble fma_doubles(vdouble, vdouble, vdouble)
    vdouble min_doubles(vdouble, vdouble)
    vint min_ints(vint, vint)
    vint max_ints(vint, vint)

    vint add_byte_products(vint sums, vint unsigned_bytes, vint signed_bytes)
    float sum_floats(vfloat)
    double sum_doubles(vdouble)
    int32_t sum_ints(vint)
    double least_double(vdouble)
    int32_t least_int(vint)

    vfloat narrow_doubles(const double* x, const double* origin, double scale)
    quad narrow_quad(const double* x, const double* origin, double scale)
    quad narrow_pairs(const double* a, const double* b, const double* origin, double scale)
    quad load_quad(const float*)
    void store_quad(float*, quad)
    quad sum_quads(vfloat)
    quad least_quads(vint)
    vfloat join_quads(const quad*)
    vfloat even_lanes(vfloat, vfloat)  # in each quad, two of the first and two of the second
    vfloat odd_lanes(vfloat, vfloat)
    void transpose_quads(vfloat*)

    void prefetch(const void*)


ctypedef fused real:
    float
    double


cdef inline void prefetch_span(const void* start, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t at = 0
    while at < n_bytes:
        prefetch(<const char*>start + at)
        at += CACHE_LINE
    prefetch(<const char*>start + n_bytes - 1)


cdef inline vdouble load_reals(const real* values) noexcept nogil:
    if real is float:
        return load_widened(values)
    else:
        return load_doubles(values)
