"""Exact inference: a network compiled to an arithmetic circuit that answers many queries a pass."""
