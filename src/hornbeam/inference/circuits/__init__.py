"""The executor that compiles an elimination to an arithmetic circuit, which answers many queries a pass."""
