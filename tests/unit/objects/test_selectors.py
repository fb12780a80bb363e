import pytest

from kuberth.objects import LabelSelector, Selector, SelectorRequirement


@pytest.mark.parametrize(
    ("operator", "values", "matched"),
    [
        ("In", ("5", ""), ["", "5"]),
        ("NotIn", ("5", "x"), [None, "", "10"]),
        ("Exists", (), ["", "5", "10", "x"]),
        ("DoesNotExist", (), [None]),
        ("Gt", ("5",), ["10"]),
        ("Lt", ("10",), ["5"]),
        ("Gt", ("x",), []),
        ("Gt", ("1", "2"), []),
        ("Lt", (str(2**63),), []),
    ],
)
def test_operators(operator, values, matched):
    assert list(filter(SelectorRequirement("k", operator, values).matches, [None, "", "5", "10", "x"])) == matched


def test_null_matches_nothing_and_empty_everything():
    assert (Selector.of(None).matches({}), Selector.of(LabelSelector()).matches({})) == (False, True)


def test_labels_and_expressions_make_the_same_key():
    mixed = LabelSelector({"b": "2"}, (SelectorRequirement("a", "In", ("1",)),))
    assert {Selector.of(mixed)} == {Selector.equal_to({"a": "1", "b": "2"})}
