"""Finding out that a breaker has tripped. It cannot write the ledger, so its only record is its own run."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import unquote

from adf_triggers.azure.service import RETENTION
from adf_triggers.azure.together import each
from adf_triggers.catchup.waiting import ENDED
from adf_triggers.ledger.record import Halt, Record
from adf_triggers.ledger.run_names import RunNames
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName
from adf_triggers.model.settings import is_check
from adf_triggers.model.times import parse_time
from adf_triggers.runtimes.factory import group_of
from adf_triggers.runtimes.stack import Stack
from adf_triggers.runtimes.wrapper.binding import is_wrapper
from adf_triggers.runtimes.wrapper.breaker import STOP_PREFIX

_MINUTE = timedelta(minutes=1)
_HANDOVER = timedelta(minutes=15)
LATELY = timedelta(minutes=5)


@dataclass(frozen=True)
class Trip:
    run: str
    at: datetime
    landed: bool
    group: str = ""
    """The same for a run and its reruns."""
    missed: bool = False
    """It called for the stop of an earlier generation only, and the present one has run on ever since."""

    @property
    def halt(self) -> Halt:
        return Halt(since=self.at, run=self.run)


async def wrapper_runs(stack: Stack, since: datetime, *statuses: str) -> list[Json]:
    runs = await stack.service.pipeline_runs(since, Status=list(statuses))
    return [run for run in runs if is_wrapper(run["pipelineName"]) and not is_check(run["pipelineName"])]


async def _activities(stack: Stack, run: Json) -> list[Json]:
    key = run["runId"], run["lastUpdated"]
    found = stack.activities.get(key) or await stack.service.activity_runs(run)
    # The activities may show later than the run's end. A breaker's run ends with the activity that fails it.
    if run["status"] in ENDED and any(one["activityType"] == "Fail" for one in found):
        stack.activities[key] = found
    return found


async def find(stack: Stack, record: Record, since: datetime, begun_by: datetime | None = None) -> list[Trip]:
    """The times since then that a breaker stopped this trigger and that nobody has dealt with, oldest first."""
    names = ByName(RunNames(stack.store.ledger).of(record))
    since = max(since, record.trips_after or since, stack.now - RETENTION)
    listed = await wrapper_runs(stack, since, "Failed", "InProgress")
    listed = [run for run in listed if not begun_by or parse_time(run["runStart"]) <= begun_by]
    runs = {run["runId"]: run for run in listed if run["runId"] not in record.known_trips}
    head, trips = record.head, []
    on_since = head.started if head and head.on and succeeded_at(stack, record) else None
    for run_id, activities in (await each(runs, lambda key: _activities(stack, runs[key]))).items():
        calls = [
            (name, parse_time(one["activityRunStart"]).replace(microsecond=0), one["status"] in ENDED)
            for one in activities
            if one["activityName"].startswith(STOP_PREFIX) and one["status"] != "Skipped"
            for name, until in names.items()
            if f"/triggers/{name}/stop?" in unquote((one.get("input") or {}).get("url", "")).lower()
            if not until or parse_time(runs[run_id]["runStart"]) <= until
        ]
        group, reached = group_of(runs[run_id]), any(head and name == head.key for name, *_ in calls)
        trips += [
            Trip(run_id, at, ended, group, bool(on_since and at > on_since and not reached)) for _, at, ended in calls
        ]
    return sorted((trip for trip in trips if trip.at >= since), key=lambda trip: trip.at)


def succeeded_at(stack: Stack, record: Record) -> datetime | None:
    """When a guarded trigger got its present name in Azure, which the breakers of runs that were under way lack."""
    if record.guarded and record.head and (record.former_names or len(record.generations) > 1):
        return (
            record.head.made
            if any(record.id in one.policy.stops for one in stack.store.ledger.records.values())
            else None
        )
    return None


async def look(stack: Stack, record: Record, going_on: Collection[str], *, running: bool) -> list[Trip]:
    """The trips that bear on it now. If it is not `running`, some of its generations may still be `going_on`."""
    if running:
        since = min(
            [stack.now - LATELY, *(one.start for one in record.unwatched), *(one.span.end for one in record.unlooked)]
        )
        made = succeeded_at(stack, record)
        earlier = await find(stack, record, made, begun_by=made + _HANDOVER) if made and made < since else []
        return [*(trip for trip in earlier if trip.missed and trip.at < since), *await find(stack, record, since)]
    started = [one.started for one in record.generations if one.started]
    trips = await find(stack, record, record.trips_after or min(started, default=stack.now - RETENTION))
    # A trip after which it ran again explains nothing.
    runs = await stack.trigger_runs(record, trips[0].at) if trips else []
    runs = [run for run in runs if run["triggerName"].lower() not in going_on]
    last = max((parse_time(run["triggerRunTimestamp"]) for run in runs), default=None)
    return [trip for trip in trips if not last or last <= trip.at + _MINUTE]


def sort_out(record: Record, trips: list[Trip], *, running: bool) -> tuple[list[Halt], dict[str, datetime] | None]:
    """Those that stand, and those that someone has overruled by starting it. None for those if that is not sure yet."""
    standing = [
        trip.halt
        for trip in trips
        if not running
        or not trip.landed
        or trip.missed
        or any(one.start <= trip.at <= (one.end or trip.at) for one in record.unwatched)
    ]
    return standing, None if standing or not running else {trip.run: trip.at for trip in trips}
