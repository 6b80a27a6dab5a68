"""The tuned CPU path."""
