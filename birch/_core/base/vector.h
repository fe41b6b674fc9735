/* Vectors of the target's native width, and the primitives that C's operators lack. */
#ifndef BIRCH_VECTOR_H
#define BIRCH_VECTOR_H

#include <stdint.h>
#include <string.h>

/* Kernels pass constants to inline functions to specialise them, so inlining is not optional. */
#ifdef BIRCH_VECTORISED
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline, unused))
#endif
#define PRIMITIVE static inline __attribute__((always_inline, unused))

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#define X86(name) _mm512_##name
#define X86_INT __m512i
#define EACH_QUAD(f) f(0), f(4), f(8), f(12)
#define EACH_DOUBLE(p) p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7]
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#define X86(name) _mm256_##name
#define X86_INT __m256i
#define EACH_QUAD(f) f(0), f(4)
#define EACH_DOUBLE(p) p[0], p[1], p[2], p[3]
#else
#define VECTOR_BYTES 16
#define EACH_QUAD(f) f(0)
#define EACH_DOUBLE(p) p[0], p[1]
#endif

enum { FLOAT_LANES = VECTOR_BYTES / 4, DOUBLE_LANES = VECTOR_BYTES / 8, QUADS = VECTOR_BYTES / 16 };

typedef float vfloat __attribute__((vector_size(VECTOR_BYTES)));
typedef double vdouble __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vint __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t vlong __attribute__((vector_size(VECTOR_BYTES)));
typedef float quad __attribute__((vector_size(16)));
typedef double pair __attribute__((vector_size(16)));
typedef double wide_quad __attribute__((vector_size(32)));

/* A vector at any address. */
#define AT(type, p) (((struct __attribute__((packed, may_alias)) { type value; } *)(p))->value)
PRIMITIVE vfloat load_floats(const float *p) { return AT(vfloat, p); }
PRIMITIVE vdouble load_doubles(const double *p) { return AT(vdouble, p); }
PRIMITIVE vdouble load_widened(const float *p) { return (vdouble){EACH_DOUBLE(p)}; }
PRIMITIVE vint load_ints(const int32_t *p) { return AT(vint, p); }
PRIMITIVE void store_floats(float *p, vfloat v) { AT(vfloat, p) = v; }
PRIMITIVE void store_doubles(double *p, vdouble v) { AT(vdouble, p) = v; }
PRIMITIVE void store_ints(int32_t *p, vint v) { AT(vint, p) = v; }
PRIMITIVE void prefetch(const void *p) { __builtin_prefetch(p, 0, 2); }
PRIMITIVE vfloat spread_float(float x) { return x - (vfloat){0}; }
PRIMITIVE vdouble spread_double(double x) { return x - (vdouble){0}; }
PRIMITIVE vint spread_int(int32_t x) { return x - (vint){0}; }
PRIMITIVE vint bits_of(vfloat v) { return (vint)v; }
PRIMITIVE vfloat floats_of(vint v) { return (vfloat)v; }
PRIMITIVE int32_t word_of_float(float x) { return AT(int32_t, &x); }
PRIMITIVE float float_of_word(int32_t x) { return AT(float, &x); }
PRIMITIVE vfloat ints_to_floats(vint v) { return __builtin_convertvector(v, vfloat); }
PRIMITIVE vfloat abs_floats(vfloat v) { return (vfloat)((vint)v & INT32_MAX); }
PRIMITIVE vdouble abs_doubles(vdouble v) { return (vdouble)((vlong)v & INT64_MAX); }
PRIMITIVE vint less_floats(vfloat a, vfloat b) { return a < b; }
PRIMITIVE vint less_ints(vint a, vint b) { return a < b; }
PRIMITIVE int lowest_bit(uint64_t bits) { return __builtin_ctzll(bits); }
PRIMITIVE int count_bits(uint64_t bits) { return __builtin_popcountll(bits); }
PRIMITIVE vint select_ints(vint mask, vint a, vint b) { return (mask & a) | (~mask & b); }

#ifdef X86
#include <immintrin.h>
PRIMITIVE vfloat fma_floats(vfloat a, vfloat b, vfloat c) { return X86(fmadd_ps)(a, b, c); }
PRIMITIVE vdouble fma_doubles(vdouble a, vdouble b, vdouble c) { return X86(fmadd_pd)(a, b, c); }
PRIMITIVE vdouble min_doubles(vdouble a, vdouble b) { return X86(min_pd)(a, b); }
PRIMITIVE vint min_ints(vint a, vint b) { return (vint)X86(min_epi32)((X86_INT)a, (X86_INT)b); }
PRIMITIVE vint max_ints(vint a, vint b) { return (vint)X86(max_epi32)((X86_INT)a, (X86_INT)b); }
#if VECTOR_BYTES == 64
PRIMITIVE unsigned sign_bits(vfloat v) { return _mm512_movepi32_mask((X86_INT)v); }
#else
PRIMITIVE unsigned sign_bits(vfloat v) { return _mm256_movemask_ps(v); }
#endif
#elif defined(__aarch64__)
#include <arm_neon.h>
PRIMITIVE unsigned sign_bits(vfloat v) {
    return (unsigned)vaddvq_s32((int32x4_t)(((vint)v >> 31) & (vint){1, 2, 4, 8}));
}
PRIMITIVE vfloat fma_floats(vfloat a, vfloat b, vfloat c) { return vfmaq_f32(c, a, b); }
PRIMITIVE vdouble fma_doubles(vdouble a, vdouble b, vdouble c) { return vfmaq_f64(c, a, b); }
PRIMITIVE vdouble min_doubles(vdouble a, vdouble b) { return vbslq_f64(vcltq_f64(a, b), a, b); }
PRIMITIVE vint min_ints(vint a, vint b) { return vminq_s32(a, b); }
PRIMITIVE vint max_ints(vint a, vint b) { return vmaxq_s32(a, b); }
#else
PRIMITIVE unsigned sign_bits(vfloat v) {
    vint bits = ((vint)v < 0) & (vint){1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
}
PRIMITIVE vfloat fma_floats(vfloat a, vfloat b, vfloat c) { return a * b + c; }
PRIMITIVE vdouble fma_doubles(vdouble a, vdouble b, vdouble c) { return a * b + c; }
PRIMITIVE vdouble min_doubles(vdouble a, vdouble b) {
    vlong less = (vlong)(a < b);
    return (vdouble)((less & (vlong)a) | (~less & (vlong)b));
}
PRIMITIVE vint min_ints(vint a, vint b) { return select_ints(a < b, a, b); }
PRIMITIVE vint max_ints(vint a, vint b) { return select_ints(a < b, b, a); }
#endif

#if VECTOR_BYTES == 64
PRIMITIVE int any_bits(vint v) { return _mm512_test_epi32_mask((X86_INT)v, (X86_INT)v) != 0; }
PRIMITIVE vint majority(vint a, vint b, vint c) {
    return (vint)_mm512_ternarylogic_epi32((X86_INT)a, (X86_INT)b, (X86_INT)c, 0xe8);
}
#else
PRIMITIVE int any_bits(vint v) { return sign_bits((vfloat)(v != 0)) != 0; }
PRIMITIVE vint majority(vint a, vint b, vint c) { return (a & b) | (c & (a ^ b)); }
#endif

/* Add to each lane the four products of its bytes: those of `a` from 0 to 2 * CODE_LIMIT, and those
 * of `b` within CODE_LIMIT of 0. Without VNNI, two such products must fit in 16 bits. */
#if VECTOR_BYTES == 64
enum { CODE_LIMIT = 127 };
PRIMITIVE vint add_byte_products(vint sums, vint a, vint b) {
    return (vint)_mm512_dpbusd_epi32((X86_INT)sums, (X86_INT)a, (X86_INT)b);
}
#elif VECTOR_BYTES == 32
enum { CODE_LIMIT = 90 };
PRIMITIVE vint add_byte_products(vint sums, vint a, vint b) {
    X86_INT pairs = _mm256_maddubs_epi16((X86_INT)a, (X86_INT)b);
    return sums + (vint)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}
#elif defined(__aarch64__)
enum { CODE_LIMIT = 63 }; /* so that `a` fits in signed bytes too */
PRIMITIVE vint add_byte_products(vint sums, vint a, vint b) {
#ifdef __ARM_FEATURE_DOTPROD
    return vdotq_s32(sums, (int8x16_t)a, (int8x16_t)b);
#else
    int16x8_t low = vmull_s8(vget_low_s8((int8x16_t)a), vget_low_s8((int8x16_t)b));
    return vpadalq_s16(sums, vpaddq_s16(low, vmull_high_s8((int8x16_t)a, (int8x16_t)b)));
#endif
}
#else
enum { CODE_LIMIT = 90 };
typedef int16_t vshort __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vushort __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vuint __attribute__((vector_size(VECTOR_BYTES)));
PRIMITIVE vint add_byte_products(vint sums, vint a, vint b) {
    vshort low = (vshort)((vushort)a & 255) * ((vshort)((vushort)b << 8) >> 8);
    vint pairs = (vint)(low + (vshort)((vushort)a >> 8) * ((vshort)b >> 8));
    return sums + (pairs >> 16) + ((vint)((vuint)pairs << 16) >> 16);
}
#endif

/* Write each lane, which fits in one, as a byte. */
PRIMITIVE void store_bytes(int8_t *p, vint v) {
#if VECTOR_BYTES == 32 /* GCC would take them out one by one */
    __m128i high = _mm256_extracti128_si256((X86_INT)v, 1);
    __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128((X86_INT)v), high);
    _mm_storel_epi64((__m128i *)p, _mm_packs_epi16(shorts, shorts));
#else
    typedef int8_t bytes __attribute__((vector_size(FLOAT_LANES)));
    AT(bytes, p) = __builtin_convertvector(v, bytes);
#endif
}

/* Fold the lanes pairwise, in an order that the compiler cannot change. */
#define FOLD(name, scalar, vector, combined)                                  \
    PRIMITIVE scalar name(vector v) {                                         \
        scalar lanes[sizeof v / sizeof(scalar)];                              \
        memcpy(lanes, &v, sizeof v);                                          \
        _Pragma("GCC unroll 4")                                               \
        for (int half = sizeof v / sizeof(scalar) / 2; half; half /= 2)       \
            for (int i = 0; i < half; i++) {                                  \
                scalar a = lanes[i], b = lanes[i + half];                     \
                lanes[i] = combined;                                          \
            }                                                                 \
        return lanes[0];                                                      \
    }
FOLD(sum_floats, float, vfloat, a + b)
FOLD(least_double, double, vdouble, a < b ? a : b)
FOLD(least_int, int32_t, vint, a < b ? a : b)
#ifdef X86 /* in the same order, but GCC would take the last step through memory */
PRIMITIVE double sum_doubles(vdouble v) {
#if VECTOR_BYTES == 64
    __m256d four = _mm512_castpd512_pd256(v) + _mm512_extractf64x4_pd(v, 1);
#else
    __m256d four = v;
#endif
    __m128d two = _mm256_castpd256_pd128(four) + _mm256_extractf128_pd(four, 1);
    return _mm_cvtsd_f64(two + _mm_unpackhi_pd(two, two));
}
#else
FOLD(sum_doubles, double, vdouble, a + b)
#endif

/* (x - origin) * scale for a whole vector of float32. */
PRIMITIVE vfloat narrow_doubles(const double *x, const double *origin, double scale) {
    vdouble low = (load_doubles(x) - load_doubles(origin)) * scale;
    vdouble high = (load_doubles(x + DOUBLE_LANES) - load_doubles(origin + DOUBLE_LANES)) * scale;
    return (vfloat){EACH_DOUBLE(low), EACH_DOUBLE(high)};
}

/* Quads: four consecutive values of a row, in float32. */
PRIMITIVE quad narrow_quad(const double *x, const double *origin, double scale) {
    return __builtin_convertvector((AT(wide_quad, x) - AT(wide_quad, origin)) * scale, quad);
}
PRIMITIVE quad narrow_pairs(const double *a, const double *b, const double *origin, double scale) {
    pair low = AT(pair, a), high = AT(pair, b);
    wide_quad both = {low[0], low[1], high[0], high[1]};
#ifdef X86 /* GCC would load the four one by one */
    both = _mm256_set_m128d(high, low);
#endif
    wide_quad origins = {origin[0], origin[1], origin[0], origin[1]};
    return __builtin_convertvector((both - origins) * scale, quad);
}
PRIMITIVE quad load_quad(const float *p) { return AT(quad, p); }
PRIMITIVE void store_quad(float *p, quad q) { AT(quad, p) = q; }
PRIMITIVE quad sum_quads(vfloat v) {
    quad parts[QUADS];
    memcpy(parts, &v, sizeof v);
    for (int i = 1; i < QUADS; i++) parts[0] += parts[i];
    return parts[0];
}

/* Fold the quads of a vector of integers into one, place by place. */
typedef int32_t int_quad __attribute__((vector_size(16)));
#define FOLD_TWO(op, v) _mm_##op(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1))
#if VECTOR_BYTES == 64
#define LOW_HALF(v) _mm512_castsi512_si256(v)
#define HIGH_HALF(v) _mm512_extracti64x4_epi64(v, 1)
#define FOLD_QUADS(op, v) \
    (int_quad) FOLD_TWO(op, _mm256_##op(LOW_HALF((X86_INT)v), HIGH_HALF((X86_INT)v)))
#elif VECTOR_BYTES == 32
#define FOLD_QUADS(op, v) (int_quad) FOLD_TWO(op, (X86_INT)v)
#else
#define FOLD_QUADS(op, v) v
#endif
PRIMITIVE quad least_quads(vint v) { return (quad)FOLD_QUADS(min_epi32, v); }
PRIMITIVE int32_t sum_ints(vint v) {
    int_quad q = FOLD_QUADS(add_epi32, v);
    q += (int_quad){q[2], q[3], q[0], q[1]};
    return (q + (int_quad){q[1], q[0], q[3], q[2]})[0];
}

PRIMITIVE vfloat join_quads(const quad *q) {
#if VECTOR_BYTES == 64
    __m256 low = _mm256_set_m128(q[1], q[0]), high = _mm256_set_m128(q[3], q[2]);
    return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
#elif VECTOR_BYTES == 32
    return _mm256_set_m128(q[1], q[0]);
#else
    return q[0];
#endif
}

#ifdef __clang__
#define SHUFFLE(a, b, pattern) __builtin_shufflevector(a, b, EACH_QUAD(pattern))
#else
#define SHUFFLE(a, b, pattern) __builtin_shuffle(a, b, (vint){EACH_QUAD(pattern)})
#endif
#define ZIP_LOW(i) i, i + FLOAT_LANES, i + 1, i + 1 + FLOAT_LANES
#define ZIP_HIGH(i) ZIP_LOW(i + 2)
#define PAIRS_LOW(i) i, i + 1, i + FLOAT_LANES, i + 1 + FLOAT_LANES
#define PAIRS_HIGH(i) PAIRS_LOW(i + 2)

#define EVENS(i) i, i + 2, i + FLOAT_LANES, i + 2 + FLOAT_LANES
#define ODDS(i) EVENS(i + 1)
PRIMITIVE vfloat even_lanes(vfloat a, vfloat b) { return SHUFFLE(a, b, EVENS); }
PRIMITIVE vfloat odd_lanes(vfloat a, vfloat b) { return SHUFFLE(a, b, ODDS); }

/* Transpose the 4 x 4 matrix that v[0..3] hold in each quad position. */
PRIMITIVE void transpose_quads(vfloat *v) {
    vfloat a = SHUFFLE(v[0], v[1], ZIP_LOW), b = SHUFFLE(v[2], v[3], ZIP_LOW);
    vfloat c = SHUFFLE(v[0], v[1], ZIP_HIGH), d = SHUFFLE(v[2], v[3], ZIP_HIGH);
    v[0] = SHUFFLE(a, b, PAIRS_LOW), v[1] = SHUFFLE(a, b, PAIRS_HIGH);
    v[2] = SHUFFLE(c, d, PAIRS_LOW), v[3] = SHUFFLE(c, d, PAIRS_HIGH);
}

#endif
