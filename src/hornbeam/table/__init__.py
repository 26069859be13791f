"""Tables: reading and writing files, typed columns and binning."""
