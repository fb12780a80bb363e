import pytest

from kuberth.objects import format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("0s", 0),
        ("100ns", 1e-7),
        ("500µs", 0.0005),
        ("1.5ms", 0.0015),
        ("10s", 10),
        ("1m0s", 60),
        ("59.9999999s", 59.9999999),
        ("1h0m0.5s", 3600.5),
    ],
)
def test_gos_spelling_goes_both_ways(text, seconds):
    assert parse_duration(text) == pytest.approx(seconds)
    assert format_duration(seconds) == text


@pytest.mark.parametrize("text", ["", "15", "1d", "1m 30s", "-1s", "s"])
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match=r"^timeout: .* is not a duration"):
        parse_duration(text, "timeout")
