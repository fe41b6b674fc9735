"""Whole jobs, each beside the tool that users would otherwise pick. The rows are generated."""

import numpy as np
from sklearn.cluster import KMeans, MiniBatchKMeans

import birch

from . import peers
from .fitting import Labelling
from .harness import Job, axes, cases
from .libraries import near_copies
from .measures import agreement
from .workloads import embeddings, fingerprints, gaussians, shapes, word_counts


class Codebook(Labelling):
    params, param_names = axes(rows=cases(4000, 100_000), library=["birch", *peers.CODEBOOKS])

    def prepare(self, n_rows, library):
        self.X, k = embeddings(n_rows)[0], n_rows // 100
        if library == "birch":
            fit_predict = birch.BirchKMeans(k, random_state=0).fit_predict
        else:
            fit_predict = peers.superkmeans(k, self.X.shape[1], sampling_fraction=1.0)
        return lambda: fit_predict(self.X)


class NearCopies(Job):
    params, param_names = axes(rows=cases(4000, 100_000), library=["birch", "faiss"])
    unit = "share of pairs missed"

    def prepare(self, n_rows, library):
        (X, self.items), self.library = embeddings(n_rows), library
        find = near_copies().fit_predict if library == "birch" else peers.faiss_neighbours(0.9)
        return lambda: find(X)

    def error(self, found):
        # Both counts are of ordered pairs, and pair each row with itself too.
        n_rows, n_pairs = len(self.items), np.sum(np.bincount(self.items) ** 2)
        if self.library == "birch":
            n_found = np.sum(np.unique(self.items * n_rows + found, return_counts=True)[1] ** 2)
        else:
            offsets, _, neighbours = found
            own = np.repeat(self.items, np.diff(offsets).astype(np.intp))
            n_found = np.sum(own == self.items[neighbours])
        return (n_pairs - n_found) / (n_pairs - n_rows)


class Density(Job):
    params, param_names = axes(rows=cases(4000, 250_000), library=["birch", "fast_hdbscan"])
    unit = "1 - ARI"

    def prepare(self, n_rows, library):
        X, self.y = shapes(n_rows)
        if library == "birch":
            kind = birch.BirchHDBSCAN
        else:
            from fast_hdbscan import HDBSCAN as kind
        # The first fit compiles the peer.
        model = kind(min_cluster_size=n_rows // 125, min_samples=20).fit(X[:500].copy())
        return lambda: model.fit_predict(X)

    def error(self, labels):
        return 1 - agreement(self.y, labels)


class Fingerprints(Job):
    """Both keep the same bound, so fewer clusters are better."""

    params, param_names = axes(rows=cases(4000, 100_000), library=["birch", "bblean"])
    unit = "clusters"

    def prepare(self, n_rows, library):
        X, (make, self.count) = fingerprints(n_rows), peers.FINGERPRINTS[library](0.3)
        return lambda: make().fit(X)

    def error(self, model):
        return self.count(model)


class SparseText(Labelling):
    params, param_names = axes(rows=cases(4000, 50_000), library=["birch", "sklearn KMeans"])

    def prepare(self, n_rows, library):
        self.X, k = word_counts(n_rows)
        ours, theirs = birch.Birch(n_clusters=k), KMeans(k, n_init=10, random_state=0)
        return lambda: (ours if library == "birch" else theirs).fit_predict(self.X)


class LabelThenLearn(Labelling):
    """A service that has seen 30,000 rows labels each of 300 batches, and then learns it."""

    params, param_names = axes(batch=cases(1, 1000), library=["birch", "sklearn MiniBatchKMeans"])

    def prepare(self, batch, library):
        X, k = gaussians(30_000 + 300 * batch, 9, 8)
        if library == "birch":
            model = birch.Birch(n_clusters=k, half_life=10_000)
        else:
            model = MiniBatchKMeans(k, random_state=0)
        model.partial_fit(X[:30_000])
        self.X = X[30_000:]

        def step(rows):
            labels = model.predict(rows)
            model.partial_fit(rows)
            return labels

        return lambda: np.concatenate([step(rows) for rows in np.split(self.X, 300)])
