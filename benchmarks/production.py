"""Objects that weigh what they do in production: a meshed Deployment's pod, its ReplicaSet, and a kubelet's node."""

import hashlib
from collections.abc import Iterator

from kuberth.sandbox.client import Manifest
from kuberth.sandbox.manifests import node

SHAPES = 6
"""Deployments differ in their requests, and in how they spread."""
_REQUESTS = [("100m", "128Mi"), ("250m", "512Mi"), ("500m", "1Gi"), ("200m", "384Mi"), ("1", "2Gi"), ("50m", "64Mi")]
_ZONE, _HOSTNAME = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
_TIME = "2025-01-01T00:00:00Z"


def digest(text: str, length: int = 64) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def replica_counts(pods: int) -> Iterator[int]:
    """A quarter of the pods are in Deployments of 250, a quarter in those of 30, and the rest in those of 5."""
    left = pods
    for size in (250, 30):
        yield from [size] * (pods // 4 // size)
        left -= pods // 4 // size * size
    yield from (min(5, left - start) for start in range(0, left, 5))


def kubelet_node(name: str, zone: str) -> Manifest:
    labels = {
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "standard-32",
        "topology.kubernetes.io/region": "region-1",
        "example.com/node-pool": "general",
    }
    annotations = {"node.alpha.kubernetes.io/ttl": "300", "csi.volume.kubernetes.io/nodeid": f'{{"disk":"{name}"}}'}
    manifest = node(name, "32", "128Gi", zone=zone, labels=labels, annotations=annotations, providerID=f"x://{name}")
    states = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False", "Ready": "True"}
    times = {"lastHeartbeatTime": _TIME, "lastTransitionTime": _TIME}
    images = [f"registry.example.com/platform/image-{n}" for n in range(25)]
    manifest["status"] |= {
        "conditions": [{"type": kind, "status": status, **times} for kind, status in states.items()],
        "addresses": [{"type": "InternalIP", "address": "10.0.0.1"}, {"type": "Hostname", "address": name}],
        "images": [{"names": [f"{each}@sha256:{digest(each)}", f"{each}:v1"], "sizeBytes": 10**8} for each in images],
    }
    return manifest


def replica_set(app: str, template_hash: str, namespace: str, shape: int) -> Manifest:
    selector = {"app.kubernetes.io/name": app, "pod-template-hash": template_hash}
    labels = selector | {
        "app.kubernetes.io/instance": f"{app}-production",
        "app.kubernetes.io/managed-by": "Helm",
        "app.kubernetes.io/version": "1.42.0",
        "example.com/team": namespace,
    }
    annotations = {"prometheus.io/scrape": "true", "prometheus.io/port": "9090", "checksum/config": digest(app)}
    template = {"metadata": {"labels": labels, "annotations": annotations}, "spec": _pod_spec(app, shape)}
    return {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {"name": f"{app}-{template_hash}", "namespace": namespace, "labels": labels},
        "spec": {"selector": {"matchLabels": selector}, "template": template},
    }


def replica(owner: Manifest, suffix: str, node_name: str = "") -> Manifest:
    """A pod of a ReplicaSet that has been created."""
    meta, template = owner["metadata"], owner["spec"]["template"]
    reference = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": meta["name"], "uid": meta["uid"]}
    identity = {
        "name": f"{meta['name']}-{suffix}",
        "generateName": f"{meta['name']}-",
        "namespace": meta["namespace"],
        "ownerReferences": [reference | {"controller": True, "blockOwnerDeletion": True}],
    }
    spec = template["spec"] | {"nodeName": node_name}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"] | identity, "spec": spec}


def running_status(pod: Manifest, container_id: str) -> Manifest:
    """What a kubelet reports of a pod that has been created."""
    kinds = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    containers = [
        {
            "name": each["name"],
            "image": each["image"],
            "imageID": f"{each['image'].partition(':')[0]}@sha256:{digest(each['name'])}",
            "containerID": f"containerd://{container_id}",
            "ready": True,
            "started": True,
            "restartCount": 0,
            "state": {"running": {"startedAt": _TIME}},
            "resources": each["resources"],
            "allocatedResources": each["resources"]["requests"],
            "volumeMounts": each["volumeMounts"],
        }
        for each in pod["spec"]["containers"]
    ]
    return {
        "phase": "Running",
        "startTime": _TIME,
        "hostIP": "10.0.0.1",
        "podIP": "10.128.0.1",
        "conditions": [{"type": kind, "status": "True", "lastTransitionTime": _TIME} for kind in kinds],
        "containerStatuses": containers,
    }


def _pod_spec(app: str, shape: int) -> Manifest:
    cpu, memory = _REQUESTS[shape]
    probe = {"httpGet": {"path": "/healthz", "port": 8080}}
    settings = {"LOG_LEVEL": "info", "SERVICE_NAME": app, "DATABASE_URL": f"postgres://{app}.databases.svc:5432/main"}
    own_name = {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    main = {
        "name": "main",
        "image": f"registry.example.com/services/{app}:v1.42.0",
        "ports": [{"name": "http", "containerPort": 8080}, {"name": "metrics", "containerPort": 9090}],
        "env": [own_name, *({"name": name, "value": value} for name, value in settings.items())],
        "resources": {"requests": {"cpu": cpu, "memory": memory}, "limits": {"memory": memory}},
        "livenessProbe": probe,
        "readinessProbe": probe,
        "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}, {"name": "scratch", "mountPath": "/scratch"}],
        "securityContext": {"runAsNonRoot": True, "allowPrivilegeEscalation": False},
    }
    proxy = {
        "name": "proxy",
        "image": "registry.example.com/platform/image-0:v1",
        "args": ["sidecar", f"--service={app}"],
        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}},
    }
    volumes = [{"name": "config", "configMap": {"name": app}}, {"name": "scratch", "emptyDir": {}}]
    spec: Manifest = {"schedulerName": "kuberth", "containers": [main, proxy], "volumes": volumes}
    siblings = {"labelSelector": {"matchLabels": {"app.kubernetes.io/name": app}}}
    if shape == 0:
        apart = [{"weight": 100, "podAffinityTerm": siblings | {"topologyKey": _HOSTNAME}}]
        spec["affinity"] = {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": apart}}
    elif shape == 1:
        spread = {"maxSkew": 1, "topologyKey": _ZONE, "whenUnsatisfiable": "ScheduleAnyway"}
        spec["topologySpreadConstraints"] = [siblings | spread]
    return spec
