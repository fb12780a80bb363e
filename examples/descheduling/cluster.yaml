# One node is being retired. The other has room for only one of its two pods.
apiVersion: v1
kind: Node
metadata: {name: old}
spec:
  taints: [{key: retiring, effect: NoSchedule}]
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata: {name: new}
status:
  allocatable: {cpu: "2", memory: 8Gi, pods: "110"}
---
apiVersion: v1
kind: Pod
metadata:
  name: web
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
spec:
  nodeName: old
  containers: [{name: main, image: web, resources: {requests: {cpu: 1500m}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: api
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api, uid: api, controller: true}]
spec:
  nodeName: old
  containers: [{name: main, image: api, resources: {requests: {cpu: "1"}}}]
