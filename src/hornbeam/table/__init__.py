"""Tables in memory: typed columns and their bins."""
