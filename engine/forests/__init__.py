"""Random forests as models: who grows them, how their votes are judged, and how genes are chosen for them."""
