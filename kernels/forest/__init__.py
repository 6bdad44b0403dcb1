"""Random forests in batches. docs/forest-kernel.md explains the design."""
