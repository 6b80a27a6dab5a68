"""The network as a torch module: the reference, and the path for GPUs, training and export."""
