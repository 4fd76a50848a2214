"""Which windows wait for which, as the triggers in Azure have it."""

from datetime import datetime, timedelta

from adf_triggers.kinds.specs import TumblingSpec
from adf_triggers.kinds.tumbling import Dependency
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName
from adf_triggers.model.times import format_time
from adf_triggers.operations.deployed import Deployed
from adf_triggers.operations.recovery import is_window
from adf_triggers.runtimes.factory import run_time
from adf_triggers.runtimes.interface import Live


def dependents(live: ByName[Live], name: str) -> list[str]:
    """The triggers, in lower case, whose windows wait for this one's. It may be among them."""
    key = name.lower()
    waiting = ((other, one.spec) for other, one in live.items() if isinstance(one.spec, TumblingSpec))
    return [other for other, spec in waiting if any((one.upstream or other) == key for one in spec.dependencies)]


def maker_of(window: Json, live: ByName[Live]) -> Live | None:
    """The trigger whose window it is. One that was made again under that name starts later, and knows nothing of it."""
    found, end = live.get(window["triggerName"]), run_time(window, "windowEndTime")
    return found if found and end and isinstance(found.spec, TumblingSpec) and found.spec.grid.start < end else None


def is_awaited(cause: Json | None, live: ByName[Live]) -> bool:
    """Whether a trigger run is a window for which others may wait."""
    return bool(cause and is_window(cause) and maker_of(cause, live) and dependents(live, cause["triggerName"]))


def waits_in_vain(deployed: Deployed, live: Live, start: datetime) -> str | None:
    """What its window from `start` needs and will never have."""
    needs = needs_of(live.spec, start) if isinstance(live.spec, TumblingSpec) else ()
    return next(filter(None, (never_met(deployed, *need) for need in needs)), None)


def needs_of(spec: TumblingSpec, start: datetime) -> list[tuple[Dependency, datetime, timedelta]]:
    start = start.replace(microsecond=spec.grid.start.microsecond)  # Runs leave out the fraction of a second.
    length = spec.grid.boundary(spec.grid.index(start) + 1) - start
    return [(one, start + one.offset, one.size or length) for one in spec.dependencies]


def never_met(deployed: Deployed, dependency: Dependency, start: datetime, size: timedelta) -> str | None:
    if not dependency.upstream:  # Its own windows before its start count as done.
        return None
    upstream = deployed.live.get(dependency.upstream)
    if not (upstream and isinstance(spec := upstream.spec, TumblingSpec)):
        return f"{dependency.name}, which is gone or is no tumbling trigger"
    if start < spec.grid.start:
        moment, where = start, "before that trigger's start"
    elif spec.end and (moment := max(start, spec.grid.floor(spec.end))) < start + size:
        where = "past that trigger's end"
    else:
        return None
    return f"{title_of(deployed, upstream)}'s window from {format_time(moment)}, which is {where} and will never run"


def title_of(deployed: Deployed, live: Live) -> str:
    record = deployed.stack.store.ledger.owners().get(live.key)
    return record.title if record else live.name
