from fractions import Fraction

import pytest

from kuberth.objects import parse_quantity
from kuberth.objects.quantity import MAX_AMOUNT, in_scheduling_units, in_thousandths


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("100m", "1/10"),
        ("1.5Ki", 1536),
        ("1k", 1000),
        ("1E", 10**18),
        ("1E3", 1000),
        ("5e-1", "1/2"),
        (".5", "1/2"),
        ("+2.", 2),
        ("1n", "1e-9"),
        (0.1, "1/10"),
        (3, 3),
    ],
)
def test_values_are_exact(text, value):
    assert parse_quantity(text) == Fraction(value)


@pytest.mark.parametrize("text", ["", "1K", "1GB", "1 Gi", "1e", "1e3Ki", "nan", "1_000", "9" * 5000], ids=range(9))
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        parse_quantity(text)


def test_amounts_round_up_and_saturate():
    amounts = in_scheduling_units(in_thousandths({"cpu": "1n", "memory": "1500m", "huge": "1e999999999"}))
    assert amounts == {"cpu": 1, "memory": 2, "huge": MAX_AMOUNT}
