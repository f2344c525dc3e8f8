"""Tools that read and change one folder."""
