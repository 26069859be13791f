"""Sampled trees at rest: their layout, prediction from them, and model files."""
