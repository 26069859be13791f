"""Inference in a network: one elimination plan, three executors of it, and one choice among them."""
