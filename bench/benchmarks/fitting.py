"""From rows to a tree, and from rows to labels: time, peak memory and quality."""

from .libraries import CLUSTERERS, TREES, mixtures
from .workloads import WORKLOADS, cases, load, sse


class Once:
    """These calls are long enough to be timed one at a time."""

    number, repeat, rounds, warmup_time = 1, (2, 7, 5.0), 1, 0


class Tree(Once):
    params, param_names = (cases(*WORKLOADS), list(TREES)), ("workload", "library")

    def setup(self, workload, library):
        prepare, self.summarise = TREES[library]
        self.build = prepare(load(workload)[0])

    def time_build(self, *_):
        self.build()

    def peakmem_build(self, *_):
        self.build()

    def track_subclusters(self, *_):
        return self.summarise(self.build())[0]

    def track_sse_within_subclusters(self, *_):
        return float(self.summarise(self.build())[1])


class Labelling(Once):
    def time_fit_predict(self, *_):
        self.fit_predict()

    def peakmem_fit_predict(self, *_):
        self.fit_predict()

    def track_sse(self, *_):
        return sse(self.X, self.fit_predict())


class Fit(Labelling):
    params, param_names = (cases(*WORKLOADS), list(CLUSTERERS)), ("workload", "clusterer")

    def setup(self, workload, clusterer):
        self.X, k = load(workload)
        if clusterer == "sklearn Birch" and len(self.X) > 1_000_000:
            raise NotImplementedError("It would take several minutes.")
        self.fit_predict = CLUSTERERS[clusterer](self.X, k)


class Mixture(Labelling):
    params = (cases("1k-2-2", "10k-8-10", "1M-16-50"), ["diag", "full"], list(mixtures("diag")))
    param_names = ("workload", "covariance_type", "library")

    def setup(self, workload, kind, library):
        self.X, k = load(workload)
        self.fit_predict = mixtures(kind)[library](self.X, k)


del Labelling  # asv would take it for a benchmark
