"""The cluster as columns: one row for each node, so that a plugin answers for all of them at once."""
