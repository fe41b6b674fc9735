"""BirchHDBSCAN's speed and growth: python bench/density.py [JOB ...]

The rows are two moons, two rings and 5% of uniform noise. `peer` needs fast-hdbscan.
"""

from functools import partial

import numpy as np
from benchmarks.measures import agreement
from benchmarks.workloads import shapes
from scripting import race, run_named, traced

from birch import BirchHDBSCAN, CFTree


def peer():
    from fast_hdbscan import HDBSCAN

    X, y = shapes(250_000)
    for kind in BirchHDBSCAN, HDBSCAN:
        model = kind(min_cluster_size=2000, min_samples=20)
        [seconds], [labels] = race([partial(model.fit_predict, X)])
        print(f"{kind.__name__}: {seconds:.3f} s, ARI {agreement(y, labels):.3f}")


def stream():
    X, y = shapes(1_000_000)
    for size in "auto", 5000:
        for n_batches in 10, 100:
            shifts = np.random.default_rng(0).normal(0, 0.003, (n_batches, 2))
            model, batches = BirchHDBSCAN(size), (X + shift for shift in shifts)
            _, seconds, peak = traced(model.fit_batches, batches)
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
        seconds += race([model.partial_fit])[0]
        print(f"{n_entries:,} subclusters: {seconds[-1]:.3f} s")
    print("ten times the subclusters take", np.round(np.divide(seconds[1:], seconds[:-1]), 1))


if __name__ == "__main__":
    run_named(peer, stream, entries)
