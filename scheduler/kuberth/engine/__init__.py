"""The scheduler proper. It does no I/O of its own: it is given a port to a cluster, a clock and a random source."""
