"""The claims that controllers create for a pod: for its ephemeral volumes, and from ResourceClaimTemplates."""

from kuberth.simulator.inputs.catalog import Catalog, owned_by
from kuberth.simulator.inputs.defaults import defaulted
from kuberth.simulator.store import Manifest, has_finished


def add_claims(pod: Manifest, catalog: Catalog) -> Manifest:
    """Returns the pod, with its device claims named in its status. A placed pod has had all that it will get."""
    if pod["spec"].get("nodeName") or has_finished(pod):
        return pod
    meta = pod["metadata"]
    for volume in pod["spec"].get("volumes", ()):
        if "ephemeral" in volume:
            template = volume["ephemeral"]["volumeClaimTemplate"]
            add_volume_claim(f"{meta['name']}-{volume['name']}", meta["namespace"], template, catalog, owner=pod)

    statuses = list(pod["status"].get("resourceClaimStatuses", ()))
    for wanted in pod["spec"].get("resourceClaims", ()):
        template = catalog.get("ResourceClaimTemplate", wanted.get("resourceClaimTemplateName", ""), meta["namespace"])
        if template and not any(each.get("name") == wanted["name"] for each in statuses):
            name = f"{meta['name']}-{wanted['name']}-{meta['uid'][:5]}"
            catalog.make_room(1, template, "resourceClaims")
            catalog.put(
                _from_template("resource.k8s.io/v1", "ResourceClaim", name, template["spec"], meta["namespace"], pod)
            )
            statuses.append({"name": wanted["name"], "resourceClaimName": name})
    return pod | {"status": pod["status"] | {"resourceClaimStatuses": statuses}} if statuses else pod


def add_volume_claim(
    name: str, namespace: str, template: Manifest, catalog: Catalog, *, owner: Manifest | None = None
) -> None:
    """Unless it exists."""
    if catalog.get("PersistentVolumeClaim", name, namespace) is None:
        catalog.make_room(1, template, "volumes")
        catalog.put(defaulted(_from_template("v1", "PersistentVolumeClaim", name, template, namespace, owner), catalog))


def _from_template(
    api_version: str, kind: str, name: str, template: Manifest, namespace: str, owner: Manifest | None
) -> Manifest:
    meta = {field: each for field, each in template.get("metadata", {}).items() if field in ("labels", "annotations")}
    meta |= {"name": name, "namespace": namespace} | ({"ownerReferences": owned_by(owner)} if owner else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": meta, "spec": template.get("spec", {})}
