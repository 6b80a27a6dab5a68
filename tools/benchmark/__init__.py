"""darknet-py beside its peers, in one run. Start it with tools/bench."""
