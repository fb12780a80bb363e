"""Kuberth, a Kubernetes scheduler. Its public packages are `framework`, `objects` and `testing`."""
