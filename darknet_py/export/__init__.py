"""A model in other files."""
