"""Slow and obvious versions of the definitions, on raw rows."""

from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist, pdist


def scatter(X):
    return np.square(X - X.mean(axis=0)).sum()


def distance(kind, A, B):
    """D0 to D4 between two sets of rows, as the paper defines them."""
    union, gap = np.vstack([A, B]), A.mean(axis=0) - B.mean(axis=0)
    return {
        "euclidean": lambda: np.linalg.norm(gap),
        "manhattan": lambda: np.abs(gap).sum(),
        "intercluster": lambda: np.sqrt(cdist(A, B, "sqeuclidean").mean()),
        "intracluster": lambda: np.sqrt(pdist(union, "sqeuclidean").mean()),
        "variance": lambda: np.sqrt(scatter(union) - scatter(A) - scatter(B)),
    }[kind]()


def criterion(absorption, A, B):
    """What the threshold bounds when two sets of rows merge."""
    union = np.vstack([A, B])
    if absorption == "radius":
        return np.sqrt(scatter(union) / len(union))
    if absorption == "balanced":
        return np.sqrt(distance("variance", A, B) ** 2 + 0.003 * (scatter(A) + scatter(B)))
    return distance("intracluster" if absorption == "diameter" else absorption, A, B)


def fill_leaf(X, kind, absorption, threshold):
    """Offer each row in turn to its nearest group. Return the groups."""
    groups = [X[:1]]
    for row in X[1:, None]:
        nearest = np.argmin([distance(kind, group, row) for group in groups])
        if criterion(absorption, groups[nearest], row) <= threshold:
            groups[nearest] = np.vstack([groups[nearest], row])
        else:
            groups.append(row)
    return groups


def agglomerate(groups, linkage):
    """Merge sets of rows greedily. Return each merge's members and its height."""
    means = np.array([group.mean(axis=0) for group in groups])

    def height(a, b):
        A, B = (np.vstack([groups[i] for i in cluster]) for cluster in (a, b))
        gaps = cdist(means[list(a)], means[list(b)])
        shares = np.outer(list(a.values()), list(b.values()))
        return {
            "ward": lambda: np.sqrt(2) * distance("variance", A, B),
            "average": lambda: distance("intercluster", A, B),
            "centroid": lambda: distance("euclidean", A, B),
            "weighted": lambda: np.sqrt(np.sum(shares * gaps**2)),
            "single": gaps.min,
            "complete": gaps.max,
        }[linkage]()

    # A cluster maps its members to their shares in WPGMA, which halve at each merge.
    clusters, merges = [{i: 1.0} for i in range(len(groups))], []
    while len(clusters) > 1:
        a, b = min(combinations(clusters, 2), key=lambda pair: height(*pair))
        merges.append((set(a | b), height(a, b)))
        clusters = [c for c in clusters if c not in (a, b)]
        clusters.append({i: share / 2 for i, share in (a | b).items()})
    return merges
