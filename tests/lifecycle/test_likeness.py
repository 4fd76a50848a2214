"""A run is told by its parameters, or by their fingerprints, however the service shows them."""

import pytest

from adf_triggers.catchup.likeness import has_parameters, has_prints, parameter_prints


@pytest.mark.parametrize(
    ("given", "shown", "fits"),
    [
        ("a", "a", True),
        ("a", "A", False),
        ("1.10", "1.1", False),
        ("7", 7, True),
        ("a", '"a"', False),
        ("true", "True", True),
        (True, "True", True),
        (True, "False", False),
        (2.0, "2", True),
        (2, "3", False),
        ({"a": [1], "b": "é"}, '{"b":"é","a":[1.0]}', True),
        ({"a": 1}, {"a": 1}, True),
        ({"a": 1}, '{"a":2}', False),
        ("secret", "**********", True),
    ],
)
def test_a_value_fits_what_the_service_would_show(given, shown, fits):
    run, parameters = {"parameters": {"Key": shown, "other": "x"}}, {"kEY": given, "dropped": 1}
    assert has_parameters(run, parameters) is has_prints(run, parameter_prints(parameters)) is fits


def test_fingerprints_hold_no_name_or_value():
    prints = parameter_prints({"größe": "é" * 999})
    assert all(len(text) == 8 and int(text, 16) for pair in prints.items() for text in pair)
