"""Which models are in memory, and whether another may be."""
