apiVersion: v2
name: kuberth
description: A Kubernetes scheduler with kube-scheduler's framework and decisions, and plugins in Python
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [scheduler, scheduling-framework, python]
