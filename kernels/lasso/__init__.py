"""Lasso paths for a batch of subsamples or targets. docs/kernels.md has the design."""
