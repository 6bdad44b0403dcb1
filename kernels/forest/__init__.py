"""Random forests in batches. docs/kernels.md explains the design."""
