"""Exact posterior sampling of forests: the rule prior, Metropolis-Hastings moves and chains."""
