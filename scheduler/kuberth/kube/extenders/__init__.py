"""Upstream's HTTP extender protocol."""
