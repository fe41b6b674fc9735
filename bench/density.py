"""BirchHDBSCAN's speed and growth: python bench/density.py [JOB ...]

The rows are two moons, two rings and 5% of uniform noise. `peer` needs fast-hdbscan.
"""

import sys
import tracemalloc

import numpy as np
from benchmarks.workloads import shapes
from many_clusters import timed
from sklearn.metrics import adjusted_rand_score

from birch import BirchHDBSCAN, CFTree


def agreement(y, labels):
    return adjusted_rand_score(y[y >= 0], labels[y >= 0])


def peer():
    from fast_hdbscan import HDBSCAN

    X, y = shapes(250_000)
    for kind in BirchHDBSCAN, HDBSCAN:
        model = kind(min_cluster_size=2000, min_samples=20)
        runs = [timed(lambda model=model: model.fit_predict(X)) for _ in range(3)]
        seconds = min(elapsed for _, elapsed in runs)
        print(f"{kind.__name__}: {seconds:.3f} s, ARI {agreement(y, runs[0][0]):.3f}")


def stream():
    X, y = shapes(1_000_000)
    for size in "auto", 5000:
        for n_batches in 10, 100:
            shifts = np.random.default_rng(0).normal(0, 0.003, (n_batches, 2))
            model, batches = BirchHDBSCAN(size), (X + shift for shift in shifts)
            tracemalloc.start()
            _, seconds = timed(lambda model=model, batches=batches: model.fit_batches(batches))
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(
                f"min_cluster_size={size}, {n_batches} million rows: {seconds:.1f} s, "
                f"{peak / 1e6:.0f} MB, ARI {agreement(y, model.predict(X)):.3f}"
            )


def entries():
    seconds = []
    for n_entries in 10_000, 100_000, 1_000_000:
        tree = CFTree(2, max_subclusters=n_entries)
        tree.insert(shapes(n_entries)[0])
        model = BirchHDBSCAN(min_samples=20).fit_tree(tree)
        seconds.append(min(timed(model.partial_fit)[1] for _ in range(3)))
        print(f"{n_entries:,} subclusters: {seconds[-1]:.3f} s")
    print("ten times the subclusters take", np.round(np.divide(seconds[1:], seconds[:-1]), 1))


JOBS = {"peer": peer, "stream": stream, "entries": entries}

if __name__ == "__main__":
    for name in sys.argv[1:] or JOBS:
        JOBS[name]()
