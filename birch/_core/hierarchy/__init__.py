"""Agglomerate features into a dendrogram, and cut it."""
