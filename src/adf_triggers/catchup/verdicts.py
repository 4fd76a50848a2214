"""What is to become of each event in a journal. It calls nothing."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Literal

from adf_triggers.azure.service import RETENTION
from adf_triggers.catchup.firings import Firing, event_firing, is_custom
from adf_triggers.catchup.journal import NO_EMPTY_BLOBS, passed
from adf_triggers.expressions.syntax import ExpressionError
from adf_triggers.kinds.specs import EventSpec
from adf_triggers.ledger.record import Outage, Record
from adf_triggers.model.fields import Json
from adf_triggers.model.names import same_name
from adf_triggers.model.times import EPOCH

if TYPE_CHECKING:
    from adf_triggers.azure.storage import Message

RETRIES_END = timedelta(days=1)
"""Event Grid tries to deliver an event for this long."""
LETTERS_END = timedelta(hours=40)
"""And its dead letter comes no later than this."""
PROMPT = timedelta(seconds=5)
"""A delivery that took longer is a sign that others may be late too."""
_PATIENCE = timedelta(minutes=11)
_TELLING = 6
"""So many prompt deliveries, and no late one, show that Event Grid is prompt. Fewer may be luck."""

Verdict = Literal["done", "unowed", "rejected", "unknown", "coming", "due"]
"""`unowed`: no outage of ours cost it its run. `rejected`: it was owed, and the trigger as it is cannot run it.
`unknown`: it may have run, or come in a stop. `coming`: the trigger itself may yet get it."""


@dataclass
class Kept:
    """One event, with each copy of it that was delivered."""

    key: str
    event: Json
    published: datetime
    arrived: datetime
    messages: "list[Message]" = field(default_factory=list)
    blobs: list[str] = field(default_factory=list)
    held_at: datetime | None = None
    """When the first copy came that is held."""
    verdict: Verdict = "due"
    fault: str | None = None
    """Why its parameters cannot be worked out, if it is rejected for that."""

    @property
    def id(self) -> str:
        return str(self.event.get("id"))

    @property
    def held(self) -> bool:
        return self.held_at is not None

    def firing(self, spec: EventSpec) -> Firing:
        return replace(event_firing(spec, self.event, self.arrived), key=self.key)

    def fault_under(self, spec: EventSpec) -> str | None:
        try:
            self.firing(spec).evaluate()
        except ExpressionError as error:
            return f"{str(error).rstrip('.')}."
        return None

    def in_outage(self, outage: Outage) -> bool:
        return (outage.since or outage.start) <= self.arrived and self.published <= (outage.end or self.published)

    def came_unheard(self, outage: Outage) -> bool:
        """Before the restarted trigger was seen to listen."""
        return bool((until := outage.deaf_until) and (self.published < until or self.arrived <= until))

    def fell_while_off(self, outages: Collection[Outage]) -> bool:
        """Beyond doubt, so that no run of the trigger's can be on its way into the queries."""
        return any(
            one.stopped and one.restarting and one.stopped < self.published and self.arrived < one.restarting
            for one in outages
        )


@dataclass(frozen=True)
class Pace:
    """How the deliveries that we know of have gone."""

    longest: timedelta
    count: int


def takes(spec: EventSpec, event: Json) -> bool:
    return spec.matches(event) and same_name(str(event.get("topic") or spec.source), spec.source)


def was_dropped(kept: Kept, record: Record, at: datetime | None = None) -> bool:
    """Whether it came in a stop. At the very edge it did only if we made that stop, and the event was not held."""
    at, stops = at or kept.published, ((one, one.end or kept.arrived) for one in record.outages if not one.owed)
    return any(one.start < at < end or (one.stopped and not kept.held and one.start <= at <= end) for one, end in stops)


def judge(kept: Kept, record: Record, spec: EventSpec, now: datetime, pace: Pace) -> Verdict:
    """For an event that has no run."""
    outages = [one for one in record.outages if one.owed]
    if was_dropped(kept, record):
        # A publisher may have dated it back. Only the held copy tells: others expire, and preview sees few of them.
        return (
            "unknown"
            if kept.held and is_custom(kept.event) and not was_dropped(kept, record, kept.held_at)
            else "unowed"
        )
    own = next(filter(kept.in_outage, outages), None)
    is_empty = not is_custom(kept.event) and (kept.event.get("data") or {}).get("contentLength") == 0
    if not (kept.held or own) or (own and is_empty and NO_EMPTY_BLOBS in own.filters and kept.published <= own.start):
        return "unowed"
    if not takes(spec, kept.event):
        # The journal takes more than the trigger does: while a filter changes, and empty blobs.
        prints = [one for outage in outages for one in outage.filters]
        ignored = EventSpec.matches(spec, kept.event) and not spec.matches(kept.event)
        # We know no filter of a hold that the records do not reach back to, as after a lost ledger.
        is_known = any(one.filters and one.start <= kept.arrived for one in outages)
        return "rejected" if not ignored and (passed(kept.event, prints) or (kept.held and not is_known)) else "unowed"
    if kept.published < now - RETENTION and not kept.fell_while_off(outages):
        return "unknown"
    # A stop of ours ends all deliveries that were under way. After the restart, only time can show that none is.
    restarted = max((at for one in record.outages if (at := one.restarting or one.stopped)), default=EPOCH)
    around, age = [one for one in outages if one.start <= kept.arrived and kept.in_outage(one)], now - kept.published
    was_off = any(one.stopped or one.restarting or one.cause == "tripped" for one in around)
    is_on_the_edge = any(one.restarting and not kept.came_unheard(one) for one in around)
    is_prompt = pace.longest <= PROMPT and (pace.count >= _TELLING or not is_on_the_edge)
    overdue = (was_off and is_prompt) or (own and age > max(_PATIENCE, 1.25 * pace.longest))
    return "due" if kept.published < restarted or overdue or age > RETRIES_END else "coming"
