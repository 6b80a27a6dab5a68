"""Runners for a network with its weights: OpenVINO on a CPU, and torch anywhere."""
