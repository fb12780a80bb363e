"""Spreads a workload's pods over topology domains."""

from kuberth_plugins.pod_topology_spread.plugin import PodTopologySpread

__all__ = ["PodTopologySpread"]
