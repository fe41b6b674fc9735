"""BETULA's Gaussian mixture: EM on the subclusters in place of the rows."""
