"""The CF-tree and its features: phases 1 and 2."""
