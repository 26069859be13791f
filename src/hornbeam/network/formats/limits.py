"""What a network file may hold. Each limit is far above any published network."""

MOST_BYTES = 128 << 20
MOST_VARIABLES = 100_000
MOST_NAMES = 1_000_000  # States and parents, over the whole network.
MOST_ENTRIES = 1 << 26  # Probabilities, over the whole network, once short forms are filled out.
MOST_XML_ITEMS = 1_000_000  # Elements and attributes.
MOST_BLOCK_ITEMS = 250_000  # Settings and blocks directly in one block: two for each variable, and to spare.
MOST_NESTING = 100
