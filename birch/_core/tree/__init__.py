"""The CF-tree: pages, insertion, splits and rebuilds."""
