"""Reading and writing the file formats of other Bayesian network tools."""
