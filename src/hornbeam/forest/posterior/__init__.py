"""A fitted model: stored draws, their evaluation, diagnostics and the model file."""
