"""Seeded random clusters with storage, and pods that use it. Nodes and pods are plain, so that volumes decide."""

from kuberth.sandbox import manifests
from tests.support import storage
from tests.support.storage import DRIVER, HOSTNAME, SELECTED_NODE, ZONE

BETA_ZONE, REGION = "failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/region"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
NODES = [f"n{number}" for number in range(6)]
ZONES = ["l-r-a", "l-r-b", "l-r-c"]
IN_TREE = {
    "kubernetes.io/aws-ebs": ("ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone"),
    "kubernetes.io/gce-pd": ("pd.csi.storage.gke.io", "topology.gke.io/zone"),
    "kubernetes.io/cinder": ("cinder.csi.openstack.org", "topology.cinder.csi.openstack.org/zone"),
    "kubernetes.io/azure-disk": ("disk.csi.azure.com", "topology.disk.csi.azure.com/zone"),
    "kubernetes.io/portworx-volume": ("pxd.portworx.com", "topology.portworx.io/zone"),
    "kubernetes.io/vsphere-volume": ("csi.vsphere.vmware.com", "topology.csi.vmware.com/zone"),
}
TOPOLOGY = {ZONE: ZONES, BETA_ZONE: ZONES, REGION: ["r", "s"]} | {key: ZONES for _, key in IN_TREE.values()}
VOLUME_ZONES = dict.fromkeys((ZONE, BETA_ZONE), (*ZONES, "l-r-a__l-r-b", "l-r-a____l-r-b")) | {BETA_REGION: ["r"]}
TIERS = {"tier": ["fast", "slow"]}
MODES = ["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany"]
DELAYED = ["local", "local", "local", "zonal", "tracked", "tracked", "ebs"]


def _node(dice, name):
    return manifests.node(name, labels=dice.labels(TOPOLOGY, 0.7) if dice.chance(0.85) else {})


def _csi_node(dice, name):
    drivers = [DRIVER, *(driver for driver, _ in IN_TREE.values())]
    limits = {driver: dice.choice([None, 0, 1, 1, 2, 2, 3, 5]) for driver in dice.some(drivers, 4, 7)}
    return storage.csi_node(name, limits, dice.some(IN_TREE, 0, 6))


def _classes(dice):
    def topology():
        keys = dice.some([ZONE, REGION], 1, 2)
        return {"matchLabelExpressions": [{"key": key, "values": dice.some(TOPOLOGY[key], 1, 2)} for key in keys]}

    on_one_node = {"matchLabelExpressions": [{"key": HOSTNAME, "values": [dice.choice(NODES)]}]}
    return [
        storage.storage_class(),
        storage.storage_class("zonal", "other.example.com", allowedTopologies=[topology(), on_one_node]),
        storage.storage_class("tracked", DRIVER),
        storage.storage_class("ebs", "kubernetes.io/aws-ebs"),
        storage.storage_class("now", DRIVER, "Immediate"),
        storage.csi_driver(),
    ]


def _capacity(dice):
    labels = dice.choice([None, {ZONE: dice.choice(ZONES)}, *({HOSTNAME: name} for name in NODES)])
    largest = {"maximumVolumeSize": f"{dice.randint(1, 6)}Gi"} if dice.chance(0.3) else {}
    class_name = dice.choice(["tracked", "tracked", "tracked", "zonal"])
    return storage.capacity(dice.name("room"), class_name, labels, f"{dice.randint(1, 8)}Gi", **largest)


def _terms(dice):
    def term():
        key = dice.choice([HOSTNAME, HOSTNAME, ZONE, ZONE, BETA_ZONE])
        values = dice.some(NODES if key == HOSTNAME else ZONES, 1, 2)
        made = storage.term(key, *values, operator=dice.choice(["In", "In", "In", "NotIn"]))
        if dice.chance(0.15):
            made["matchExpressions"] += storage.term(dice.choice([REGION, BETA_REGION]), "r")["matchExpressions"]
        if dice.chance(0.1):
            by_name = {"matchFields": storage.term("metadata.name", dice.choice(NODES))["matchExpressions"]}
            return made | by_name if dice.chance(0.5) else by_name
        return made

    return [term() for _ in range(dice.choice([0, 1, 1, 1, 2]))]


def _disk(dice):
    """Few names, so that pods meet on them."""
    name, read_only = f"vol-{dice.randint(1, 2)}", dice.chance(0.5)
    uri = f"/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/disks/{name}"
    return dice.choice(
        [
            {"awsElasticBlockStore": {"volumeID": dice.choice([name, f"aws://r-a/{name}"]), "readOnly": read_only}},
            {"gcePersistentDisk": {"pdName": name, "readOnly": read_only}},
            {"cinder": {"volumeID": name}},
            {"azureDisk": {"diskName": name, "diskURI": uri, "kind": "Managed"}},
            {"portworxVolume": {"volumeID": name}},
            {"vsphereVolume": {"volumePath": name}},
            {"iscsi": {"targetPortal": "t", "iqn": f"iqn.2020-01.com.example:{name}", "lun": 0, "readOnly": read_only}},
            {"rbd": {"monitors": dice.some("xyz", 1, 2), "image": "image", "readOnly": read_only}},
        ]
    )


def _traits(dice):
    block = {"volumeMode": "Block"} if dice.chance(0.08) else {}
    return block | ({"volumeAttributesClassName": "gold"} if dice.chance(0.08) else {})


def _free_volume(dice, claims):
    """Sizes are distinct, as upstream breaks a tie at random."""
    size = f"{dice.randint(1, 6) * 1024 + dice.serial()}Mi"
    fields = _traits(dice) | {"storageClassName": dice.choice(DELAYED), "accessModes": dice.some(MODES, 2, 3)}
    if dice.chance(0.15) and claims:
        meant_for = claims.pop()
        fields["claimRef"] = {"namespace": "default", "name": meant_for["metadata"]["name"]}
        fields["claimRef"] |= {"uid": "someone-else"} if dice.chance(0.2) else {}
        fields["storageClassName"] = meant_for["spec"]["storageClassName"]
    made = storage.volume(dice.name("free"), None, size, terms=_terms(dice), labels=dice.labels(TIERS, 0.7), **fields)
    return made | {"status": {"phase": "Available" if dice.chance(0.9) else "Released"}}


def _unbound_claim(dice):
    spec, annotations = _traits(dice) | {"accessModes": dice.some(MODES, 1, 2)}, {}
    if dice.chance(0.25):
        operator = dice.choice(["In", "NotIn", "Exists", "DoesNotExist"])
        spec["selector"] = storage.term("tier", *(["fast"] if operator.endswith("In") else []), operator=operator)
    if dice.chance(0.1):
        annotations[SELECTED_NODE] = dice.choice(NODES)
    if dice.chance(0.1):
        annotations["volume.beta.kubernetes.io/storage-class"] = "local"
        return storage.claim(dice.name("unbound"), None, annotations=annotations, **spec)
    size = f"{dice.randint(0, 4) * 1024 + dice.serial()}Mi"
    return storage.claim(dice.name("unbound"), dice.choice(DELAYED), size, annotations=annotations, **spec)


def _bound(dice):
    source = _disk(dice) if dice.chance(0.6) else None
    stem, modes = ("bound-once", ["ReadWriteOncePod"]) if dice.chance(0.2) else ("bound", ["ReadWriteOnce"])
    terms = _terms(dice) if dice.chance(0.6) else None
    return storage.bound(
        dice.name(stem), terms=terms, source=source, modes=modes, labels=dice.labels(VOLUME_ZONES, 0.2)
    )


def _broken_claims():
    return [
        storage.claim("immediate", "now"),
        storage.claim("classless", ""),
        storage.claim("of-no-class", "missing"),
        storage.claim("half-bound", volumeName="elsewhere"),
        storage.claim("dangling", bound_to="gone"),
        storage.claim("lost", bound_to="gone") | {"status": {"phase": "Lost"}},
    ]


def _pod(dice, name, claim_names, most, **fields):
    sources = dice.some(claim_names, 0 if dice.chance(0.2) else 1, most)
    sources += [_disk(dice) for _ in range(dice.choice([0, 0, 0, 1, 2]) if sources else 1)]
    return storage.pod_with(name, *sources, terminationGracePeriodSeconds=30, **fields)


def _placed(dice, objects):
    """Priorities are distinct, so that preemption has no tie. A ReadWriteOncePod claim gets no second user."""
    volumes = [volume for each in objects if each["kind"] == "Pod" for volume in each["spec"]["volumes"]]
    used = {volume["persistentVolumeClaim"]["claimName"] for volume in volumes if "persistentVolumeClaim" in volume}
    names = [name for name in _usable(objects) if not (name.startswith("bound-once") and name in used)]
    return _pod(dice, dice.name("placed"), names, 2, nodeName=dice.choice(NODES), priority=dice.serial())


def _usable(objects):
    names = (each["metadata"]["name"] for each in objects if each["kind"] == "PersistentVolumeClaim")
    return [name for name in names if name.startswith(("bound", "unbound"))]


def cluster(dice):
    unbound = dice.several(_unbound_claim, 12, 12)
    bound = [each for _ in range(14) for each in _bound(dice)]
    unclaimed = dice.sample(unbound, len(unbound))
    objects = [
        *(_node(dice, name) for name in NODES),
        *(_csi_node(dice, name) for name in dice.some(NODES, 4, 6)),
        *_classes(dice),
        *dice.several(_capacity, 2, 6),
        *(_free_volume(dice, unclaimed) for _ in range(dice.randint(8, 20))),
        *unbound,
        *bound,
        *_broken_claims(),
    ]
    attached = dice.some([each["metadata"]["name"] for each in bound[::2]], 2, 8)
    objects += [storage.attachment(dice.name("attached"), name, dice.choice(NODES)) for name in attached]
    for _ in range(dice.randint(5, 12)):
        objects.append(_placed(dice, objects))
    return objects


def _change_pods_or_nodes(dice, world):
    name = dice.choice(NODES)
    node, roll = world.objects.get(("Node", "", name)), dice.random()
    if node is None:
        world.add(_node(dice, name))
    elif roll < 0.03 and len(world.all("Node")) > 3:
        world.delete(node)
    elif roll < 0.12:
        world.patch(node, dice.relabelling(TOPOLOGY))
    elif roll < 0.55 or not world.placed_pods():
        world.add(_placed(dice, world.objects.values()))
    else:
        world.delete(dice.choice(world.placed_pods()))


def _change_storage(dice, world):
    """This costs a restart of kube-scheduler, so much is changed together."""
    for kind in ("PersistentVolume", "VolumeAttachment", "CSIStorageCapacity"):
        for each in dice.some(world.all(kind), 1, 3):
            world.delete(each)
    for each in dice.some(world.all("CSINode"), 2, 2):
        world.delete(each)
        world.add(_csi_node(dice, each["metadata"]["name"]))
    for each in dice.some(world.all("PersistentVolume"), 4, 4):
        world.patch(each, dice.relabelling(TIERS | VOLUME_ZONES))
    for each in [_capacity(dice), *(_free_volume(dice, []) for _ in range(4))]:
        world.add(each)


def _probe(dice, world):
    fields = {"schedulerName": "defaults", "priority": dice.choice([0, 10**6])}
    if dice.chance(0.1):
        template = {"volumeClaimTemplate": {"spec": storage.claim("")["spec"]}}
        name, source = dice.choice(
            [
                *((dice.name("probe"), each["metadata"]["name"]) for each in _broken_claims()),
                (dice.name("probe"), "missing"),
                (dice.name("probe"), {"ephemeral": template}),
                ("stranger", {"ephemeral": template}),
            ]
        )
        if name == "stranger":
            name = dice.name("probe")
            world.add(storage.claim(f"{name}-v0"))
        return storage.pod_with(name, source, **fields)
    return _pod(dice, dice.name("probe"), _usable(world.objects.values()), dice.choice([1, 2, 3]), **fields)


def probes(dice, world, count):
    """Fills the world with a new cluster, and changes it before each probe."""
    world.become(cluster(dice))
    for number in range(count):
        if number == count // 2:
            _change_storage(dice, world)
        _change_pods_or_nodes(dice, world)
        yield _probe(dice, world)
