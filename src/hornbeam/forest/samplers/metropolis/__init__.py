"""BART's sampler, which changes each tree by Metropolis-Hastings moves."""
