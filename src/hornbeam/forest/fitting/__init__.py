"""Fitting: a table and a specification in, a `Posterior` out. `api.py` is the way in."""
