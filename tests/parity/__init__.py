"""Asks Kuberth and the real kube-scheduler about the same pods on one API server, and compares their decisions.

`generators/` makes the clusters and pods, `bench.py` asks, `exceptions.py` names the deliberate differences,
and `coverage.py` lists what a run must have exercised.
"""
