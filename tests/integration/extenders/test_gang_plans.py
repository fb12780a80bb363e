from kuberth.sandbox.manifests import priority_class
from tests.support.gangs import gang, gpu_nodes, gpu_pod, nodes_of
from tests.support.waiting import eventually


def test_a_plan_keeps_to_the_nodes_and_victims_that_an_extender_accepts(cluster, embedded, extender):
    def without(name, by_node):
        return {each: value for each, value in by_node.items() if each != name}

    server = extender(
        filter=lambda request: {"NodeNames": [each for each in request["NodeNames"] if each != "node-0"]},
        preempt=lambda request: {"NodeNameToMetaVictims": without("node-2", request["NodeNameToMetaVictims"])},
    )
    cluster.add(priority_class("high", 10), priority_class("middle", 5), *gpu_nodes(4))
    cluster.add(gpu_pod("kept", nodeName="node-2"), gpu_pod("victim", nodeName="node-3", priorityClassName="middle"))
    cluster.add(*gang("job", 2, priorityClassName="high"))
    embedded("Coscheduling", extenders=[server.config(nodeCacheCapable=True)])
    eventually(lambda: len(nodes_of(cluster, "job")) == 2, "the gang to be bound")
    assert nodes_of(cluster, "job") == ["node-1", "node-3"]
    assert cluster.node_of("kept") == "node-2"
