"""The tree over time: its rounds of rows, its threshold, its budget and its rebuilds."""
