import msgspec
import pytest

from kuberth.cluster import table
from kuberth.cluster.cache import Cache
from kuberth.cluster.validation import validate_state
from kuberth.framework import MatchingPods, PodInfo
from kuberth.objects import NODES, PODS, Selector
from kuberth.objects.quantity import MAX_AMOUNT
from kuberth.sandbox.manifests import node, pod


def a_node(*args, **fields):
    return NODES.decode(msgspec.json.encode(node(*args, **fields)))


def a_pod(name, on, **fields):
    manifest = pod(name, nodeName=on, labels={"app": name}, **fields)
    manifest["metadata"]["uid"] = name
    return PodInfo(PODS.decode(msgspec.json.encode(manifest)))


def app(name):
    return MatchingPods(Selector.equal_to({"app": name}))


@pytest.fixture
def cache():
    cache = Cache()
    cache.set_node(a_node("n"))
    return cache


def test_columns_in_use_survive_growth():
    cache = Cache()
    for number in range(140):
        cache.set_pod(a_pod(f"p{number}", f"n{number}", cpu=f"{number}m"))
        cache.set_node(a_node(f"n{number}"))
        assert cache.nodes.requested("cpu").tolist() == list(range(number + 1))
        assert cache.nodes.count_pods(app("p64")).tolist() == [row == 64 for row in range(number + 1)]
        assert cache.nodes.label("kubernetes.io/hostname").equals(f"n{number}").argmax() == number
    validate_state(cache)


def test_the_longest_unused_column_makes_way(monkeypatch):
    monkeypatch.setattr(table, "_COLUMN_LIMIT", 2)
    cache = Cache()
    cache.set_node(a_node("n"))
    for name in "abac":
        cache.nodes.count_pods(app(name))
    assert list(cache.table.counts.columns) == [app("a"), app("c")]
    cache.set_pod(a_pod("b", "n"))
    assert cache.nodes.count_pods(app("b")).tolist() == [1]
    validate_state(cache)


def test_housekeeping_drops_only_unused_columns(cache):
    for used in ("ab", "a"):
        for name in used:
            cache.nodes.count_pods(app(name))
        cache.drop_unused_columns()
    assert list(cache.table.queries.tags_of) == [app("a")]


def test_huge_requests_neither_overflow_nor_vanish_in_an_overlay(cache):
    huge = [a_pod(name, "n", memory="7Ei") for name in "abcd"]
    assert cache.nodes.with_pods(huge).requested("memory").tolist() == [MAX_AMOUNT]
    for each in huge:
        cache.set_pod(each)
    assert cache.nodes.without_pods(huge[:1]).requested("memory").tolist() == [MAX_AMOUNT]


def test_a_failing_attribute_fails_its_reader_and_not_the_update(cache):
    def rack(info):
        return int(info.labels.get("rack", "0"))

    cache.nodes.attribute(rack)
    cache.set_node(a_node("m", labels={"rack": "left"}))
    validate_state(cache)
    with pytest.raises(ValueError, match="left"):
        cache.nodes.attribute(rack)


def test_a_what_if_is_undone_by_an_exception(cache):
    cache.assume_pod(placed := a_pod("a", "n"))
    with pytest.raises(KeyError), cache.what_if([a_pod("b", "n")], [placed]):
        raise KeyError
    assert (cache.pods, cache.assumed) == ({"a": placed}, {"a"})


def test_plugins_cannot_write_to_a_column(cache):
    with pytest.raises(ValueError, match="read-only"):
        cache.nodes.requested("cpu")[0] = 1


def test_validation_notices_drift(cache):
    cache.table.requests.get("cpu").array[0] += 1
    with pytest.raises(AssertionError, match="column cpu"):
        validate_state(cache)
