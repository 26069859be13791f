"""Families: one module for each kind of outcome."""
