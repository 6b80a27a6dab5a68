"""Training a network with [yolo] heads on a user's labelled pictures."""
