"""Labelled pictures, as Darknet and the labelling tools lay them out."""
