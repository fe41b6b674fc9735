"""The global steps on features: linkage, k-means and Gaussians."""
