"""Discrete Bayesian networks: the model, its evidence and its files."""
