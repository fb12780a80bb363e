"""Makes room for a pod by deleting pods of lower priority."""

from kuberth_plugins.default_preemption.plugin import DefaultPreemption

__all__ = ["DefaultPreemption"]
