"""The stages that narrow the genes before the forests: diff-genes, hubs, and globally independent genes."""
