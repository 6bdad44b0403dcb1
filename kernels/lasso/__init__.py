"""Lasso paths for a batch of subsamples or targets. docs/lasso-kernel.md has the derivation."""
