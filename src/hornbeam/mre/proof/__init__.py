"""Branch and bound: find the best explanation and prove that it is."""
