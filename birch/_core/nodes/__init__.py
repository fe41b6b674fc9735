"""The nodes of a tree: their pages, the way down through them, and their splits."""
