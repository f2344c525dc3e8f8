"""Files, folders, web pages and git history, as text."""
