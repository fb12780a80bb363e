"""After any history, the columns equal a rebuild, and every view equals a naive sum over plain lists."""

from contextlib import ExitStack

import msgspec
import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from msgspec.structs import replace

from kuberth.cluster.cache import Cache
from kuberth.cluster.validation import validate_state
from kuberth.framework import MatchingPods, PodInfo
from kuberth.objects import NODES, PODS, Selector, SelectorRequirement
from kuberth.objects.quantity import MAX_AMOUNT
from kuberth.sandbox.manifests import node, pod

SELECTORS = [
    Selector(),
    Selector.of(None),
    Selector.equal_to({"app": "1", "tier": "2"}),
    *(
        Selector(frozenset([SelectorRequirement("app", operator, values)]))
        for operator, values in [("In", ("1", "2")), ("NotIn", ("1",)), ("DoesNotExist", ()), ("Gt", ("1",))]
    ),
]
QUERIES = [MatchingPods(each, *scope) for each in SELECTORS for scope in [(), (frozenset(["a"]), False)]]
NEWCOMER = PodInfo(PODS.decode(msgspec.json.encode(pod("new", namespace="a", labels={"app": "1"}))))

names = st.sampled_from("wxyz")
labels = st.dictionaries(st.sampled_from(["app", "tier"]), st.sampled_from("123"))


@st.composite
def nodes(draw, name=names):
    manifest = node(draw(name), cpu=draw(st.sampled_from("48")), labels=draw(labels))
    manifest["status"]["images"] = [
        {"names": [each], "sizeBytes": 1} for each in draw(st.sampled_from(["", "i", "ij"]))
    ]
    return NODES.decode(msgspec.json.encode(manifest))


@st.composite
def pods(draw, uids="pqrstu"):
    uid, memory = draw(st.sampled_from(uids)), draw(st.sampled_from([None, "1Gi", "7Ei"]))
    manifest = pod(uid, memory=memory, namespace=draw(st.sampled_from("ab")), labels=draw(labels), nodeName=draw(names))
    manifest["metadata"] |= {"uid": uid, "deletionTimestamp": draw(st.sampled_from([None, "2025-01-01T00:00:00Z"]))}
    if (avoided := draw(st.sampled_from([None, {}, {"app": "1"}, {"app": "2"}]))) is not None:
        terms = [{"topologyKey": "tier", "labelSelector": {"matchLabels": avoided}}]
        manifest["spec"]["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    return PodInfo(PODS.decode(msgspec.json.encode(manifest)))


def cpu_and_pods(view):
    return view.allocatable("cpu") + view.requested("pods")


class CacheMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cache, self.nodes, self.pods, self.assumed = Cache(), {}, {}, set()

    @initialize(
        first=st.tuples(*(nodes(st.just(name)) for name in "wxy")), placed=st.lists(pods(), min_size=3, max_size=5)
    )
    def populate(self, first, placed):
        for each in first:
            self.set_node(each)
        for each in placed:
            self.set_pod(each, assume=False)

    @rule(new=nodes())
    def set_node(self, new):
        self.cache.set_node(new)
        self.nodes[new.metadata.name] = new

    @rule(name=names)
    def remove_node(self, name):
        self.cache.remove_node(name)
        self.nodes.pop(name, None)

    @rule(new=pods(), assume=st.booleans())
    def set_pod(self, new, assume):
        (self.cache.assume_pod if assume else self.cache.set_pod)(new)
        (self.assumed.add if assume else self.assumed.discard)(new.uid)
        self.pods[new.uid] = new

    @rule(uid=st.sampled_from("pqrstu"), deleted_at=st.sampled_from([None, "2025-01-01T00:00:00Z"]))
    def update_in_place(self, uid, deleted_at):
        if old := self.pods.get(uid):
            metadata = replace(old.metadata, deletion_timestamp=deleted_at)
            self.set_pod(PodInfo(replace(old.pod, metadata=metadata)), assume=False)

    @rule(uid=st.sampled_from("pqrstu"))
    def remove_pod(self, uid):
        assert self.cache.remove_pod(uid) is self.pods.pop(uid, None)
        self.assumed.discard(uid)

    @rule()
    def drop_every_column(self):
        self.cache.drop_unused_columns()
        self.cache.drop_unused_columns()

    @rule(add=st.lists(pods(), max_size=2), gone=st.sets(st.sampled_from("pqrstu")))
    def what_if(self, add, gone):
        with ExitStack() as stack:
            stack.enter_context(self.cache.what_if(add, [each for each in self.pods.values() if each.uid in gone]))
            kept = {uid: each for uid, each in self.pods.items() if uid not in gone}
            self.check(self.cache.nodes, (kept | {each.uid: each for each in add}).values())
            validate_state(self.cache)

    @rule(
        add=st.lists(pods("ABCDE"), unique_by=lambda each: each.uid),
        gone=st.sets(st.sampled_from("pqrstu")),
        shown=st.sets(names),
    )
    def overlay(self, add, gone, shown):
        view = self.cache.nodes.without_pods([each for each in self.pods.values() if each.uid in gone])
        view = view.select(view.named(shown)).with_pods(add)
        view = view.select(np.arange(len(view))[::-1])
        assert set(view.names) == shown & self.nodes.keys()
        self.check(view, [*add, *(each for each in self.pods.values() if each.uid not in gone)])

    @invariant()
    def equals_the_model(self):
        validate_state(self.cache)
        view = self.cache.nodes
        assert (sorted(view.names), self.cache.assumed) == (sorted(self.nodes), self.assumed)
        self.check(view, self.pods.values())
        held = {term for each in self.pods.values() if each.node_name in self.nodes for term in each.affinity_terms}
        assert set(view.affinity_terms_about(NEWCOMER, {})) == {term for term in held if term.selects(NEWCOMER, {})}

    def check(self, view, placed):
        objects = [self.nodes[name] for name in view.names]
        on_each = [[each for each in placed if each.node_name == name] for name in view.names]

        def totals(share):
            return [min(sum(map(share, here)), MAX_AMOUNT) for here in on_each]

        assert [set(each.pods) for each in view] == [set(here) for here in on_each]
        assert view.requested("pods").tolist() == totals(lambda _: 1)
        assert view.requested("memory").tolist() == totals(lambda each: each.requests.get("memory", 0))
        assert view.non_zero_requested("memory").tolist() == totals(lambda each: each.non_zero_requests["memory"])
        assert view.allocatable("cpu").tolist() == [int(each.status.allocatable["cpu"]) * 1000 for each in objects]
        assert view.has_image("j").tolist() == [len(each.status.images) == 2 for each in objects]
        assert view.derived(cpu_and_pods).tolist() == cpu_and_pods(view).tolist()
        for query in QUERIES:
            assert view.count_pods(query).tolist() == totals(query.count)
        for selector in SELECTORS:
            assert view.matching(selector).tolist() == [selector.matches(each.metadata.labels) for each in objects]


TestCache = CacheMachine.TestCase
TestCache.settings = settings(max_examples=25, stateful_step_count=25)
