"""The numbers of clusters: without holes, without doubles, and the same from batch to batch."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.exceptions import ConvergenceWarning

from birch._cluster.nearest import nearest
from birch._core.bindings import py_arrays

_MOST_ASSIGNED = 512  # centres; an optimal assignment takes cubic time
_LOOSE_RADII = 2  # times its least; a cluster's own trail seldom widens it that much
_MOST_ROUNDS = 16  # each pairs off about half; the centres that remain resemble no previous one


class Homes(NamedTuple):
    """Each cluster's least radius so far, and its centre when it was last about that tight.

    A centre that slides from a dying group to a new one spans both on the way. Its home stays
    behind, which shows when it has become another cluster.
    """

    centres: np.ndarray
    radii: np.ndarray

    def inherited(self, model: Any, forebears: np.ndarray) -> Homes:
        heirs, radii, centres = np.flatnonzero(forebears >= 0), model.radii.copy(), model.means
        radii[heirs] = np.minimum(radii[heirs], self.radii[forebears[heirs]])
        if len(loose := np.flatnonzero(model.radii > _LOOSE_RADII * radii)):
            centres = centres.copy()
            centres[loose] = self.centres[forebears[loose]]
        return Homes(centres, radii)


class Numbering(NamedTuple):
    """The clusters whose numbers and ids the next clustering keeps, if its method is the same.

    Clusters are known by their centres or, if those say little, by their subclusters' means.
    """

    method: str
    means: np.ndarray
    homes: Homes | None  # of the clusters, if the means are their centres
    owners: np.ndarray | None  # otherwise the cluster of each mean, or -1
    ids: np.ndarray
    next_id: int

    def with_founded(self, model: Any) -> Numbering:
        """Take in the clusters that a model has after those that are numbered."""
        if (n_new := model.n_clusters - len(self.ids)) == 0:
            return self
        ids = np.append(self.ids, np.arange(self.next_id, self.next_id + n_new))
        homes = Homes(model.means, model.radii)
        return Numbering(self.method, model.means, homes, None, ids, self.next_id + n_new)


def numbered(
    model: Any, method: str, previous: Numbering | None, n_threads: int
) -> tuple[Any, Numbering]:
    """Return the model with the numbers that it inherits, and what the next one needs of it."""
    has_centres = getattr(model, "has_centres", True)
    ids, next_id = np.full(model.n_clusters, -1), previous.next_id if previous else 0
    homes = None
    if previous is not None and previous.method == method:
        if has_centres:
            mutual = _mutual_nearest(model.means, previous.means, n_threads)
            forebears = _forebears_by_centre(model, previous, mutual)
            numbers = _matching_numbers(model.means, previous.means, mutual, n_threads)
        else:
            forebears = _forebears_by_overlap(model, previous, n_threads)
            numbers = _numbers_of_heirs(forebears)
        model, forebears = model.renumbered(numbers), forebears[np.argsort(numbers)]
        ids = np.append(previous.ids, -1)[forebears]
        if has_centres and previous.homes:
            homes = previous.homes.inherited(model, forebears)
    stop = next_id + int(np.count_nonzero(ids < 0))
    ids[ids < 0] = np.arange(next_id, stop)
    if has_centres:
        homes = homes or Homes(model.means, model.radii)
        return model, Numbering(method, model.means, homes, None, ids, stop)
    means = model.subclusters.means
    return model, Numbering(method, means, None, model.subcluster_labels, ids, stop)


def _mutual_nearest(centres: np.ndarray, previous: np.ndarray, n_threads: int) -> np.ndarray:
    """Return each centre's nearest previous one if it is that one's nearest too, and else -1."""
    if not (len(centres) and len(previous)):
        return np.full(len(centres), -1)
    choices = nearest(centres, previous, n_threads)
    is_mutual = nearest(previous, centres, n_threads)[choices] == np.arange(len(choices))
    return np.where(is_mutual, choices, -1)


def _forebears_by_centre(model: Any, previous: Numbering, mutual: np.ndarray) -> np.ndarray:
    """A cluster continues the one whose home it touches, if each is the other's nearest."""
    if previous.homes is None or not len(previous.means):
        return np.full(model.n_clusters, -1)
    gaps = np.linalg.norm(model.means - previous.homes.centres[mutual], axis=1)
    return np.where(gaps <= model.radii + previous.homes.radii[mutual], mutual, -1)


def _forebears_by_overlap(model: Any, previous: Numbering, n_threads: int) -> np.ndarray:
    """Return the previous cluster that each one continues, or -1. Large overlaps choose first."""
    owners = np.arange(len(previous.ids)) if previous.owners is None else previous.owners
    entries, labels = model.subclusters, model.subcluster_labels
    earlier = owners[nearest(entries.means, previous.means, n_threads)]
    is_shared = (labels >= 0) & (earlier >= 0)
    pairs, pair_of = np.unique(np.c_[labels, earlier][is_shared], axis=0, return_inverse=True)
    overlaps = np.bincount(pair_of.ravel(), entries.weights[is_shared], len(pairs))
    forebears, taken = np.full(model.n_clusters, -1), set()
    for cluster, forebear in pairs[np.argsort(-overlaps, kind="stable")].tolist():
        if forebears[cluster] < 0 and forebear not in taken:
            forebears[cluster] = forebear
            taken.add(forebear)
    return forebears


def _numbers_of_heirs(forebears: np.ndarray) -> np.ndarray:
    numbers, every = forebears.copy(), np.arange(len(forebears))
    numbers[~np.isin(numbers, every)] = np.setdiff1d(every, numbers)
    return numbers


def close_holes(labels: np.ndarray) -> np.ndarray:
    """Renumber from 0 up, in the same order. Negative labels become -1."""
    closed = np.full(len(labels), -1, dtype=np.intp)
    closed[labels >= 0] = np.unique(labels[labels >= 0], return_inverse=True)[1]
    return closed


def warn_of_few(n_found: int, n_wanted: int) -> None:
    warnings.warn(
        f"Number of subclusters found ({n_found}) by BIRCH is less than ({n_wanted}), so each "
        "is a cluster. Unless the data has too few distinct rows, decrease the threshold or "
        "raise the budget.",
        ConvergenceWarning,
        stacklevel=2,
    )


def distinct_labels(labels: np.ndarray, centres: np.ndarray, n_wanted: int) -> np.ndarray:
    """Join clusters with one and the same centre, and warn if fewer remain than were wanted.

    Copies of a row may lie in several entries, so counting the entries does not tell.
    """
    if n_wanted <= len(centres) == len(set(centres[:, 0].tolist())):
        return labels
    centres = centres + 0.0  # which turns -0 into 0
    firsts: dict[bytes, int] = {}
    copied = [firsts.setdefault(centre.tobytes(), i) for i, centre in enumerate(centres)]
    n_found = len(firsts)
    if n_found < n_wanted:
        warn_of_few(n_found, n_wanted)
    return labels if n_found == len(centres) else close_holes(np.array(copied)[labels])


def _matching_numbers(
    centres: np.ndarray, previous: np.ndarray, mutual: np.ndarray, n_threads: int
) -> np.ndarray:
    """Return numbers from 0 up for the centres, so that most keep that of a previous centre."""
    k = len(centres)
    numbers, is_free = np.where(mutual < k, mutual, -1), np.ones(k, dtype=bool)
    # Mutual nearest pairs first: an optimal assignment of all would shift a whole row of
    # clusters along to reach one that has moved far.
    for turn in range(_MOST_ROUNDS + 1):
        is_free[numbers[numbers >= 0]] = False
        rest, free = np.flatnonzero(numbers < 0), np.flatnonzero(is_free)
        known = free[free < len(previous)]
        if len(known) == 0 or turn == _MOST_ROUNDS:
            break
        if len(rest) <= _MOST_ASSIGNED:
            free = free[_assignment(centres[rest], previous[known], n_threads)]
            break
        paired = _mutual_nearest(centres[rest], previous[known], n_threads)
        numbers[rest] = np.append(known, -1)[paired]
    numbers[rest] = free
    return numbers


def _assignment(centres: np.ndarray, previous: np.ndarray, n_threads: int) -> np.ndarray:
    """Return a place for each centre, at least cost. Those after the previous ones cost nothing."""
    costs = np.zeros((len(centres), len(centres)))
    costs[:, : len(previous)] = py_arrays.squared_distances(centres, previous, n_threads)
    return linear_sum_assignment(np.sqrt(costs))[1]
