"""A snapshot of a tree's nodes, to walk from Python."""

from itertools import islice, pairwise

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
    prev, next : Node or None
        A leaf's neighbours in the chain of leaves.
    """

    __slots__ = ("children", "features", "next", "prev")

    def __init__(self, features: ClusterFeatures) -> None:
        self.features = features
        self.children: tuple[Node, ...] = ()
        self.prev: Node | None = None
        self.next: Node | None = None

    @property
    def is_leaf(self) -> bool:
        """Whether the entries are subclusters."""
        return not self.children

    def __repr__(self) -> str:
        return (
            f"<Node: {'leaf' if self.is_leaf else 'inner'}, {len(self.features)} entries, "
            f"weight {self.features.weights.sum():,.10g}>"
        )


def link_levels(counts: np.ndarray, entries: ClusterFeatures, height: int) -> list[list[Node]]:
    """Return the nodes of each level, from their entries and entry counts in level order."""
    entries._table.flags.writeable = False  # the nodes are shared by all who look
    nodes = (Node(entries._like(part)) for part in np.split(entries._table, np.cumsum(counts)[:-1]))
    levels = [[next(nodes)]]
    for _ in range(height - 1):
        for node in levels[-1]:
            node.children = tuple(islice(nodes, len(node.features)))
        levels.append([child for node in levels[-1] for child in node.children])
    for left, right in pairwise(levels[-1]):
        left.next, right.prev = right, left
    return levels
