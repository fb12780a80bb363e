"""Kuberth, a Kubernetes scheduler. `kuberth.framework` and `kuberth.objects` are its public packages."""
