"""Scores of a model on rows that it has not seen, for each kind of outcome."""
