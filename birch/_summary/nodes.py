"""A snapshot of a tree's nodes, to walk from Python."""

from itertools import islice
from typing import Any

import numpy as np

from birch._summary.features import ClusterFeatures


class Node:
    """A node as it was when the tree was looked at. Later changes to the tree do not reach it.

    Attributes
    ----------
    features : ClusterFeatures
        The node's entries. In an inner node, entry i sums up ``children[i]``.
    children : tuple of Node
        Empty for a leaf.
    """

    __module__ = "birch"  # where pickles look for it

    __slots__ = ("_chain", "_place", "children", "features")

    def __init__(self, features: ClusterFeatures) -> None:
        self.features = features
        self.children: tuple[Node, ...] = ()
        # Leaves share one list, with None at each end. Links from leaf to leaf would make pickle
        # and deepcopy recurse once for each.
        self._chain: list[Node | None] = [None, self, None]
        self._place = 1

    @property
    def prev(self) -> Node | None:
        """The leaf to the left of this leaf, if there is one."""
        return self._chain[self._place - 1]

    @property
    def next(self) -> Node | None:
        """The leaf to the right of this leaf, if there is one."""
        return self._chain[self._place + 1]

    @property
    def is_leaf(self) -> bool:
        """Whether the entries are subclusters."""
        return not self.children

    def __repr__(self) -> str:
        return (
            f"<Node: {'leaf' if self.is_leaf else 'inner'}, {len(self.features)} entries, "
            f"weight {self.features.weights.sum():,.10g}>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {
            "features": self.features,
            "children": self.children,
            "chain": self._chain,
            "place": self._place,
        }

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, tuple):  # format 1 had slots, with a link to each neighbour
            slots = state[1]
            state = slots | {"chain": [slots["prev"], self, slots["next"]], "place": 1}
        self.features, self.children = state["features"], state["children"]
        self._chain, self._place = state["chain"], state["place"]


def link_levels(counts: np.ndarray, entries: ClusterFeatures, height: int) -> list[list[Node]]:
    """Return the nodes of each level, from their entries and entry counts in level order."""
    entries._table.flags.writeable = False  # the nodes are shared by all who look
    nodes = (Node(entries._like(part)) for part in np.split(entries._table, np.cumsum(counts)[:-1]))
    levels = [[next(nodes)]]
    for _ in range(height - 1):
        for node in levels[-1]:
            node.children = tuple(islice(nodes, len(node.features)))
        levels.append([child for node in levels[-1] for child in node.children])
    chain = [None, *levels[-1], None]
    for place, leaf in enumerate(levels[-1], start=1):
        leaf._chain, leaf._place = chain, place
    return levels
