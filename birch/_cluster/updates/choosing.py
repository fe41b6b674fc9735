"""Choose between the anchor's clustering, one that starts from it, and a fresh one."""

from typing import Any, TypeGuard

from birch._cluster.fit import fresh_model
from birch._cluster.mixture.model import Mixture
from birch._cluster.updates import bits, following, maps
from birch._cluster.updates.anchors import FEWEST_HELD_ROWS, Anchor, Trial, is_map, start_of
from birch._cluster.updates.following import Held
from birch._summary.tree import CFTree

_SETTLING_ROWS = 8192  # up to here each anchor is fresh, so that what is held rests on enough rows
# Only an anchor remembers a takeover. Between anchors, a close contest would go back and forth.
_PATIENCE_BETWEEN_ANCHORS = 1.5


def counts_rows(method: Any) -> bool:
    return getattr(method, "counts_rows", False)


def _serves(anchor: Anchor | None, method: Any, fresh: Any) -> TypeGuard[Anchor]:
    if anchor is None or anchor.method != repr(method):
        return False
    return is_map(fresh) or len(anchor.clusters) == fresh.n_clusters


def _held(trial: Trial) -> Held | None:
    """Return the anchor's clustering, unless the rows have changed or it is truly bad."""
    if trial.anchor.n_rows < FEWEST_HELD_ROWS:
        return None
    if is_map(trial.fresh):
        return Held(trial.anchor.start) if maps.still_fits(trial) else None
    is_mixture = isinstance(trial.fresh, Mixture)
    return following.held_mixture(trial) if is_mixture else following.held_centres(trial)


def _followed(trial: Trial) -> Any:
    if is_map(trial.fresh):
        return trial.fresh
    is_mixture = isinstance(trial.fresh, Mixture)
    return following.followed_mixture(trial) if is_mixture else following.followed_centres(trial)


def chosen(tree: CFTree, method: Any, fresh: Any, anchor: Anchor | None, n_threads: int) -> Held:
    if not _serves(anchor, method, fresh):
        return Held(fresh)
    trial = Trial(anchor, fresh, tree, method, _PATIENCE_BETWEEN_ANCHORS, n_threads)
    return _held(trial) or Held(_followed(trial))


def _renewed_bits(
    tree: CFTree, method: Any, anchor: Anchor | None, n_threads: int
) -> Anchor | None:
    if not tree._is_numbered:
        return None
    fresh = method.fit(tree, None, n_threads, None)
    held = bits.held(tree, method, anchor, n_threads)
    if tree.n_samples > _SETTLING_ROWS and anchor and held and not bits.is_unseated(held, fresh):
        return anchor._replace(start=held.merged)
    return Anchor.of_bits(fresh, method)


def renewed(tree: CFTree, method: Any, anchor: Anchor | None, n_threads: int) -> Anchor | None:
    """A held clustering keeps its first record of the rows, so that a slow drift adds up."""
    if tree._has_bits:
        return _renewed_bits(tree, method, anchor, n_threads)
    fresh = fresh_model(tree, method, n_threads)
    if tree.n_samples <= _SETTLING_ROWS or not _serves(anchor, method, fresh):
        return Anchor.of(fresh, method, tree)
    trial = Trial(anchor, fresh, tree, method, 1, n_threads)
    if (held := _held(trial)) is None:
        return Anchor.of(_followed(trial), method, tree)
    if not is_map(fresh):
        return anchor._replace(start=start_of(held.model))
    growth = trial.n_rows / anchor.n_rows if counts_rows(method) else 1
    return maps.renewed(trial, growth) or Anchor.of(fresh, method, tree)
