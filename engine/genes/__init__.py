"""Statistics of single genes."""
