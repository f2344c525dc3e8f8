"""Find the passages that bear on a question, without a language model."""
