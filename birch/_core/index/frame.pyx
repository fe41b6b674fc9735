"""Fit a frame to a sample of the targets: an origin, a scale, and as few axes as will prune.

The distance along any orthonormal axes is a lower bound. So a poor frame costs time, and no more.
"""

from cython.parallel cimport prange
from libc.float cimport FLT_EPSILON
from libc.math cimport INFINITY, fabs, ilogb, ldexp
from libc.string cimport memcpy, memset

from birch._core.base.ranks cimport value_of_rank
from birch._core.base.runtime cimport NO_MEMORY, OK, allocate, release, threads_for
from birch._core.base.vector cimport FLOAT_LANES, spread_float, store_floats, vfloat
from birch._core.geometry.features cimport squared_distance
from birch._core.geometry.sphere cimport dot_product
from birch._core.index.panels cimport PANEL, PANEL_ROWS, PANEL_VECTORS, add_dots, n_panels
from birch._core.index.targets cimport load_target, spread_over


cdef enum:
    MOST_CODED = 16384  # coordinates, whose products still add up in 32 bits
    MIDDLE_POINTS = 15  # whose medians give the origin and the scale, which no sentinel sways
    SAMPLE_POINTS = 3072  # for the axes; fewer would find the sample's own noise
    TRIAL_POINTS = 384  # whose pairs tell how well the axes prune, down to one in 70,000
    POWER_STEPS = 3
    FEW = 6000  # if one key in so many is near, most panels hold none for any of their rows
    LATE_AXIS_PART = 8  # an axis after that is seldom reached, and costs a part of an early one
    CHECK_COST = 256  # of a feature in a check against float64 far away in memory, over a code's

cdef double WIDEST_REACH = 0.7  # of the typical square; no few axes rule out anything beyond
cdef double CLIPPED_REACH = 1.3  # a row further out is clipped so much that all keys seem near


cdef void release_frame(Frame* frame) noexcept nogil:
    release(frame.origin)
    release(frame.basis)
    frame.origin, frame.basis = NULL, NULL


cdef inline void project_some(
    const Frame* frame, const float* placed, Py_ssize_t n_rows, float* keys
) noexcept nogil:
    cdef vfloat sums[PANEL_ROWS * PANEL_VECTORS]
    cdef Py_ssize_t d = frame.n_features, panel, i, v
    for panel in range(n_panels(frame.width)):
        for i in range(n_rows * PANEL_VECTORS):
            sums[i] = spread_float(0)
        add_dots(sums, placed, d, n_rows, frame.basis + panel * d * PANEL, d)
        for i in range(n_rows):
            for v in range(PANEL_VECTORS):
                store_floats(
                    keys + i * frame.stride + panel * PANEL + v * FLOAT_LANES,
                    sums[i * PANEL_VECTORS + v],
                )


cdef void project(
    const Frame* frame, const float* placed, Py_ssize_t n_rows, float* keys
) noexcept nogil:
    """Turn points that place_in_frame wrote, one after another, into keys."""
    cdef Py_ssize_t d = frame.n_features, done = 0
    if frame.basis == NULL:
        memcpy(keys, placed, n_rows * d * sizeof(float))
        return
    while done + PANEL_ROWS <= n_rows:
        project_some(frame, placed + done * d, PANEL_ROWS, keys + done * frame.stride)
        done += PANEL_ROWS
    while done < n_rows:
        project_some(frame, placed + done * d, 1, keys + done * frame.stride)
        done += 1


cdef double find_middle(Frame* frame, const Targets* targets, double* buffers) noexcept nogil:
    """Set the origin and the scale. Return a typical squared distance between two targets."""
    cdef const double* points[MIDDLE_POINTS]
    cdef double values[MIDDLE_POINTS]
    cdef double extents[MIDDLE_POINTS]
    cdef Py_ssize_t d = frame.n_features, i, j
    for i in range(MIDDLE_POINTS):
        points[i] = load_target(targets, spread_over(i, targets.count), buffers + i * d)
        extents[i] = 0
    for j in range(d):
        for i in range(MIDDLE_POINTS):
            values[i] = points[i][j]
        frame.origin[j] = value_of_rank(values, MIDDLE_POINTS, MIDDLE_POINTS // 2)
        for i in range(MIDDLE_POINTS):
            extents[i] = max(extents[i], fabs(points[i][j] - frame.origin[j]))
    cdef double extent = value_of_rank(extents, MIDDLE_POINTS, MIDDLE_POINTS // 2)
    frame.scale = ldexp(1, -ilogb(extent)) if extent > 1e-150 else 1
    for i in range(MIDDLE_POINTS):
        values[i] = squared_distance(points[i], points[(i + 1) % MIDDLE_POINTS], d)
    return value_of_rank(values, MIDDLE_POINTS, MIDDLE_POINTS // 2)


cdef void set_axes(Frame* frame, double* axes) noexcept nogil:
    """Make the axes orthonormal, by Gram and Schmidt's rule done twice, and the frame's own."""
    cdef Py_ssize_t d = frame.n_features, a, b, j, _
    cdef double dot, before = 0, after = 0
    cdef double* axis
    for a in range(frame.width):
        axis = axes + a * d
        for _ in range(2):
            before = dot_product(axis, axis, d)
            for b in range(a):
                dot = dot_product(axis, axes + b * d, d)
                for j in range(d):
                    axis[j] -= dot * axes[b * d + j]
            after = dot_product(axis, axis, d)
        # If even the second round shrinks it, it was rounding: the points span fewer axes.
        dot = 1 / sqrt(after) if after > max(before / 2, 1e-200) else 0
        for j in range(d):
            axis[j] *= dot
            frame.basis[(a // PANEL * d + j) * PANEL + a % PANEL] = <float>axis[j]


cdef void weigh_sample(
    const Frame* frame, const float* sample, const float* keys, Py_ssize_t axis, double* out
) noexcept nogil:
    """Write the sum of the points, each times its coordinate along an axis."""
    cdef Py_ssize_t d = frame.n_features, i, j
    cdef double weight
    memset(out, 0, d * sizeof(double))
    for i in range(SAMPLE_POINTS):
        weight = keys[i * frame.stride + axis]
        for j in range(d):
            out[j] += weight * sample[i * d + j]


cdef void find_axes(
    Frame* frame, float* sample, float* keys, double* axes, int n_threads
) noexcept nogil:
    """Subspace iteration on the centred sample, starting from some of its points."""
    cdef Py_ssize_t d = frame.n_features, i, j, axis, _
    memset(axes, 0, d * sizeof(double))
    for i in range(SAMPLE_POINTS):
        for j in range(d):
            axes[j] += sample[i * d + j]
    for i in range(SAMPLE_POINTS + TRIAL_POINTS):
        for j in range(d):
            sample[i * d + j] -= <float>(axes[j] / <double>SAMPLE_POINTS)
    for j in range(frame.width * d):
        axes[j] = sample[j]
    set_axes(frame, axes)
    n_threads = threads_for(<double>SAMPLE_POINTS * frame.width * d, n_threads)
    for _ in range(POWER_STEPS):
        project(frame, sample, SAMPLE_POINTS, keys)
        for axis in prange(frame.width, num_threads=n_threads, schedule="static"):
            weigh_sample(frame, sample, keys, axis, axes + axis * d)
        set_axes(frame, axes)


cdef Py_ssize_t add_axes(
    const Frame* frame, const float* keys, Py_ssize_t first, double limit, double* squares
) noexcept nogil:
    """Add STAGE_AXES axes to the squared distances of all pairs; count those within the limit."""
    cdef Py_ssize_t n_within = 0, a, b, j
    cdef float delta, square
    for a in range(TRIAL_POINTS):
        for b in range(a):
            square = 0
            for j in range(first, first + STAGE_AXES):
                delta = keys[a * frame.stride + j] - keys[b * frame.stride + j]
                square += delta * delta
            squares[b] += square
            n_within += squares[b] <= limit
        squares += a
    return n_within


cdef void choose_width(Frame* frame, const float* keys, double* squares) noexcept nogil:
    """Weigh longer keys against the checks that they spare, and against no projection at all."""
    cdef Py_ssize_t n_pairs = TRIAL_POINTS * (TRIAL_POINTS - 1) // 2, d = frame.n_features
    cdef Py_ssize_t stage, n_within, n_stages = frame.width // STAGE_AXES
    cdef double squared_scale = frame.scale * frame.scale, few, cost, least = d, for_keys = 0
    cdef double limit = frame.squared_reach * squared_scale
    cdef bint is_late = False
    memset(squares, 0, n_pairs * sizeof(double))
    frame.width = d
    for stage in range(n_stages):
        n_within = add_axes(frame, keys, stage * STAGE_AXES, limit, squares)
        memcpy(squares + n_pairs, squares, n_pairs * sizeof(double))
        few = value_of_rank(squares + n_pairs, n_pairs, n_pairs // FEW)
        frame.stage_squares[stage] = <float>few
        for_keys += STAGE_AXES // LATE_AXIS_PART if is_late else STAGE_AXES
        is_late = few > limit
        # The trial misses the rarest near keys, so one more is assumed if any are near.
        cost = for_keys + (n_within + (few < 2 * limit)) * <double>CHECK_COST * d / n_pairs
        if cost < least and stage > 0:
            frame.width, least = (stage + 1) * STAGE_AXES, cost
            frame.squared_cap = max(few, limit) / squared_scale


cdef Status find_projection(
    Frame* frame, const Targets* targets, double* buffer, int n_threads
) noexcept nogil:
    cdef Py_ssize_t d = frame.n_features, n_points = SAMPLE_POINTS + TRIAL_POINTS, i
    frame.width = min(d // 2, MOST_AXES) // STAGE_AXES * STAGE_AXES
    frame.stride = n_panels(frame.width) * PANEL
    frame.basis = <float*>allocate(d, frame.stride * sizeof(float))
    cdef float* sample = <float*>allocate(n_points, (d + frame.stride) * sizeof(float))
    cdef float* keys = sample + n_points * d
    cdef double* numbers = <double*>allocate(
        max(frame.width * d, TRIAL_POINTS * TRIAL_POINTS), sizeof(double)
    )
    cdef bint has_memory = frame.basis != NULL and sample != NULL and numbers != NULL
    if has_memory:
        memset(frame.basis, 0, d * frame.stride * sizeof(float))
        for i in range(n_points):
            place_in_frame(
                frame, load_target(targets, spread_over(i, targets.count), buffer), sample + i * d
            )
        find_axes(frame, sample, keys, numbers, n_threads)
        project(frame, sample + SAMPLE_POINTS * d, TRIAL_POINTS, keys)
        choose_width(frame, keys, numbers)
    release(sample)
    release(numbers)
    return OK if has_memory else NO_MEMORY


cdef Status fit_frame(
    Frame* frame, const Targets* targets, double squared_reach, int n_threads
) noexcept nogil:
    """Fit a new frame for searches within about this reach. On an error it is released."""
    cdef Py_ssize_t d = targets.n_features
    frame.n_features = frame.width = frame.stride = d
    frame.origin, frame.basis = <double*>allocate(d, sizeof(double)), NULL
    frame.error, frame.n_stages, frame.n_fitted = FLT_EPSILON, 1, targets.count
    frame.squared_reach, frame.squared_cap = squared_reach, INFINITY
    cdef double* buffers = <double*>allocate(d, MIDDLE_POINTS * sizeof(double))
    cdef Status status = OK if frame.origin != NULL and buffers != NULL else NO_MEMORY
    cdef double typical = find_middle(frame, targets, buffers) if status == OK else 0
    if d > NARROW and targets.count >= FEWEST_PROJECTED and squared_reach < WIDEST_REACH * typical:
        status = find_projection(frame, targets, buffers, n_threads)
    release(buffers)
    if frame.width < d:  # each coordinate is a sum of d rounded products
        frame.stride, frame.n_stages = n_panels(frame.width) * PANEL, frame.width // STAGE_AXES
        frame.error *= 1 + (d + 2) * sqrt(frame.width)
    else:
        release(frame.basis)
        frame.basis, frame.stride = NULL, d
    frame.is_coded = d > NARROW and frame.width <= MOST_CODED
    if frame.is_coded and frame.basis == NULL:
        frame.squared_cap = CLIPPED_REACH * max(squared_reach, typical)
    if status != OK:
        release_frame(frame)
    return status
