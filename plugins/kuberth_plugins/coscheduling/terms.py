"""The three ways to declare a gang, read into one form."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from kuberth.framework import Handle, Informer, PodInfo
from kuberth.objects import Container, KubeObject, Model, Pod, PodSpec, Quantity, Resource, pod_requests
from kuberth_plugins.coscheduling.args import CoschedulingArgs

POD_GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
VOLCANO_GROUP = "scheduling.k8s.io/group-name"
VOLCANO_ROLE = "volcano.sh/task-spec"
GANG = "kuberth.io/gang"
MIN_MEMBER = "kuberth.io/gang-min-member"
REQUIRED_TOPOLOGY = "kuberth.io/gang-required-topology"
PREFERRED_TOPOLOGY = "kuberth.io/gang-preferred-topology"

_DEFAULT_TIMEOUT = 60


class PodGroupSpec(Model, frozen=True):
    min_member: int = 0
    min_task_member: dict[str, int] = {}
    min_resources: dict[str, Quantity] = {}
    schedule_timeout_seconds: int = 0


class PodGroupStatus(Model, frozen=True):
    phase: str = ""
    succeeded: int = 0


class PodGroup(KubeObject, frozen=True):
    spec: PodGroupSpec = PodGroupSpec()
    status: PodGroupStatus = PodGroupStatus()


POD_GROUPS = Resource("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups", PodGroup)
VOLCANO_POD_GROUPS = Resource("scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups", PodGroup)


class GangKey(NamedTuple):
    resource: Resource[PodGroup] | None
    """None for a gang that annotations alone declare."""
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"gang {self.namespace}/{self.name}"


class Terms(NamedTuple):
    min_member: int
    timeout: float
    required_topology: str = ""
    preferred_topology: str = ""
    min_by_role: Mapping[str, int] = {}
    min_resources: Mapping[str, int] = {}
    under_way: bool = False
    """The group's status says that it runs, and that some members have already succeeded."""


class TermsError(Exception):
    """The gang is not declared, or is declared wrongly. The text is for its pods' condition."""


def key_of(pod: Pod) -> GangKey | None:
    meta = pod.metadata
    if name := meta.labels.get(POD_GROUP_LABEL):
        return GangKey(POD_GROUPS, meta.namespace, name)
    if name := meta.annotations.get(GANG):
        return GangKey(None, meta.namespace, name)
    if name := meta.annotations.get(VOLCANO_GROUP):
        return GangKey(VOLCANO_POD_GROUPS, meta.namespace, name)
    return None


def role_of(pod: PodInfo) -> str:
    return pod.annotations.get(VOLCANO_ROLE) or pod.labels.get(VOLCANO_ROLE, "")


class Declarations:
    """Reads gangs' terms for one profile."""

    def __init__(self, handle: Handle, args: CoschedulingArgs) -> None:
        resources = [POD_GROUPS, VOLCANO_POD_GROUPS] if args.volcano else [POD_GROUPS]
        self.informers: dict[Resource[PodGroup], Informer[PodGroup]] = {
            each: handle.informer(each) for each in resources
        }
        self._timeout = args.permit_waiting_time_seconds or _DEFAULT_TIMEOUT

    def covers(self, key: GangKey) -> bool:
        return key.resource is None or key.resource in self.informers

    def group(self, key: GangKey) -> tuple[Resource[Any], PodGroup] | None:
        if key.resource is None or (group := self.informers[key.resource].get(key.name, key.namespace)) is None:
            return None
        return key.resource, group

    def terms(self, key: GangKey, member: PodInfo) -> Terms:
        """Raises TermsError."""
        if key.resource is None:
            return Terms(_min_member(member), self._timeout, *_topology(member.annotations))
        if (found := self.group(key)) is None:
            raise TermsError(f"there is no such PodGroup; create it, and check that {key.resource.name} is installed")
        group = found[1]
        spec = group.spec
        if group.unreadable:
            raise TermsError(f"could not read its PodGroup: {group.unreadable}")
        by_role = {role: count for role, count in spec.min_task_member.items() if count > 0}
        return Terms(
            spec.min_member,
            spec.schedule_timeout_seconds if spec.schedule_timeout_seconds > 0 else self._timeout,
            *_topology({**member.annotations, **group.metadata.annotations}),
            # As Volcano, which ignores the roles' minimums if they add up to more than the group's.
            min_by_role=by_role if sum(by_role.values()) <= spec.min_member else {},
            min_resources=_amounts(spec.min_resources),
            under_way=group.status.phase == "Running" and group.status.succeeded > 0,
        )


def _min_member(member: PodInfo) -> int:
    text = member.annotations.get(MIN_MEMBER, "").strip()
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text) > 0):
        raise TermsError(f"annotation {MIN_MEMBER} of pod {member.name} must be 1 or more, not {text!r:.40}")
    return int(text)


def _topology(annotations: Mapping[str, str]) -> tuple[str, str]:
    return annotations.get(REQUIRED_TOPOLOGY, "").strip(), annotations.get(PREFERRED_TOPOLOGY, "").strip()


def _amounts(quantities: dict[str, Quantity]) -> Mapping[str, int]:
    """In the units of a pod's requests."""
    if not quantities:
        return {}
    try:
        return pod_requests(Pod(spec=PodSpec(containers=(Container(),), overhead=quantities)))
    except ValueError as error:
        raise TermsError(f"could not read its PodGroup's minResources: {error}") from error
