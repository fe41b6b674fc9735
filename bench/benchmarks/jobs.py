"""Whole jobs, each beside the tool that users would otherwise pick. The rows are generated."""

import numpy as np
import scipy.sparse
from sklearn.cluster import KMeans, MiniBatchKMeans

import birch

from .fitting import Once
from .workloads import cases, embeddings, gaussians, shapes


class Job(Once):
    param_names = ("rows", "library")

    def time_job(self, *_):
        self.run()

    def peakmem_job(self, *_):
        self.run()


class Codebook(Job):
    params = (cases(4000, 100_000), ["birch", "superkmeans"])

    def setup(self, n_rows, library):
        from superkmeans import SuperKMeans

        X, k = embeddings(n_rows)[0], n_rows // 100

        def peer():
            model = SuperKMeans(k, X.shape[1], hierarchical=False, sampling_fraction=1.0)
            return model.assign(X, model.train(X))

        self.run = (lambda: birch.BirchKMeans(k).fit_predict(X)) if library == "birch" else peer


class NearCopies(Job):
    params = (cases(4000, 100_000), ["birch", "faiss"])

    def setup(self, n_rows, library):
        import faiss

        X = embeddings(n_rows)[0]

        def peer():
            lists = f"IVF{int(n_rows**0.5)},Flat"
            index = faiss.index_factory(X.shape[1], lists, faiss.METRIC_INNER_PRODUCT)
            index.cp.niter, index.cp.max_points_per_centroid, index.nprobe = 4, 64, 4
            index.train(X)
            index.add(X)
            return index.range_search(X, 0.9)

        model = birch.Birch(n_clusters=None, metric="cosine", threshold=0.1)
        self.run = (lambda: model.fit(X)) if library == "birch" else peer


class Density(Job):
    params = (cases(4000, 250_000), ["birch", "fast_hdbscan"])

    def setup(self, n_rows, library):
        from fast_hdbscan import HDBSCAN

        X, kind = shapes(n_rows)[0], birch.BirchHDBSCAN if library == "birch" else HDBSCAN
        # The first fit compiles the peer.
        model = kind(min_cluster_size=n_rows // 125, min_samples=20).fit(X[:500].copy())
        self.run = lambda: model.fit_predict(X)


class Fingerprints(Job):
    params = (cases(4000, 100_000), ["birch", "bblean"])

    def setup(self, n_rows, library):
        from bblean import BitBirch

        rng = np.random.default_rng(0)
        parents = rng.integers(2048, size=(n_rows // 20, 40))
        own = parents[rng.integers(len(parents), size=n_rows)]
        own = np.where(rng.random(own.shape) < 0.2, rng.integers(2048, size=own.shape), own)
        bits = np.zeros((n_rows, 2048), bool)
        np.put_along_axis(bits, own, True, axis=1)
        X, settings = np.packbits(bits, axis=1), {"branching_factor": 254, "threshold": 0.3}
        self.run = {
            "birch": lambda: birch.BirchTanimoto(0.3).fit(X),
            "bblean": lambda: BitBirch(merge_criterion="diameter", **settings).fit(X),
        }[library]


class SparseText(Job):
    """Twelve words of 20,000 in each row, half of them from one of 50 topics."""

    params = (cases(4000, 50_000), ["birch", "KMeans"])

    def setup(self, n_rows, library):
        rng, width = np.random.default_rng(0), 20_000
        topics = rng.integers(width, size=(50, 60))
        words = topics[rng.integers(50, size=(n_rows, 1)), rng.integers(60, size=(n_rows, 12))]
        words[:, ::2] = width * rng.random((n_rows, 6)) ** 3
        rows = np.repeat(np.arange(n_rows), 12)
        X = scipy.sparse.csr_matrix((np.ones(words.size), (rows, words.ravel())), (n_rows, width))
        model = birch.Birch(n_clusters=50) if library == "birch" else KMeans(50, n_init=10)
        self.run = lambda: model.fit_predict(X)


class RowByRow(Job):
    """Label each row, and then learn it."""

    params = (cases(100, 1000), ["birch", "MiniBatchKMeans"])

    def setup(self, n_rows, library):
        X, k = gaussians(30_000, 9, 8)
        fading = birch.Birch(n_clusters=k, half_life=10_000)
        model = (fading if library == "birch" else MiniBatchKMeans(k)).partial_fit(X)
        self.run = lambda: [
            (model.predict(row), model.partial_fit(row)) for row in X[:n_rows, None]
        ]


del Job  # asv would take it for a benchmark
