"""`why`: the few rules over a table's columns that best explain an outcome."""
