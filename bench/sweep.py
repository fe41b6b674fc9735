"""Are the labels as right as scikit-learn's? python bench/sweep.py [WORD ...]

Each estimator meets its counterpart, both at their defaults, on generated groups that vary in
rows, features, number, separation, balance, order and units. The figure is the adjusted Rand index
against the true groups, averaged over seeds. Words pick the cases whose names hold them all.
The exit status is 1 if an estimator is ever more than MARGIN below its counterpart.
"""

import sys
import warnings
from itertools import product
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import birch

MARGIN, N_SEEDS = 0.03, 5
MOST_MIXTURE_WORK = 1.5e9  # rows × groups × features²; beyond it both mixtures are diagonal


class Case(NamedTuple):
    rows: int = 20_000
    features: int = 16
    groups: int = 20
    separation: float = 8  # the typical distance between two centres, in deviations
    balance: str = "even"
    order: str = "shuffled"
    units: str = "like"

    def __str__(self):
        return "{}x{} k={} sep={} {} {} {}".format(*self)

    def draw(self, seed):
        rng, (n, d, k) = np.random.default_rng(seed), self[:3]
        ranks = np.arange(1.0, k + 1)
        shares = {"even": ranks**0, "zipf": 1 / ranks, "rare": np.where(ranks > k / 2, 0.02, 1)}
        y = rng.choice(k, n, p=shares[self.balance] / shares[self.balance].sum())
        centres = rng.normal(0, self.separation / np.sqrt(2 * d), (k, d))
        X = centres[y] + rng.standard_normal((n, d))
        if self.units == "unlike":
            X *= np.geomspace(1, 1000, d)
        if self.units == "noise":  # wide columns that hold no groups
            X[:, : d // 4] = rng.normal(0, 30, (n, d // 4))
        keys = {"shuffled": np.arange(n), "grouped": y, "sorted": X[:, 0]}
        order = np.argsort(keys[self.order], kind="stable")
        return X[order], y[order]


CASES = [
    *(
        Case(features=d, groups=k, separation=separation)
        for d, k, separation in product([8, 32, 128, 512], [3, 20, 100], [3, 4.5, 6.5, 10])
    ),
    *(Case(features=2, groups=k, separation=s) for k, s in product([3, 20, 100], [5, 20, 60])),
    *(
        Case(rows=n, features=d, separation=s)
        for n, d, s in product([500, 3000, 200_000], [8, 128], [4.5, 8])
    ),
    *(Case(50_000, d, 500, s) for d, s in [(8, 12), (64, 8)]),
    *(
        Case(features=d, separation=s, balance=balance, order=order)
        for d, s in [(4, 10), (32, 6), (256, 7)]
        for balance, order in product(["even", "zipf", "rare"], ["shuffled", "grouped", "sorted"])
    ),
    *(
        Case(features=d, groups=k, separation=10, units=units)
        for d, k, units in product([4, 16], [2, 10], ["unlike", "noise"])
    ),
]


def rivals(case, seed):
    """Return each counterpart, with the estimators that must keep up with it."""
    k, seeded = case.groups, {"random_state": seed}
    is_large = case.rows * k * case.features**2 > MOST_MIXTURE_WORK
    kind = {"covariance_type": "diag" if is_large else "full"}
    return [
        (KMeans(k, **seeded), [birch.Birch(n_clusters=k), birch.BirchKMeans(k, **seeded)]),
        (GaussianMixture(k, **kind, **seeded), [birch.BirchGaussianMixture(k, **kind, **seeded)]),
    ]


def measure(case):
    """Return the mean index of each estimator by name, and the names of those that fall behind."""
    scores = {}
    for seed in range(N_SEEDS):
        X, y = case.draw(seed)
        for theirs, ours in rivals(case, seed):
            for model in theirs, *ours:
                score = adjusted_rand_score(y, model.fit_predict(X)) / N_SEEDS
                scores[type(model).__name__] = scores.get(type(model).__name__, 0) + score
    behind = [
        type(model).__name__
        for theirs, ours in rivals(case, 0)
        for model in ours
        if scores[type(model).__name__] < scores[type(theirs).__name__] - MARGIN
    ]
    return scores, behind


def main(words):
    warnings.simplefilter("ignore")
    cases = [case for case in CASES if all(word in str(case).split() for word in words)]
    n_behind = 0
    for case in cases:
        scores, behind = measure(case)
        n_behind += len(behind)
        figures = "  ".join(f"{name} {score:.3f}" for name, score in scores.items())
        print(f"{case!s:48} {figures}", *(f"BEHIND: {name}" for name in behind), flush=True)
    print(f"{len(cases)} cases; estimators behind their counterpart: {n_behind}")
    return n_behind


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) > 0)
