"""Pending pods: which to try next, and when one that failed is worth trying again."""
