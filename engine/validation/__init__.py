"""Folds, held-out scores, and the figures that come from them."""
