"""Names compare without letter case, however a mapping is reached."""

from adf_triggers.model.names import ByName, is_among, same_name


def test_a_name_is_found_in_any_case():
    found = ByName({"Daily": 1})
    found["HOURLY"] = 2
    found |= {"DAILY": 3}
    assert found.setdefault("Hourly", 9) == found.get("hOURLY") == 2
    assert dict(found | {"Weekly": 4, "dAILY": 5}) == {"daily": 5, "hourly": 2, "weekly": 4}
    assert found.pop("daIly") == 3
    assert ("HourLY" in found, "Daily" in found, None in found) == (True, False, False)


def test_names_compare_in_any_case():
    assert (same_name("Daily", "dAILY"), same_name("daily", "daily2")) == (True, False)
    assert (is_among("Daily", ["x", "DAILY"]), is_among("Daily", ["x"])) == (True, False)
