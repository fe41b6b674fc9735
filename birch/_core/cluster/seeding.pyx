"""Greedy k-means++ on features: an entry is drawn in proportion to S + n·min|μ − c|²."""

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t
from libc.string cimport memcpy

from birch._core.base.ranks cimport index_of_most
from birch._core.base.rows cimport Rows, rows_of_doubles
from birch._core.base.runtime cimport INTERRUPTED, NO_MEMORY, OK, allocate, interrupted, release
from birch._core.geometry.features cimport MEAN, SSE, WEIGHT, squared_distance
from birch._core.geometry.tables cimport squares_between
from birch._core.search.keys cimport Candidates
from birch._core.search.nearest cimport find_nearest, key_floats


cdef struct Seeding:
    Points features
    Py_ssize_t d
    Py_ssize_t n_trials
    # For each feature:
    int32_t* owners  # the nearest seed
    double* squares  # the squared distance to that seed
    double* chances
    double* cumulative
    int32_t* listed
    int32_t* choices  # the nearest trial of each that is listed
    # For each seed:
    double* seed_means
    double* between  # the squared distance to each trial
    double* safe_squares  # within which no trial takes its features
    # For each trial:
    double* trial_means
    double* gains
    float* keys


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


cdef inline const double* feature_at(const Seeding* seeding, Py_ssize_t i) noexcept nogil:
    return seeding.features.first + i * seeding.features.stride


cdef Py_ssize_t list_in_reach(Seeding* seeding, Py_ssize_t n_seeds) noexcept nogil:
    """List the features that some trial might take from their seed; return how many.

    By the triangle inequality it cannot, if it lies twice as far from that seed as they do.
    """
    cdef Py_ssize_t d = seeding.d, n_trials = seeding.n_trials, n_listed = 0, i, trial
    cdef double least
    squares_between(
        Points(seeding.seed_means, d, n_seeds), Points(seeding.trial_means, d, n_trials), d,
        seeding.between, n_trials,
    )
    for i in range(n_seeds):
        least = INFINITY
        for trial in range(n_trials):
            least = min(seeding.between[i * n_trials + trial], least)
        seeding.safe_squares[i] = least / 4
    for i in range(seeding.features.count):
        seeding.listed[n_listed] = i
        n_listed += seeding.squares[i] > seeding.safe_squares[seeding.owners[i]]
    return n_listed


cdef inline double square_with_trial(
    const Seeding* seeding, Py_ssize_t i, Py_ssize_t trial
) noexcept nogil:
    if 4 * seeding.squares[i] <= seeding.between[seeding.owners[i] * seeding.n_trials + trial]:
        return seeding.squares[i]
    return min(seeding.squares[i], squared_distance(
        seeding.trial_means + trial * seeding.d, feature_at(seeding, i) + MEAN, seeding.d
    ))


cdef inline void set_owner(
    Seeding* seeding, Py_ssize_t i, Py_ssize_t seed, double square
) noexcept nogil:
    """A seed cannot be drawn again, although its own S remains."""
    cdef const double* feature = feature_at(seeding, i)
    seeding.owners[i], seeding.squares[i] = seed, square
    seeding.chances[i] = feature[SSE] + feature[WEIGHT] * square if square > 0 else 0


cdef Py_ssize_t take_best_trial(Seeding* seeding, Py_ssize_t seed) noexcept nogil:
    """Judge each trial by what it gains on the features to which it is the nearest trial."""
    cdef Py_ssize_t n_listed = list_in_reach(seeding, seed), place, i, trial, d = seeding.d
    cdef Candidates trials = Candidates(seeding.trial_means, d, seeding.n_trials, NULL, False)
    cdef Rows means = rows_of_doubles(seeding.features.first + MEAN, seeding.features.stride, d)
    cdef double square
    for trial in range(seeding.n_trials):
        seeding.gains[trial] = 0
    if n_listed:
        find_nearest(&trials, &means, seeding.listed, n_listed, seeding.choices, seeding.keys)
    for place in range(n_listed):
        i, trial = seeding.listed[place], seeding.choices[place]
        square = square_with_trial(seeding, i, trial)
        seeding.gains[trial] += feature_at(seeding, i)[WEIGHT] * (seeding.squares[i] - square)
    trial = index_of_most(seeding.gains, seeding.n_trials)
    for place in range(n_listed):
        i = seeding.listed[place]
        square = square_with_trial(seeding, i, trial)
        if square < seeding.squares[i]:
            set_owner(seeding, i, seed, square)
    return trial


cdef Status draw_each(
    Seeding* seeding, const double* uniforms, Py_ssize_t k, Py_ssize_t* seeds, Watch* watch
) noexcept nogil:
    cdef Py_ssize_t n = seeding.features.count, d = seeding.d, seed, trial, i
    cdef size_t mean_bytes = d * sizeof(double)
    cdef double total, square
    for i in range(n):
        seeding.chances[i] = feature_at(seeding, i)[WEIGHT]
    for seed in range(k):
        total = 0
        for i in range(n):
            total += seeding.chances[i]
            seeding.cumulative[i] = total
        for trial in range(seeding.n_trials):
            i = draw(seeding.cumulative, n, uniforms[trial])
            memcpy(seeding.trial_means + trial * d, feature_at(seeding, i) + <int>MEAN, mean_bytes)
        # The first seed is a plain draw, or every restart would begin near the overall mean.
        trial = take_best_trial(seeding, seed) if seed else 0
        for i in range(0 if seed else n):
            square = squared_distance(seeding.trial_means, feature_at(seeding, i) + MEAN, d)
            set_owner(seeding, i, 0, square)
        seeds[seed] = draw(seeding.cumulative, n, uniforms[trial])
        memcpy(seeding.seed_means + seed * d, seeding.trial_means + trial * d, mean_bytes)
        uniforms += seeding.n_trials
        if interrupted(watch, <double>n * seeding.n_trials * (d + 4)):
            return INTERRUPTED
    return OK


cdef Status draw_seeds(
    Points features, Py_ssize_t d, const double* uniforms, Py_ssize_t k, Py_ssize_t n_trials,
    Py_ssize_t* seeds, Watch* watch,
) noexcept nogil:
    """Choose k features, each the best of n_trials draws. `uniforms` is k × n_trials."""
    cdef Py_ssize_t n = features.count
    cdef double* numbers = <double*>allocate(
        3 * n + (k + n_trials) * (d + 1) + k * n_trials, sizeof(double)
    )
    cdef int32_t* indices = <int32_t*>allocate(3 * n, sizeof(int32_t)) if n <= INT32_MAX else NULL
    cdef float* keys = <float*>allocate(key_floats(n_trials, d), sizeof(float))
    cdef Status status = NO_MEMORY
    cdef Seeding seeding
    if numbers != NULL and indices != NULL and keys != NULL:
        seeding.features, seeding.d, seeding.n_trials = features, d, n_trials
        seeding.owners, seeding.listed, seeding.choices = indices, indices + n, indices + 2 * n
        seeding.keys = keys
        seeding.squares, seeding.chances, seeding.cumulative = numbers, numbers + n, numbers + 2 * n
        seeding.seed_means = numbers + 3 * n
        seeding.safe_squares = seeding.seed_means + k * d
        seeding.between = seeding.safe_squares + k
        seeding.trial_means = seeding.between + k * n_trials
        seeding.gains = seeding.trial_means + n_trials * d
        status = draw_each(&seeding, uniforms, k, seeds, watch)
    release(numbers)
    release(indices)
    release(keys)
    return status
