"""From a table of past cases to a network."""
