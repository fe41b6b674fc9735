"""From a summary to a fitted model: phases 3 and 4."""
