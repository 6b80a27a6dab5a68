"""Generates the labelled pictures that the included `codes` model is trained on."""
