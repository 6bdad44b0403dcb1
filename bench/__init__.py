"""Benchmarks beside peers: ``python -m bench``. docs/benchmarks.md explains them."""
