"""Typed settings, how they are loaded, and the error family."""
