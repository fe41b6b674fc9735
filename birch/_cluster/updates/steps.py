"""When the anchors and the checkpoints fall, and the model that follows from them."""

import math
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from birch._cluster.fit import Fit, fresh_model
from birch._cluster.mixture.model import Mixture
from birch._cluster.numbering import Numbering, numbered
from birch._cluster.updates import bits
from birch._cluster.updates.anchors import Anchor, is_map
from birch._cluster.updates.choosing import chosen, counts_rows, renewed
from birch._cluster.updates.following import Held
from birch._cluster.updates.maps import guided
from birch._cluster.updates.tails import CentreTail, MixtureTail
from birch._summary.tree import CFTree

_FIRST_ANCHOR = 4096  # rows; up to here the tree is nearly the rows, and is clustered anew
# Anchors fall as the rows double. A fading stream needs them for ever, at a small part of its cost.
_HALF_LIVES_APART, _LEAST_FADING_GAP = 8, 1 << 18
_COUNTED_ANCHORS = 4  # in a doubling, if sizes are in rows: new clusters then keep reaching them
_TAIL_PART, _LONGEST_TAIL = 64, 1024  # a tail holds at most one part in so many of the weight


def _power_within(value: float) -> int:
    return 1 << max(int(value).bit_length() - 1, 0)


@dataclass
class Anchoring:
    """The pauses of an insertion, at which the anchor is renewed."""

    tree: CFTree
    method: Any
    anchor: Anchor | None
    n_threads: int

    def rows_left(self, n_samples: int) -> int:
        n_anchors = _COUNTED_ANCHORS if counts_rows(self.method) else 1
        gap = max(_power_within(n_samples) // n_anchors, _FIRST_ANCHOR)
        if (half_life := self.tree.half_life) is not None:
            longest = min(_HALF_LIVES_APART * half_life, 2.0**62)
            gap = min(gap, max(_power_within(longest), _LEAST_FADING_GAP))
        return gap - n_samples % gap

    def reach(self) -> None:
        # Nobody has asked for this model. What is wrong with it is said to whoever does ask.
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            self.anchor = renewed(self.tree, self.method, self.anchor, self.n_threads)
        self.tree._forget_snapshot()


@dataclass(eq=False)
class Checkpoint:
    """A cache, which changes no result."""

    key: tuple[Any, ...]
    inputs: tuple[Any, ...]  # the anchor and the parameters
    model: Any
    pace: float
    squared_threshold: float
    numbering: Numbering
    tail: CentreTail | MixtureTail
    handed_out: Numbering  # with the clusters that the tail has founded


def _tail_length(tree: CFTree, method: Any) -> int | None:
    """Return how many waiting rows follow the last checkpoint, or None if there are no such."""
    handle = tree._handle
    if not method.takes_tails or handle.block_mark is None:
        return None
    if method.follows and tree.n_samples < _FIRST_ANCHOR:
        return None
    n_felt = min(tree.n_samples, tree.half_life or math.inf)
    return handle.n_waiting % min(_power_within(n_felt / _TAIL_PART), _LONGEST_TAIL)


def _checkpoint(fit: Fit[Any], method: Any, n_tail: int, n_threads: int) -> Checkpoint:
    handle, known = fit.tree._handle, fit.checkpoint
    is_roomy = fit.tree.n_samples <= fit.tree._plan["max_entries"]
    key = handle.block_mark, handle.n_waiting - n_tail, is_roomy
    inputs = fit.anchor, *vars(method).values()
    if (
        known
        and known.key == key
        and all(a is b for a, b in zip(known.inputs, inputs, strict=True))
    ):
        if known.handed_out is fit.numbering and known.tail.n_known <= n_tail:
            return known
        held, squared_threshold = Held(known.model, known.pace), known.squared_threshold
    else:
        tree = fit.tree._before(n_tail) if n_tail else fit.tree
        held = chosen(tree, method, fresh_model(tree, method, n_threads), fit.anchor, n_threads)
        squared_threshold = tree._counters()["squared_threshold"]
    model, numbering = numbered(held.model, repr(method), fit.numbering, n_threads)
    if isinstance(model, Mixture):
        tail: CentreTail | MixtureTail = MixtureTail(model, method, n_threads, held.pace)
    elif method.follows:
        tail = CentreTail(model, n_threads, pace=held.pace)
    else:
        tail = CentreTail(model, n_threads, squared_threshold, is_roomy and not model.inertia)
    return Checkpoint(key, inputs, model, held.pace, squared_threshold, numbering, tail, numbering)


def _with_tail(tree: CFTree, checkpoint: Checkpoint, n_tail: int) -> Any:
    if n_tail == 0:
        return checkpoint.model
    n_before, decay = tree._handle.n_waiting - n_tail, 1 / (tree.half_life or math.inf)
    X, weights = tree._handle.waiting(n_before + checkpoint.tail.n_known)
    return checkpoint.tail.extended(X, weights * 2 ** (-n_before * decay), 2 ** (-n_tail * decay))


def updated(fit: Fit[Any], method: Any, n_threads: int) -> Fit[Any]:
    """Return the fit with the model of all the rows that its tree now has."""
    if fit.tree._has_bits:
        held = bits.held(fit.tree, method, fit.anchor, n_threads)
        return replace(fit, model=held or method.fit(fit.tree, None, n_threads, None), labels=None)
    if fit.is_shown_by(method):
        return fit.clustered(method, n_threads)
    checkpoint = None
    if (n_tail := _tail_length(fit.tree, method)) is not None:
        with suppress(ValueError):  # the rows before the tail may not do on their own
            checkpoint = _checkpoint(fit, method, n_tail, n_threads)
        if checkpoint and (model := _with_tail(fit.tree, checkpoint, n_tail)):
            numbering = checkpoint.handed_out = checkpoint.numbering.with_founded(model)
            return Fit(fit.tree, fit.columns, model, None, numbering, fit.anchor, checkpoint)
    fresh = fresh_model(fit.tree, method, n_threads)
    choice = chosen(fit.tree, method, fresh, fit.anchor, n_threads).model
    model, numbering = numbered(choice, repr(method), fit.numbering, n_threads)
    if choice is not fresh and is_map(fresh):
        model = guided(model, fresh)
    return replace(fit, model=model, labels=None, numbering=numbering, checkpoint=checkpoint)
