"""From rows to a tree, and from rows to labels: time, peak memory and quality."""

import birch

from .libraries import CLUSTERERS, TREES, like_threshold, mixtures
from .workloads import WORKLOADS, cases, load, sse

# Each figure takes a process of its own, so the slow peers and the peaks get few workloads.
FEW_WORKLOADS = cases("10k-8-10", "273k-3-64-photograph", "1M-16-50")


class Once:
    """These calls are long enough to be timed one at a time."""

    number, repeat, rounds, warmup_time = 1, (1, 5, 2.0), 1, 0


class Tree(Once):
    params, param_names = (cases(*WORKLOADS), list(TREES)), ("workload", "library")

    def setup(self, workload, library):
        prepare, self.summarise = TREES[library]
        self.build = prepare(load(workload)[0])

    def time_build(self, *_):
        self.build()

    def track_sse_within_subclusters(self, *_):
        return float(self.summarise(self.build())[1])


class ThresholdTree(Once):
    """A radius that keeps about 2,000 subclusters, with the index and with plain descent."""

    params = (cases("10k-8-10", "100k-32-20-sorted", "1M-16-50"), ["euclidean", "intercluster"])
    param_names = ("workload", "distance")

    def setup(self, workload, distance):
        self.X = load(workload)[0]
        self.options = {"threshold": like_threshold(self.X), "distance": distance}

    def time_build(self, *_):
        birch.CFTree(self.X.shape[1], **self.options).insert(self.X)


class Labelling(Once):
    def time_fit_predict(self, *_):
        self.fit_predict()

    def track_sse(self, *_):
        return sse(self.X, self.fit_predict())


class Fit(Labelling):
    params = (cases(*WORKLOADS), ["Birch", "BirchKMeans", "betula-cluster kmeans"])
    param_names = ("workload", "clusterer")

    def setup(self, workload, clusterer):
        self.X, k = load(workload)
        self.fit_predict = CLUSTERERS[clusterer](self.X, k)


class FitBesideAll(Fit):
    params = (FEW_WORKLOADS, list(CLUSTERERS))

    def peakmem_fit_predict(self, *_):
        self.fit_predict()


class Mixture(Labelling):
    params = (cases("10k-8-10", "1M-16-50"), ["diag", "full"], list(mixtures("diag")))
    param_names = ("workload", "covariance_type", "library")

    def setup(self, workload, kind, library):
        self.X, k = load(workload)
        self.fit_predict = mixtures(kind)[library](self.X, k)


del Labelling  # asv would take it for a benchmark
