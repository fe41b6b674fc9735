"""Clusters of binary rows: the method, and the model that it makes."""
