"""What a network file may hold. Each limit is far above any published network."""

MAX_BYTES = 128 << 20
MAX_VARIABLES = 100_000
MAX_NAMES = 1_000_000  # states and parents, over the whole network
MAX_ENTRIES = 1 << 26  # probabilities, over the whole network, once short forms are filled out
MAX_XML_ITEMS = 1_000_000  # elements and attributes
MAX_BLOCK_ITEMS = 250_000  # settings and blocks directly in one block; a variable needs two
MAX_NESTING = 100
