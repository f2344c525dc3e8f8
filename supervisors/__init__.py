"""The restart tree, and the processes that it keeps alive."""
