"""Kuberth beside kube-scheduler, on the same real API server set-up. See docs/performance.md."""
