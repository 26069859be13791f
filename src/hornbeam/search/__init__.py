"""Searches over sets of items, which know their subject only through a scorer."""
