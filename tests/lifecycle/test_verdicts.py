"""An event that came during the very start may yet reach the trigger, so it is replayed only on good evidence."""

from datetime import timedelta

import pytest

from adf_triggers.catchup.verdicts import Kept, Pace, judge
from adf_triggers.kinds.specs import parse
from adf_triggers.ledger.record import Outage, Record
from tests.lifecycle.world import NOW

SPEC = parse({"type": "CustomEventsTrigger", "typeProperties": {"scope": "/orders", "events": ["Placed"]}})
EVENT = {"id": "1", "eventType": "Placed", "subject": "s"}
SEEN_OFF = {"stopped": 5, "restarting": 10, "deaf_until": 40}


def at(seconds):
    return NOW + timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("known", "published", "longest", "deliveries", "now", "verdict"),
    [
        pytest.param(SEEN_OFF, 7, 600, 1, 80, "due", id="while it was off"),
        pytest.param(SEEN_OFF, 30, 1, 1, 80, "due", id="before it listened"),
        pytest.param(SEEN_OFF, 45, 1, 6, 80, "due", id="among prompt deliveries"),
        pytest.param(SEEN_OFF, 45, 1, 5, 80, "coming", id="too few to tell"),
        pytest.param(SEEN_OFF, 45, 60, 50, 80, "coming", id="among late deliveries"),
        pytest.param(SEEN_OFF, 45, 60, 1, 750, "due", id="long overdue"),
        pytest.param({"since": -600}, -60, 60, 1, 750, "due", id="cut off by a stop that we did not see"),
        pytest.param({}, 30, 1, 50, 80, "coming", id="after a crash"),
        pytest.param({}, 30, 60, 1, 750, "due", id="long after a crash"),
    ],
)
def test_an_event_with_no_run(known, published, longest, deliveries, now, verdict):
    outage = Outage(cause="deploy", start=NOW, end=at(50), owed=True, **{key: at(known[key]) for key in known})
    kept = Kept("key", EVENT, at(published), at(published + 1), held_at=at(published + 1))
    pace = Pace(timedelta(seconds=longest), deliveries)
    assert judge(kept, Record(id="e", title="e", outages=[outage]), SPEC, at(now), pace) == verdict


@pytest.mark.parametrize(("held_at", "verdict"), [(110, "unowed"), (250, "unknown")])
def test_a_held_event_that_is_dated_in_a_stop_is_judged_alike_with_or_without_its_other_copies(held_at, verdict):
    stops = [Outage(cause="stopped", start=at(start), end=at(start + 50)) for start in (0, 100)]
    record, pace = Record(id="e", title="e", outages=stops), Pace(timedelta(seconds=1), 1)
    for first_copy in (30, 70, held_at):
        kept = Kept("key", EVENT, at(20), at(first_copy), held_at=at(held_at))
        assert judge(kept, record, SPEC, at(300), pace) == verdict
