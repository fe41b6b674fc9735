"""HDBSCAN (Campello, Moulavi and Sander): condense the dendrogram by weight, and select from it."""

from libc.math cimport INFINITY, sqrt

from birch._core.base.runtime cimport (
    NO_MEMORY, OK, allocate, available_threads, release, threads_for,
)
from birch._core.density.boxes cimport Boxes, close_boxes, open_boxes
from birch._core.density.bubbles cimport Bubble, blow_bubbles
from birch._core.density.spanning cimport span_bubbles
from birch._core.geometry.features cimport WEIGHT
from birch._core.geometry.kinds cimport EUCLIDEAN
from birch._core.geometry.sphere cimport length_of_square, square_of_length
from birch.capi cimport BIRCH_LEAVES


cdef enum:
    NOISE = -1
    WORK_PER_AXIS = 200  # of a feature in one round, if the boxes prune well

cdef double STILL_IN = -1  # in place of a level

# A node of the dendrogram.
cdef struct Part:
    double weight
    double level  # at which it left its branch
    Py_ssize_t branch


cdef inline double level_at(double length) noexcept nogil:
    return 1 / length if length > 0 else INFINITY


cdef inline double in_metric(Metric metric, double chord) noexcept nogil:
    return chord if metric == EUCLIDEAN else length_of_square(metric, chord * chord)


cdef Status link_features(
    Hierarchy* hierarchy, Points features, Py_ssize_t d, Metric metric, double min_samples,
    int n_threads, Watch* watch,
) noexcept nogil:
    cdef Py_ssize_t n = features.count, n_dimensions = max(d - (metric != EUCLIDEAN), 1), i
    cdef Bubble* bubbles = <Bubble*>allocate(n, sizeof(Bubble))
    cdef Boxes boxes
    cdef Status status = open_boxes(&boxes, features, d)
    status = NO_MEMORY if bubbles == NULL else status
    n_threads = threads_for(<double>n * d * WORK_PER_AXIS, available_threads(n_threads))
    if status == OK:
        status = blow_bubbles(
            bubbles, &boxes, features, n_dimensions, min_samples, n_threads, watch
        )
    if status == OK:
        status = span_bubbles(hierarchy.merges, &boxes, bubbles, n_threads, watch)
    for i in range(n if status == OK else 0):
        hierarchy.fates[boxes.order[i]].core = in_metric(metric, bubbles[i].core)
        hierarchy.fates[boxes.order[i]].slack = bubbles[i].slack
        if i:
            hierarchy.merges[i - 1].height = in_metric(metric, hierarchy.merges[i - 1].height)
    close_boxes(&boxes)
    release(bubbles)
    return status


cdef inline bint lives_on(
    const Hierarchy* hierarchy, Py_ssize_t n, Py_ssize_t node, double weight, double height,
    double min_cluster_size,
) noexcept nogil:
    """However heavy it is, a single feature dissolves at its core distance."""
    return weight >= min_cluster_size and (node >= n or hierarchy.fates[node].core < height)


cdef void split_part(
    Hierarchy* hierarchy, Part* parts, Py_ssize_t n, Py_ssize_t node, double min_cluster_size
) noexcept nogil:
    cdef const Merge* merge = hierarchy.merges + node - n
    cdef Part whole = parts[node]
    cdef Py_ssize_t sides[2]
    cdef bint lives[2]
    cdef double level = level_at(merge.height) if whole.level == STILL_IN else whole.level
    cdef Part* part
    cdef int i
    sides[0], sides[1] = <Py_ssize_t>merge.first, <Py_ssize_t>merge.second
    for i in range(2):
        lives[i] = whole.level == STILL_IN and level < INFINITY and lives_on(
            hierarchy, n, sides[i], parts[sides[i]].weight, merge.height, min_cluster_size
        )
    for i in range(2):
        part = parts + sides[i]
        part.branch, part.level = whole.branch, STILL_IN if lives[i] else level
        if lives[0] and lives[1]:
            part.branch, hierarchy.n_branches = hierarchy.n_branches, hierarchy.n_branches + 1
            hierarchy.branches[part.branch] = Branch(whole.branch, NOISE, level, part.weight, 0)
            add_stability(hierarchy.branches + whole.branch, level, part.weight)


cdef inline void add_stability(Branch* branch, double level, double weight) noexcept nogil:
    branch.stability += (level - branch.birth) * weight


cdef void condense(
    Hierarchy* hierarchy, Part* parts, Points features, double min_cluster_size
) noexcept nogil:
    cdef Py_ssize_t n = features.count, root = 2 * n - 2, i
    cdef const Merge* merge
    cdef Fate* fate
    for i in range(n):
        parts[i].weight = features.first[i * features.stride + WEIGHT]
    for i in range(n - 1):
        merge = hierarchy.merges + i
        parts[n + i].weight = (
            parts[<Py_ssize_t>merge.first].weight + parts[<Py_ssize_t>merge.second].weight
        )
    parts[root].level, parts[root].branch = STILL_IN, 0
    hierarchy.branches[0], hierarchy.n_branches = Branch(-1, NOISE, 0, parts[root].weight, 0), 1
    for i in range(root, n - 1, -1):
        split_part(hierarchy, parts, n, i, min_cluster_size)
    for i in range(n):
        fate = hierarchy.fates + i
        fate.branch = parts[i].branch
        fate.level = level_at(fate.core) if parts[i].level == STILL_IN else parts[i].level
        add_stability(hierarchy.branches + fate.branch, fate.level, parts[i].weight)


cdef void mark_candidates(
    const Hierarchy* hierarchy, const birch_density* settings, double* below
) noexcept nogil:
    """Give the label 0 to each branch that is to be a cluster, unless one above it is."""
    cdef Branch* branches = hierarchy.branches
    cdef Py_ssize_t i, parent
    cdef bint is_chosen
    for i in range(hierarchy.n_branches):
        below[i] = -1  # the stability of the best selection among its descendants
    for i in reversed(range(hierarchy.n_branches)):
        parent = branches[i].parent
        if settings.selection == BIRCH_LEAVES:
            is_chosen = below[i] < 0 < i
        else:
            is_chosen = branches[i].stability >= below[i]
            is_chosen &= i > 0 or settings.allow_single_cluster != 0
        if i:
            below[parent] = max(below[parent], 0.0) + max(below[i], branches[i].stability)
        if is_chosen:
            branches[i].label = 0
        # A branch that is born within epsilon of its sibling hands over to their parent.
        if i and branches[i].label == 0 and 1 / branches[i].birth < settings.epsilon:
            if parent or settings.allow_single_cluster:
                branches[parent].label = 0


cdef double root_level(const Hierarchy* hierarchy, Py_ssize_t n, double epsilon) noexcept nogil:
    """As a cluster, the root holds only what stays in it to the end, or down to epsilon."""
    cdef double last = hierarchy.branches[1].birth if hierarchy.n_branches > 1 else 0
    cdef Py_ssize_t i
    for i in range(n):
        last = max(last, hierarchy.fates[i].level if hierarchy.fates[i].branch == 0 else 0)
    return level_at(epsilon) if epsilon else last


cdef void give_labels(
    Hierarchy* hierarchy, Py_ssize_t n, Metric metric, double epsilon, double* floors
) noexcept nogil:
    """`floors` receives, for each branch, the level from which its cluster holds."""
    cdef Py_ssize_t n_labels = 0, i
    cdef Branch* branch
    cdef Fate* fate
    for i in range(hierarchy.n_branches):
        branch = hierarchy.branches + i
        floors[i] = branch.birth if i else root_level(hierarchy, n, epsilon)
        if i and hierarchy.branches[branch.parent].label != NOISE:
            branch.label, floors[i] = hierarchy.branches[branch.parent].label, floors[branch.parent]
        elif branch.label != NOISE:
            branch.label, n_labels = n_labels, n_labels + 1
    for i in range(n):
        fate = hierarchy.fates + i
        fate.label = hierarchy.branches[fate.branch].label
        fate.label = fate.label if fate.level >= floors[fate.branch] else NOISE
        fate.reach = fate.slack + sqrt(square_of_length(metric, level_at(floors[fate.branch])))


cdef Status find_dense_clusters(
    Hierarchy* hierarchy, Points features, Py_ssize_t d, Metric metric,
    const birch_density* settings, int n_threads, Watch* watch,
) noexcept nogil:
    """There are from 1 to 2³⁰ features."""
    cdef Part* parts = <Part*>allocate(2 * features.count, sizeof(Part))
    if parts == NULL:
        return NO_MEMORY
    cdef Status status = link_features(
        hierarchy, features, d, metric, settings.min_samples, n_threads, watch
    )
    if status == OK:
        condense(hierarchy, parts, features, settings.min_cluster_size)
        mark_candidates(hierarchy, settings, <double*>parts)
        give_labels(hierarchy, features.count, metric, settings.epsilon, <double*>parts)
    release(parts)
    return status
