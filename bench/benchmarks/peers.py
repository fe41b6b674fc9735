"""How the tools for single jobs are set up. Each is imported only in the process that runs it."""

from functools import partial
from importlib.util import find_spec

CODEBOOKS = ["superkmeans"] if find_spec("superkmeans") else []  # it has an extra of its own


def superkmeans(k, n_features, **options):
    """Return a call from rows to labels, in the flat mode."""
    from superkmeans import SuperKMeans

    def fit_predict(X):
        model = SuperKMeans(k, n_features, hierarchical=False, **options)
        return model.assign(X, model.train(X))

    return fit_predict


def faiss_neighbours(least_cosine):
    """Return a call from unit rows to the offsets, cosines and numbers of their neighbours."""
    import faiss

    def search(X):
        lists = f"IVF{int(len(X) ** 0.5)},Flat"
        index = faiss.index_factory(X.shape[1], lists, faiss.METRIC_INNER_PRODUCT)
        index.cp.niter, index.cp.max_points_per_centroid, index.nprobe = 4, 64, 4
        index.train(X)
        index.add(X)
        return index.range_search(X, least_cosine)

    return search


def _birch_bits(bound):
    from birch import BirchTanimoto

    return partial(BirchTanimoto, bound), lambda model: model.n_clusters_


def _bblean(bound):
    from bblean import BitBirch

    make = partial(BitBirch, threshold=bound, branching_factor=254, merge_criterion="diameter")
    return make, lambda model: len(model.get_cluster_mol_ids())


# name: bound -> (a maker of models, the number of clusters in a fitted one)
FINGERPRINTS = {"birch": _birch_bits, "bblean": _bblean}
