"""HDBSCAN on a summary: the method, and the model that it makes."""
