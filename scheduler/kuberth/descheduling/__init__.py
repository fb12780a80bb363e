"""Descheduling: the pass, the evictor, and the landing check that asks the engine where a pod would go."""
