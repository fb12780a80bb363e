"""Runs one profile's plugins at each extension point, and holds them to its contract."""
