"""Writes what every plugin said about a pod to its annotations, in kube-scheduler-simulator's format."""

from kuberth_plugins.record_results.plugin import RecordResults

__all__ = ["RecordResults"]
