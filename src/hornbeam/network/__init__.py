"""Discrete Bayesian networks: the model, its files and its circuits."""
