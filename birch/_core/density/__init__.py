"""HDBSCAN on weighted features: core distances, the spanning tree, and its condensed form."""
