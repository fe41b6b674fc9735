"""Greedy k-means++ on features: an entry is drawn in proportion to S + n·min|μ − c|²."""

from libc.math cimport INFINITY

from birch._core.features cimport MEAN, SSE, WEIGHT
from birch._core.geometry cimport index_of_least, squared_gaps
from birch._core.runtime cimport INTERRUPTED, NO_MEMORY, OK, allocate, interrupted, release


cdef Py_ssize_t draw(const double* cumulative, Py_ssize_t n, double uniform) noexcept nogil:
    cdef double target = uniform * cumulative[n - 1]
    cdef Py_ssize_t low = 0, high = n - 1, middle
    while low < high:
        middle = (low + high) // 2
        if cumulative[middle] > target:
            high = middle
        else:
            low = middle + 1
    return low


cdef void add_up_chances(
    double* cumulative, Points features, const double* gaps, bint is_first
) noexcept nogil:
    """A seed cannot be drawn again, although its own S remains."""
    cdef const double* feature
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(features.count):
        feature = features.first + i * features.stride
        if is_first:
            total += feature[WEIGHT]
        elif gaps[i] > 0:
            total += feature[SSE] + feature[WEIGHT] * gaps[i]
        cumulative[i] = total


cdef Py_ssize_t best_trial(
    Points features, const double* gaps, const double* trial_gaps, Py_ssize_t n_trials, double* costs
) noexcept nogil:
    cdef double weight
    cdef Py_ssize_t i, trial
    for trial in range(n_trials):
        costs[trial] = 0
    for i in range(features.count):
        weight = features.first[i * features.stride + WEIGHT]
        for trial in range(n_trials):
            costs[trial] += weight * min(gaps[i], trial_gaps[i * n_trials + trial])
    return index_of_least(costs, n_trials)


cdef Status draw_seeds(
    Points features, Py_ssize_t d, const double* uniforms, Py_ssize_t k, Py_ssize_t n_trials,
    Py_ssize_t* seeds, Watch* watch,
) noexcept nogil:
    """Choose k features, each the best of n_trials draws. `uniforms` is k × n_trials."""
    cdef Py_ssize_t n = features.count, seed, trial, i, j
    cdef double* gaps = <double*>allocate(n * (2 + n_trials) + n_trials * (d + 1), sizeof(double))
    if gaps == NULL:
        return NO_MEMORY
    cdef double* cumulative = gaps + n
    cdef double* trial_gaps = cumulative + n
    cdef double* trial_means = trial_gaps + n * n_trials
    cdef Points means = Points(features.first + MEAN, features.stride, n)
    cdef Status status = OK
    for i in range(n):
        gaps[i] = INFINITY
    for seed in range(k):
        add_up_chances(cumulative, features, gaps, seed == 0)
        for trial in range(n_trials):
            i = draw(cumulative, n, uniforms[seed * n_trials + trial])
            for j in range(d):
                trial_means[trial * d + j] = means.first[i * means.stride + j]
        squared_gaps(means, Points(trial_means, d, n_trials), d, trial_gaps, n_trials)
        # The first seed is a plain draw, or every restart would begin near the overall mean.
        trial = best_trial(features, gaps, trial_gaps, n_trials, trial_means + n_trials * d) if seed else 0
        seeds[seed] = draw(cumulative, n, uniforms[seed * n_trials + trial])
        for i in range(n):
            gaps[i] = min(gaps[i], trial_gaps[i * n_trials + trial])
        if interrupted(watch, <double>n * n_trials * (d + 4)):
            status = INTERRUPTED
            break
    release(gaps)
    return status
