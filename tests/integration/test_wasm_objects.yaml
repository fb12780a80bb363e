# A pod, its status and a node's status, with every way in which protobuf differs from JSON.
apiVersion: v1
kind: Pod
metadata:
  name: rich
  labels: {app: web, z: "", a.example.com/b: c}
  annotations: {note: "naïve ☃ <b>"}
  finalizers: [example.com/keep]
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: u, controller: true, blockOwnerDeletion: false}]
spec:
  schedulerName: nobody
  nodeSelector: {disk: ssd}
  activeDeadlineSeconds: 2000000000
  hostname: web
  hostAliases: [{ip: 10.0.0.1, hostnames: [a, b]}]
  dnsConfig: {nameservers: [10.0.0.2], options: [{name: ndots, value: "2"}, {name: edns0}]}
  os: {name: linux}
  readinessGates: [{conditionType: example.com/ready}]
  imagePullSecrets: [{name: pull}]
  resourceClaims: [{name: gpu, resourceClaimTemplateName: gpus}]
  resources: {requests: {cpu: "2"}}
  securityContext: {runAsUser: 0, runAsNonRoot: false, supplementalGroups: [1, 300], sysctls: [{name: net.core.somaxconn, value: "9"}],
    seLinuxOptions: {level: s0}, seccompProfile: {type: RuntimeDefault}}
  tolerations: [{operator: Exists}, {key: k, value: v, effect: NoExecute, tolerationSeconds: -5}]
  topologySpreadConstraints:
    - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, minDomains: 2, labelSelector: {}, nodeTaintsPolicy: Honor}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: k, operator: In, values: [a, b]}]}, {matchFields: [{key: metadata.name, operator: In, values: [n1]}]}]
      preferredDuringSchedulingIgnoredDuringExecution: [{weight: 5, preference: {}}]
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 9, podAffinityTerm: {topologyKey: zone, namespaceSelector: {}, matchLabelKeys: [app], labelSelector: {matchLabels: {x: z}}}}
  initContainers: [{name: sidecar, image: proxy, restartPolicy: Always}]
  containers:
    - name: main
      image: web:1
      command: [sh, ""]
      stdin: true
      ports: [{containerPort: 80, hostPort: 8080, name: http}]
      resources: {requests: {cpu: 1500m, memory: "0"}, limits: {example.com/gpu: 1, memory: 1.5Gi}, claims: [{name: gpu}]}
      envFrom: [{configMapRef: {name: c, optional: true}}, {prefix: S_, secretRef: {name: s}}]
      env:
        - {name: EMPTY}
        - {name: A, valueFrom: {configMapKeyRef: {name: c, key: k}}}
        - {name: B, valueFrom: {secretKeyRef: {name: s, key: k}}}
        - {name: C, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
      livenessProbe: {httpGet: {port: http, httpHeaders: [{name: A, value: b}]}}
      readinessProbe: {tcpSocket: {port: 80}}
      startupProbe: {grpc: {port: 81}}
      lifecycle: {postStart: {exec: {command: [a]}}, preStop: {sleep: {seconds: 1}}}
      securityContext: {capabilities: {drop: [ALL]}, appArmorProfile: {type: RuntimeDefault}}
      volumeMounts: [{name: v1, mountPath: /a, readOnly: true}]
  volumes:
    - {name: v1, emptyDir: {sizeLimit: 1Gi}}
    - {name: v2, hostPath: {path: /tmp}}
    - {name: v3, configMap: {name: c, items: [{key: k, path: p, mode: 256}]}}
    - {name: v4, secret: {secretName: s}}
    - {name: v5, persistentVolumeClaim: {claimName: data}}
    - {name: v6, csi: {driver: d.example.com, volumeAttributes: {b: "1", a: "2"}}}
    - {name: v7, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1G}}}}}}
    - {name: v8, projected: {sources: [{secret: {name: s}}, {downwardAPI: {items: [{path: p, fieldRef: {fieldPath: metadata.name}}]}}]}}
    - {name: v9, nfs: {server: a, path: /b}}
    - {name: v10, iscsi: {targetPortal: a, iqn: "iqn.2001-04.com.example:a", lun: 0}}
    - {name: v11, rbd: {monitors: [a], image: b, secretRef: {name: s}}}
    - {name: v12, awsElasticBlockStore: {volumeID: a}}
    - {name: v13, azureDisk: {diskName: a, diskURI: "https://example.com/a"}}
---
phase: Running
startTime: "2024-02-29T23:59:58Z"
podIPs: [{ip: 10.1.0.1}]
conditions: [{type: Ready, status: "False", lastTransitionTime: "2024-02-29T23:59:58Z"}]
containerStatuses:
  - name: main
    image: web:1
    imageID: ""
    ready: false
    restartCount: 3
    state: {running: {startedAt: "2024-02-29T23:59:58Z"}}
    lastState: {terminated: {exitCode: -1, finishedAt: "1969-07-20T20:17:40Z"}}
    allocatedResources: {cpu: 1500m}
    user: {linux: {uid: 0, gid: 0}}
---
conditions: [{type: Ready, status: "True", lastHeartbeatTime: "2024-02-29T23:59:58Z"}]
addresses: [{type: InternalIP, address: 10.0.0.9}]
daemonEndpoints: {kubeletEndpoint: {Port: 10250}}
nodeInfo: {machineID: m, systemUUID: u, osImage: Linux, swap: {capacity: 8589934592}}
images: [{names: ["web:1", "web:latest"], sizeBytes: 5000000000}, {sizeBytes: 1}]
volumesInUse: [a]
volumesAttached: [{name: a, devicePath: /dev/a}]
runtimeHandlers: [{name: "", features: {userNamespaces: false}}]
features: {supplementalGroupsPolicy: true}
