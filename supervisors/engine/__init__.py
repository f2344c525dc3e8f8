"""The built-in models: fetched once, then run on this machine."""
