"""The other ways in and out: queries, batches, other containers, merging, files and the C API."""

import importlib
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

import birch

from .harness import Timed, axes, cases
from .libraries import ENTRIES, sklearn_birch
from .workloads import load

SIZES = cases("1k-2-2", "100k-32-20-sorted")
LIBRARIES = ["birch", "sklearn Birch"]


def make_birch(library, X, k, **options):
    if library == "birch":
        return birch.Birch(n_clusters=k, max_subclusters=ENTRIES, **options)
    return sklearn_birch(X, k, **options)


def thinned(X):
    return X[:: max(1, len(X) // 10_000)]


class Brief(Timed):
    """Calls that may take microseconds, and so need many samples."""

    repeat = (3, 100, 0.5)


class Queries(Brief):
    params, param_names = axes(
        workload=SIZES, method=["predict", "transform"], rows=cases(1, 10_000), library=LIBRARIES
    )

    def prepare(self, workload, method, n_rows, library):
        X, k = load(workload)
        X = thinned(X)
        return partial(getattr(make_birch(library, X, k).fit(X), method), X[:n_rows].copy())


class PartialFit(Brief):
    """One batch after another, into a model that starts with up to 10,000 rows."""

    params, param_names = axes(
        workload=SIZES, batch=cases(1, 100, 10_000), compute_labels=[False, True], library=LIBRARIES
    )

    def prepare(self, workload, batch, compute_labels, library):
        (self.X, k), self.rng = load(workload), np.random.default_rng(0)
        seen = thinned(self.X)
        model = make_birch(library, seen, k, compute_labels=compute_labels).partial_fit(seen)
        return lambda: model.partial_fit(self.batch)

    def setup(self, workload, batch, *others):
        super().setup(workload, batch, *others)
        self.batch = self.X[self.rng.integers(len(self.X), size=batch)]


class Containers(Timed):
    params, param_names = axes(
        workload=SIZES, container=["array", "fortran", "frame", "csr"], library=LIBRARIES
    )

    def prepare(self, workload, container, library):
        X, k = load(workload)
        wrap = {"fortran": np.asfortranarray, "frame": pd.DataFrame, "csr": scipy.sparse.csr_matrix}
        return partial(make_birch(library, X, k).fit, wrap.get(container, np.asarray)(X))


class WholeTrees(Brief):
    params, param_names = axes(workload=SIZES, action=["merge", "condense", "save", "load"])

    def prepare(self, workload, action, _):
        X, k = load(workload)
        model, other = (birch.Birch(n_clusters=k).fit(half) for half in (X[::2], X[1::2]))
        path = "model.npz"  # asv runs each case in a temporary folder
        birch.save(model, path)
        return {
            "merge": lambda: model.tree_.copy().merge(other.tree_),
            "condense": lambda: model.tree_.condense(200),
            "save": lambda: birch.save(model, path),
            "load": lambda: birch.load(path),
        }[action]


class Threads(Timed):
    params, param_names = axes(
        workload=cases(
            "1k-2-2", "100k-2-100-sorted", "1M-2-100", "1M-16-50", "100k-384-100-float32"
        ),
        n_threads=[1, 2],
    )

    def prepare(self, workload, n_threads, _):
        X, k = load(workload)
        return partial(birch.Birch(n_clusters=k, n_threads=n_threads).fit, X)


class CApi(Timed):
    """The Cython example feeds a tree on one thread, a row per call or all at once."""

    params, param_names = axes(
        workload=cases("1k-2-2", "1M-2-100", "1M-16-50"), rows_per_call=["one", "all"]
    )

    def setup_cache(self):
        example = Path(__file__).parents[2] / "docs/examples/cython_extension"
        pip = "-m pip install --quiet --no-build-isolation --no-deps --target site"
        subprocess.run([sys.executable, *pip.split(), example], check=True)
        return str(Path("site").resolve())

    def prepare(self, site, workload, rows_per_call, _):
        sys.path.insert(0, site)
        summarise, X = importlib.import_module("birch_cython_example").summarise, load(workload)[0]
        return partial(summarise, X, 1 if rows_per_call == "one" else len(X))
