"""Ways to choose genes and to fit a model on them."""
