"""How each trigger stands: what `list`, `show`, `doctor` and `report` share."""

import heapq
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from adf_triggers.azure.errors import or_else
from adf_triggers.azure.together import each
from adf_triggers.catchup import journal
from adf_triggers.kinds.local_time import describe, zone_of
from adf_triggers.kinds.specs import BY_TYPE, HttpSpec, Spec
from adf_triggers.ledger.record import Record
from adf_triggers.lifecycle import looking, trips
from adf_triggers.lifecycle.decisions import Seen, noted
from adf_triggers.model.definitions import Trigger
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.times import parse_time
from adf_triggers.operations.deployed import Deployed, Known

MALFORMED = (UserError, ValueError, LookupError, TypeError)
"""Another team's trigger, or one saved in Studio, may be in a form that cannot fire."""
_FEW = 10


@dataclass
class Status:
    name: str
    type: str
    state: str
    pipelines: list[str]
    timing: list[Spec]
    """Of the parts of it that run."""
    when: Callable[[], str]
    record: Record | None = field(default=None, repr=False)
    """With what others have done to it. None for a trigger that the stack does not own."""
    folder: str | None = None
    description: str | None = None
    last_modified: datetime | None = None
    subscription: str | None = None
    pending: int | None = 0
    """Held events. None where the caller may not look."""
    zone: str = "UTC"
    """Of its schedule, as the user wrote it."""

    @property
    def running(self) -> bool:
        return self.state == "Started"

    @property
    def owned(self) -> bool:
        return self.record is not None

    @property
    def reason(self) -> str | None:
        """Why it is off."""
        if self.running or not (record := self.record):
            return None if self.running else "stopped"
        if record.should_run:
            return "stopped: a deploy owes it a start"
        if not record.halt or not (record.enabled or record.overridden or record.halt[1].reason):
            return "stopped: not enabled" if any(one.started for one in record.generations) else "never started"
        kind, halt = record.halt
        if kind == "tripped":
            return f"tripped: run {halt.run} failed"
        return ": ".join(filter(None, ["stopped" if kind == "outside" else kind, halt.reason]))

    def firings(self, now: datetime) -> Iterator[datetime]:
        return heapq.merge(*(_firings(spec, now) for spec in self.timing))

    def view(self, now: datetime) -> Json:
        return {
            "name": self.name,
            "type": self.type,
            "state": self.state,
            "nextRun": next(self.firings(now), None),
            "pipelines": self.pipelines,
            "lastModified": self.last_modified,
            "folder": self.folder,
            "reason": self.reason,
            "subscription": self.subscription,
            "pending": self.pending,
            "owned": self.owned,
            "timeZone": self.zone,
        }


def _firings(spec: Spec, now: datetime) -> Iterator[datetime]:
    with suppress(*MALFORMED):
        yield from spec.firings(now)


def kind_of(arm_type: str) -> str:
    return BY_TYPE[arm_type].kind if arm_type in BY_TYPE else arm_type


def _in_words(spec: Spec, trigger: Trigger | None) -> str:
    with suppress(*MALFORMED):
        if type(spec) is not Spec or spec.body.get("type") not in BY_TYPE:
            return describe(spec, trigger)
    return "(its timing cannot be read)"


def listing_for(deployed: Deployed, triggers: Collection[Known]) -> looking.Listing | None:
    """None for a few, whose journals are asked for by name sooner than all the stack's are listed."""
    return looking.listing(deployed.stack) if len(triggers) > _FEW else None


async def statuses(
    deployed: Deployed, triggers: Collection[Known], listed: looking.Listing | None = None
) -> list[Status]:
    """Only event triggers, and stopped or renamed ones with a breaker, cost calls. A mere reader gets the rest."""
    stack, known, listed = deployed.stack, list(triggers), listed or listing_for(deployed, triggers)

    async def survey(record: Record) -> Seen:
        seen = Seen(stack.now, looking.own(record, deployed.live))
        await looking.look_at_journal(stack, record, seen, listed)
        may_have_tripped = not looking.is_running(record, seen) or trips.succeeded_at(stack, record)
        if may_have_tripped and "tripped" not in record.halts:
            await looking.look_for_trips(stack, record, seen)
        return seen

    async def look(number: int) -> Status:
        one, status = known[number], _as_listed(deployed, known[number])
        if record := one.record:
            seen = await or_else(survey(record), {403: None})
            status.record = noted(
                record, seen or Seen(stack.now, looking.own(record, deployed.live), journal=record.journal)
            )
            status.pending = await or_else(journal.pending(stack, status.record.journal), {403: None})
        return status

    return sorted((await each(range(len(known)), look)).values(), key=lambda status: status.name.lower())


def _type_of(spec: Spec, record: Record | None) -> str:
    if isinstance(spec, HttpSpec):
        return spec.form
    return "after" if spec.kind == "after" else kind_of(spec.body.get("type") or (record.policy.kind if record else ""))


def _as_listed(deployed: Deployed, known: Known) -> Status:
    spec, record = known.spec, known.record
    declared = deployed.declared.get(known.title) if record else None
    trigger = declared.trigger if declared else None
    properties = known.lives[-1].resource["properties"] if known.lives else {"runtimeState": "Missing"}
    changed = properties.get("changedTime")
    return Status(
        name=known.title,
        type=_type_of(spec, record),
        state="Started" if known.running else properties.get("runtimeState") or "Stopped",
        pipelines=known.pipelines,
        timing=[one.spec for one in known.lives if one.running],
        when=lambda: deployed.mask(_in_words(spec, trigger)),
        record=record,
        folder=declared.folder if declared else None,
        description=declared.trigger.description
        if declared and known.is_app
        else deployed.mask(spec.body.get("description")),
        last_modified=parse_time(changed) if changed else record.modified if record else None,
        zone=deployed.mask(zone_of(spec, trigger)),
    )
