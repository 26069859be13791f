"""XBART's sampler, which discards each tree and grows it again from its root."""
