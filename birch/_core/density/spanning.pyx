"""The minimum spanning tree under mutual reachability, by Borůvka's rounds, as a dendrogram.

In a round each component finds its shortest link to another. A bubble remembers its own shortest,
which stands until its other end joins the component, and is a lower bound from then on. Links are
ordered without ties, so the tree does not depend on the threads.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t

from birch._core.base.runtime cimport NO_MEMORY, OK, allocate, release
from birch._core.density.boxes cimport (
    LEAF, Stretch, Walker, for_each_leaf, members_of, node_of, walk_from,
)
from birch._core.hierarchy.dendrogram cimport root_of
from birch._core.hierarchy.regions cimport Ranked, sort_ranked


cdef enum:
    NONE = -1

cdef double MARGIN = 1 + 1e-12  # a bound is rounded otherwise than the height that it bounds

cdef struct Link:
    double height
    double square  # between the means; of equally high links, the shortest comes first
    int32_t own
    int32_t other  # NONE if the height is only a lower bound

# What holds for all the bubbles in a box.
cdef struct Common:
    double least_core
    double most_slack
    int32_t component  # NONE if there are several

cdef struct Forest:
    const Boxes* boxes
    const Bubble* bubbles
    Common* commons  # by node
    Link* links  # by place
    Link* shortest  # by component
    double* bounds  # for each thread and component, the height of some link
    int32_t* components  # by place; between rounds, the roots of a union-find

# The members of a leaf that have to look for a link.
cdef struct Search:
    const Forest* forest
    double* bounds
    Py_ssize_t start
    Py_ssize_t count
    Py_ssize_t places[LEAF]
    Common common
    double bound


cdef inline bint comes_before(Link a, Link b) noexcept nogil:
    if a.height != b.height:
        return a.height < b.height
    if a.square != b.square:
        return a.square < b.square
    if min(a.own, a.other) != min(b.own, b.other):
        return min(a.own, a.other) < min(b.own, b.other)
    return max(a.own, a.other) < max(b.own, b.other)


cdef inline double height_of(const Bubble* a, const Bubble* b, double square) noexcept nogil:
    """The nearest rows of two bubbles face each other over a gap, and lie a step to the side."""
    cdef double gap = max(sqrt(square) - (a.slack + b.slack), 0.0)
    return max(sqrt(gap * gap + (a.squared_step + b.squared_step)), a.core, b.core)


cdef inline bint is_beyond(double square, double reach) noexcept nogil:
    return square > reach * reach * MARGIN


cdef bint wants(void* context, Py_ssize_t node, double square) noexcept nogil:
    cdef const Search* search = <const Search*>context
    cdef const Common* common = search.forest.commons + node
    return not (
        common.component == search.common.component != NONE or common.least_core > search.bound
        or is_beyond(square, search.bound + search.common.most_slack + common.most_slack)
    )


cdef void meet(void* context, Stretch others, const double* squares) noexcept nogil:
    cdef Search* search = <Search*>context
    cdef const Forest* forest = search.forest
    cdef const Bubble* own
    cdef const Bubble* other
    cdef double* bound
    cdef double square
    cdef Py_ssize_t i, a, b
    cdef Link link
    search.bound = 0
    for i in range(search.count):
        a = search.places[i]
        own, bound = forest.bubbles + a, search.bounds + forest.components[a]
        for b in range(others.start, others.stop):
            other = forest.bubbles + b
            square = squares[(a - search.start) * LEAF + b - others.start]
            if (
                is_beyond(square, bound[0] + own.slack + other.slack) | (other.core > bound[0])
                | (forest.components[b] == forest.components[a])
            ):
                continue
            link = Link(height_of(own, other, square), square, a, b)
            if link.height <= bound[0] and comes_before(link, forest.links[a]):
                forest.links[a], bound[0] = link, link.height
        search.bound = max(search.bound, bound[0])


cdef inline Common joined(Common a, Common b) noexcept nogil:
    return Common(
        min(a.least_core, b.least_core), max(a.most_slack, b.most_slack),
        a.component if a.component == b.component else NONE,
    )


cdef inline Common common_of(const Forest* forest, Py_ssize_t place) noexcept nogil:
    return Common(forest.bubbles[place].core, forest.bubbles[place].slack, forest.components[place])


cdef void search_from(void* context, Py_ssize_t leaf, int thread) noexcept nogil:
    cdef const Forest* forest = <const Forest*>context
    cdef Stretch own = members_of(forest.boxes, leaf)
    cdef double floors[LEAF]
    cdef double bound
    cdef Py_ssize_t place, i
    cdef Common common
    cdef Search search
    search.forest, search.bounds = forest, forest.bounds + thread * forest.boxes.count
    search.start, search.count, search.bound = own.start, 0, 0
    for place in range(own.start, own.stop):
        bound = search.bounds[forest.components[place]]
        if forest.links[place].other == NONE and forest.links[place].height <= bound:
            common = common_of(forest, place)
            search.common = joined(common, search.common) if search.count else common
            search.places[search.count], floors[search.count] = place, forest.links[place].height
            search.count, search.bound = search.count + 1, max(search.bound, bound)
            forest.links[place] = Link(INFINITY, INFINITY, place, NONE)
    if search.count:
        walk_from(forest.boxes, leaf, Walker(&search, wants, meet))
    for i in range(search.count):
        place = search.places[i]
        bound = search.bounds[forest.components[place]]
        if forest.links[place].height > bound:  # it did not look that far
            forest.links[place] = Link(max(bound, floors[i]), 0, place, NONE)


cdef void find_shortest(const Forest* forest) noexcept nogil:
    """Forget the links that now lie within a component, and note each component's shortest."""
    cdef Py_ssize_t place
    cdef Link* link
    cdef int32_t component
    for place in range(forest.boxes.count):
        forest.shortest[place] = Link(INFINITY, INFINITY, NONE, NONE)
    for place in range(forest.boxes.count):
        link, component = forest.links + place, forest.components[place]
        if link.other != NONE and forest.components[link.other] == component:
            link.other = NONE
        if link.other != NONE and comes_before(link[0], forest.shortest[component]):
            forest.shortest[component] = link[0]


cdef void prepare_round(const Forest* forest, int n_threads) noexcept nogil:
    cdef const Boxes* boxes = forest.boxes
    cdef Py_ssize_t n = boxes.count, place, leaf, node, thread
    cdef Stretch own
    for place in range(n):
        forest.components[place] = root_of(forest.components, place)
    find_shortest(forest)
    for thread in range(n_threads):
        for place in range(n):
            forest.bounds[thread * n + place] = forest.shortest[place].height
    for leaf in range(boxes.n_leaves):
        own, node = members_of(boxes, leaf), node_of(boxes, leaf)
        forest.commons[node] = common_of(forest, own.start)
        for place in range(own.start + 1, own.stop):
            forest.commons[node] = joined(forest.commons[node], common_of(forest, place))
    for node in reversed(range(node_of(boxes, 0))):
        forest.commons[node] = joined(forest.commons[2 * node + 1], forest.commons[2 * node + 2])


cdef Py_ssize_t add_shortest(const Forest* forest, Link* tree, Py_ssize_t n_links) noexcept nogil:
    cdef Py_ssize_t component
    cdef int32_t a, b
    cdef Link link
    find_shortest(forest)
    for component in range(forest.boxes.count):
        link = forest.shortest[component]
        if link.other != NONE:
            a, b = root_of(forest.components, link.own), root_of(forest.components, link.other)
            forest.components[max(a, b)], tree[n_links] = min(a, b), link
            n_links += a != b
    return n_links


cdef void write_merges(
    Merge* merges, const Boxes* boxes, const Link* tree, Ranked* ranked, int32_t* parents
) noexcept nogil:
    cdef Py_ssize_t n = boxes.count, i
    cdef int32_t a, b
    cdef Link link
    for i in range(n - 1):
        ranked[i] = Ranked(tree[i].height, i)
    sort_ranked(ranked, n - 1)
    for i in range(2 * n - 1):
        parents[i] = i
    for i in range(n - 1):
        link = tree[ranked[i].number]
        a, b = root_of(parents, boxes.order[link.own]), root_of(parents, boxes.order[link.other])
        parents[a] = parents[b] = n + i
        merges[i] = Merge(
            min(a, b), max(a, b), link.height,
            (merges[a - n].size if a >= n else 1) + (merges[b - n].size if b >= n else 1),
        )


cdef Status span_bubbles(
    Merge* merges, const Boxes* boxes, const Bubble* bubbles, int n_threads, Watch* watch
) noexcept nogil:
    """Write the single linkage of the features, in their own numbers."""
    cdef Py_ssize_t n = boxes.count, n_links = 0, place
    cdef Py_ssize_t size = 3 * sizeof(Link) + sizeof(Common) + (n_threads + 1) * sizeof(double)
    cdef Link* tree = <Link*>allocate(n, size)
    if tree == NULL:
        return NO_MEMORY
    cdef Common* commons = <Common*>(tree + 3 * n)
    cdef double* bounds = <double*>(commons + n)
    cdef Forest forest = Forest(
        boxes, bubbles, commons, tree + n, tree + 2 * n, bounds, <int32_t*>(bounds + n_threads * n)
    )
    cdef Status status = OK
    for place in range(n):
        forest.links[place] = Link(bubbles[place].core, 0, place, NONE)
        forest.components[place] = place
    while n_links < n - 1 and status == OK:
        prepare_round(&forest, n_threads)
        status = for_each_leaf(boxes, search_from, &forest, n_threads, watch)
        n_links = add_shortest(&forest, tree, n_links)
    if status == OK:
        write_merges(merges, boxes, tree, <Ranked*>forest.links, forest.components)
    release(tree)
    return status
