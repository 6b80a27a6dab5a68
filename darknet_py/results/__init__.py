"""Detections, their drawing, and the files that hold them."""
