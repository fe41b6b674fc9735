"""The other ways in and out: queries, batches, other containers, merging, files and the C API."""

import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

import birch

from .libraries import ENTRIES, sklearn_birch
from .workloads import cases, load

SIZES = cases("1k-2-2", "100k-32-20-sorted")
LIBRARIES = ["birch", "sklearn"]


def make_birch(library, X, k, **options):
    if library == "sklearn":
        return sklearn_birch(X, k, **options)
    return birch.Birch(n_clusters=k, max_subclusters=ENTRIES, **options)


class Queries:
    params = (SIZES, cases(1, 10_000), LIBRARIES)
    param_names = ("workload", "rows", "library")

    def setup(self, workload, n_rows, library):
        X, k = load(workload)
        X = X[:: max(1, len(X) // 10_000)]
        self.model, self.X = make_birch(library, X, k).fit(X), X[:n_rows].copy()

    def time_predict(self, *_):
        self.model.predict(self.X)

    def time_transform(self, *_):
        self.model.transform(self.X)


class PartialFit:
    """One more batch, into a model that has seen up to 10,000 rows."""

    params = (SIZES, cases(1, 100, 10_000), [False, True], LIBRARIES)
    param_names = ("workload", "batch", "compute_labels", "library")

    def setup(self, workload, batch, compute_labels, library):
        X, k = load(workload)
        seen = X[:: max(1, len(X) // 10_000)]
        self.model = make_birch(library, seen, k, compute_labels=compute_labels).partial_fit(seen)
        self.batch = X[np.random.default_rng(0).integers(len(X), size=batch)]

    def time_partial_fit(self, *_):
        self.model.partial_fit(self.batch)


class Containers:
    params = (SIZES, ["array", "fortran", "frame", "csr"], LIBRARIES)
    param_names = ("workload", "container", "library")

    def setup(self, workload, container, library):
        X, k = load(workload)
        wrap = {"fortran": np.asfortranarray, "frame": pd.DataFrame, "csr": scipy.sparse.csr_matrix}
        self.model, self.X = make_birch(library, X, k), wrap.get(container, np.asarray)(X)

    def time_fit(self, *_):
        self.model.fit(self.X)


class WholeTrees:
    params, param_names = [SIZES], ("workload",)

    def setup(self, workload):
        X, k = load(workload)
        self.model, self.other = (birch.Birch(n_clusters=k).fit(half) for half in (X[::2], X[1::2]))
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name) / "model"
        birch.save(self.model, self.path)

    def teardown(self, _):
        self.folder.cleanup()

    def time_merge(self, _):
        self.model.tree_.copy().merge(self.other.tree_)

    def time_condense(self, _):
        self.model.tree_.condense(200)

    def time_save(self, _):
        birch.save(self.model, self.path)

    def time_load(self, _):
        birch.load(self.path)


class Threads:
    params = (
        cases("1k-2-2", "100k-2-100-sorted", "1M-2-100", "1M-16-50", "100k-384-100-float32"),
        [1, 2],
    )
    param_names = ("workload", "n_threads")

    def setup(self, workload, n_threads):
        self.X, k = load(workload)
        self.model = birch.Birch(n_clusters=k, n_threads=n_threads)

    def time_fit(self, *_):
        self.model.fit(self.X)


class CApi:
    """The Cython example feeds a tree on one thread, a row per call or all at once."""

    params = (cases("1k-2-2", "1M-2-100", "1M-16-50"), ["one", "all"])
    param_names = ("workload", "rows_per_call")

    def setup_cache(self):
        example = Path(__file__).parents[2] / "docs/examples/cython_extension"
        pip = "-m pip install --quiet --no-build-isolation --no-deps --target site"
        subprocess.run([sys.executable, *pip.split(), example], check=True)
        return str(Path("site").resolve())

    def setup(self, site, workload, rows_per_call):
        sys.path.insert(0, site)
        self.summarise = importlib.import_module("birch_cython_example").summarise
        self.X = load(workload)[0]

    def time_insert(self, _, workload, rows_per_call):
        self.summarise(self.X, 1 if rows_per_call == "one" else len(self.X))
