"""What a network file may hold. Each limit is far above any published network."""

MOST_BYTES = 128 << 20
MOST_VARIABLES = 100_000
MOST_NAMES = 1_000_000  # States and parents, over the whole network.
MOST_ENTRIES = 1 << 26  # Probabilities, over the whole network, once short forms are filled out.
MOST_ITEMS = 2_000_000  # XML elements and attributes, or blocks and attributes.
MOST_NESTING = 100
