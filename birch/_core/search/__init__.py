"""The nearest of a few candidates, such as the entries of a node."""
