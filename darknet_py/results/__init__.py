"""Detections, and their drawing."""
