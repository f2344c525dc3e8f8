"""Pure functions that hold a model's answer against its source."""
