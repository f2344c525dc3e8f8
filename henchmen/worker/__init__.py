"""The issue worker: from an issue to a pull request."""
