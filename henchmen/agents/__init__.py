"""One agent loop, and the toolsets that it runs with."""
