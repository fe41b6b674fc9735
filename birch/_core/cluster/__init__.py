"""Centres and Gaussians on features or rows: seeding, Lloyd's steps, swaps and EM's kernels."""
