"""A cheap classifier over embeddings, and how far it can be trusted."""
