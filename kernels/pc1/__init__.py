"""The t statistic of PC1 for gene subsets, and random descents on it."""
