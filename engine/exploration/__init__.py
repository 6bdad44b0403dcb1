"""A first look at a study: variable genes, components, clusters, and a split."""
