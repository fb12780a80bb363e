# A small cluster for trying `kuberth explain --snapshot`. See docs/explain.md.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: n1, labels: {kubernetes.io/hostname: n1, disk: ssd}}
    status: {allocatable: {cpu: 8, memory: 32Gi, pods: 110}}
  - apiVersion: v1
    kind: Node
    metadata: {name: n2, labels: {kubernetes.io/hostname: n2, disk: ssd}}
    status: {allocatable: {cpu: 8, memory: 32Gi, pods: 110}}
  - apiVersion: v1
    kind: Node
    metadata: {name: n3, labels: {kubernetes.io/hostname: n3, disk: ssd}}
    spec: {unschedulable: true}
    status: {allocatable: {cpu: 8, memory: 32Gi, pods: 110}}
  - apiVersion: v1
    kind: Node
    metadata: {name: gpu1, labels: {kubernetes.io/hostname: gpu1, disk: hdd}}
    spec: {taints: [{key: gpu, value: "true", effect: NoSchedule}]}
    status: {allocatable: {cpu: 16, memory: 64Gi, pods: 110, nvidia.com/gpu: 2}}

  - apiVersion: v1
    kind: Pod
    metadata: {name: db, labels: {app: db}}
    spec:
      nodeName: n1
      priority: 1000
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: search}}}
      containers: [{name: db, image: db, resources: {requests: {cpu: 2, memory: 16Gi}}}]
  - apiVersion: v1
    kind: Pod
    metadata: {name: reports, labels: {app: reports}}
    spec:
      nodeName: n2
      containers: [{name: reports, image: reports, resources: {requests: {cpu: 4500m, memory: 8Gi}}}]

  # Pending: several single changes would each do.
  - apiVersion: v1
    kind: Pod
    metadata: {name: search, labels: {app: search}}
    spec:
      nodeSelector: {disk: ssd}
      containers: [{name: search, image: search, resources: {requests: {cpu: 4, memory: 8Gi}}}]

  # Pending: no single change is enough.
  - apiVersion: v1
    kind: Pod
    metadata: {name: train}
    spec:
      nodeSelector: {disk: ssd}
      containers: [{name: train, image: train, resources: {requests: {cpu: 12}, limits: {nvidia.com/gpu: 1}}}]

  # Pending, and important enough to preempt.
  - apiVersion: v1
    kind: Pod
    metadata: {name: checkout}
    spec:
      priority: 500
      containers: [{name: checkout, image: checkout, resources: {requests: {cpu: 7}}}]
