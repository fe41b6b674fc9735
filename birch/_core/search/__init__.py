"""The nearest of a set of candidates."""
