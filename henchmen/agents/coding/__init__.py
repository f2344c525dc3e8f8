"""Agents that work in a throwaway clone, and hand back a patch."""
