from kuberth.framework import Action, ClusterEvent, FilterPlugin, Status
from kuberth.objects import NODES


class TeamNodes(FilterPlugin):
    """A node whose annotation `example.com/teams` lists some teams takes only their pods."""

    def pod_template(self, pod):
        return pod.labels.get("team")

    def filter(self, state, pod, node):
        return None if admits(node.annotations, pod) else Status.unresolvable("node(s) belonged to other teams")

    def events_to_register(self):
        def may_help(pod, old, new):
            return admits(new.metadata.annotations, pod)

        return [ClusterEvent(NODES, Action.ADD | Action.UPDATE_NODE_ANNOTATION, may_help)]


def admits(annotations, pod):
    teams = annotations.get("example.com/teams")
    return teams is None or pod.labels.get("team") in teams.split(",")
