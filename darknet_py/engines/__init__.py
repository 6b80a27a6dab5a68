"""Runners for a network with its weights. `table` lists them."""
