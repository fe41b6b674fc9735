"""Pictures of trees and models. Each function draws on ``ax``, or a new figure, and returns it.

A model may also be a ``Pipeline`` that ends in one. Each label has one colour in all the pictures.

``features`` picks the two columns to show, by position or by name. By default they are the first
two, or longitude and latitude, or from four features on the first two principal components. ``X``
adds a sample of up to 5,000 of its rows, under the outlines.
"""

from birch.plot._hierarchies import condensed_tree, dendrogram, nodes
from birch.plot._models import colours
from birch.plot._planes import clusters, ellipses, subclusters

__all__ = [
    "clusters",
    "colours",
    "condensed_tree",
    "dendrogram",
    "ellipses",
    "nodes",
    "subclusters",
]
