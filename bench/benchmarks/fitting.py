"""From rows to a tree, and from rows to a few clusters."""

from functools import partial

from .harness import Job, Timed, axes, cases
from .libraries import CLUSTERERS, TREES, birch_tree, like_threshold, mixtures
from .measures import sse
from .workloads import WORKLOADS, load


class Tree(Job):
    params, param_names = axes(workload=cases(*WORKLOADS), library=TREES)
    unit = "SSE within subclusters"

    def prepare(self, workload, library):
        prepare, self.spread = TREES[library]
        return prepare(load(workload)[0])

    def error(self, tree):
        return self.spread(tree)


class ThresholdTree(Timed):
    """A radius that keeps about 2,000 subclusters, with the index and with plain descent."""

    params, param_names = axes(
        workload=cases("10k-8-10", "100k-32-20-sorted", "1M-16-50"),
        distance=["euclidean", "intercluster"],
    )

    def prepare(self, workload, distance, _):
        X = load(workload)[0]
        return partial(birch_tree, X, threshold=like_threshold(X), distance=distance)


class Labelling(Job):
    """A call that returns the labels of `self.X`."""

    unit = "SSE"

    def error(self, labels):
        return sse(self.X, labels)


class Fit(Labelling):
    params, param_names = axes(
        workload=cases(*WORKLOADS),
        library=["birch Birch", "birch BirchKMeans", "betula-cluster kmeans"],
    )

    def prepare(self, workload, library):
        self.X, k = load(workload)
        return CLUSTERERS[library](self.X, k)


class FitBesideAll(Fit):
    """Few workloads, since some of these peers are slow."""

    params, param_names = axes(
        workload=cases("10k-8-10", "273k-3-64-photograph", "1M-16-50"), library=CLUSTERERS
    )


class Mixture(Labelling):
    params, param_names = axes(
        workload=cases("10k-8-10", "1M-16-50"),
        covariance_type=["diag", "full"],
        library=mixtures("diag"),
    )

    def prepare(self, workload, kind, library):
        self.X, k = load(workload)
        return mixtures(kind)[library](self.X, k)
