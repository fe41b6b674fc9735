/* What the machine offers: vector instructions, threads, atomics and huge pages. */
#ifndef BIRCH_CPU_H
#define BIRCH_CPU_H

#ifdef __x86_64__
/* By hand, since __builtin_cpu_supports needs a library that clang-cl does not link. */
#include <cpuid.h>

static inline int cpu_has(unsigned in_1_ecx, unsigned in_7_ebx, unsigned in_7_ecx, unsigned saved) {
    unsigned a, b, c, d;
    in_1_ecx |= bit_OSXSAVE;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & in_1_ecx) != in_1_ecx) return 0;
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return 0;
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0)); /* the registers that the system saves */
    return (b & in_7_ebx) == in_7_ebx && (c & in_7_ecx) == in_7_ecx && (a & saved) == saved;
}
#define cpu_has_avx2() cpu_has(bit_FMA | bit_POPCNT, bit_AVX2, 0, 0x06)
#define cpu_has_avx512()                                                       \
    cpu_has(bit_FMA, bit_AVX512F | bit_AVX512DQ | bit_AVX512VL | bit_AVX512BW, \
            bit_AVX512VNNI, 0xe6)
#else
#define cpu_has_avx2() 0
#define cpu_has_avx512() 0
#endif

/* How often a thread of this process has had to give way to another. */
#ifdef _WIN32
#define count_preemptions() 0
#else
#include <sys/resource.h>
static inline long count_preemptions(void) {
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage) == 0 ? usage.ru_nivcsw : 0;
}
#endif

#define swap_pointer(place, value) __atomic_exchange_n(place, value, __ATOMIC_ACQ_REL)
#define add_atomically(place, value) __atomic_add_fetch(place, value, __ATOMIC_RELAXED)

#ifdef __linux__
#include <sys/mman.h>
#define ask_for_huge_pages(start, size) madvise(start, size, MADV_HUGEPAGE)
#else
#define ask_for_huge_pages(start, size) 0
#endif

#ifdef _OPENMP
#include <omp.h>
#define end_idle_threads() (omp_pause_resource_all(omp_pause_soft) == 0)
#else
#define omp_get_max_threads() 1
#define omp_get_num_procs() 1
#define omp_get_wtime() 0.0
#define end_idle_threads() 1
#endif

#endif
