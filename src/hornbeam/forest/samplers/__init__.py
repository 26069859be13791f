"""Tree samplers, and what they share: working trees, their prior, leaf models and histograms."""
