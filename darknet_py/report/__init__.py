"""The HTML report of a scoring: one file, of a bounded size, that loads nothing."""
