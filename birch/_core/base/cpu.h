/* What the machine offers: vector instructions, threads, atomics and huge pages. */
#ifndef BIRCH_CPU_H
#define BIRCH_CPU_H

#ifdef __x86_64__
/* These also check that the operating system saves the wide registers. */
#define cpu_has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define cpu_has_avx512()                                                      \
    (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") \
     && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") \
     && __builtin_cpu_supports("avx512vnni"))
#else
#define cpu_has_avx2() 0
#define cpu_has_avx512() 0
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
#define end_idle_threads() 1
#endif

#endif
