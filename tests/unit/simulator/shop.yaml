# A small cluster and its workloads, as someone would write them by hand.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: n1, labels: {kubernetes.io/hostname: n1, topology.kubernetes.io/zone: a}}
    status: &size
      capacity: {cpu: 4, memory: 16Gi, pods: 110}
  - apiVersion: v1
    kind: Node
    metadata: {name: n2, labels: {kubernetes.io/hostname: n2, topology.kubernetes.io/zone: b}}
    status: *size
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: nginx
          resources:
            limits: {cpu: 1, memory: 1Gi}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: logs
  namespace: ops
spec:
  selector:
    matchLabels: {app: logs}
  template:
    metadata:
      labels: {app: logs}
    spec:
      priorityClassName: system-node-critical
      containers:
        - name: logs
          image: fluent-bit
          resources:
            requests: {cpu: 100m}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: report
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: report
          image: report
          resources:
            requests: {cpu: 6}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
