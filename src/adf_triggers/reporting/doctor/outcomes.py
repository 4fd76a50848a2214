"""How runs have gone: those that failed, hang, pile up or are late."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from adf_triggers.azure.service import RETENTION
from adf_triggers.azure.together import each
from adf_triggers.catchup.schedules import backfill_command, due
from adf_triggers.catchup.waiting import BAD
from adf_triggers.kinds.body import bindings
from adf_triggers.kinds.deadlines import Deadline, last_deadline
from adf_triggers.kinds.specs import ScheduleSpec
from adf_triggers.ledger.record import Span
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName
from adf_triggers.model.times import format_time, parse_time
from adf_triggers.operations.consent import command
from adf_triggers.operations.deployed import Deployed
from adf_triggers.operations.runs import Run, began, parent_of
from adf_triggers.operations.status import MALFORMED
from adf_triggers.reporting import overview
from adf_triggers.reporting.doctor import failures, lingering
from adf_triggers.reporting.doctor.problem import Problem
from adf_triggers.reporting.doctor.recent import LOOKS, Recent
from adf_triggers.reporting.observation import Observation
from adf_triggers.runtimes.logic_apps import runs as app_runs

_SECOND, _DAY = timedelta(seconds=1), timedelta(days=1)


async def problems(deployed: Deployed, observations: list[Observation], recent: Recent) -> list[Problem]:
    deadlines = {one.title: passed for one in observations if (passed := _deadline(one, recent.now))}
    since = _suspects(deployed, observations, recent)
    for title, deadline in deadlines.items():  # The run that meets it may have begun earlier.
        since[title] = min(since.get(title, recent.now), deadline.since - _DAY)
    apps = {one.title: one.known for one in observations if one.known.is_app and one.known.running}
    since |= {title: min(since.get(title, recent.now), recent.now - _DAY) for title in apps}
    runs, troubles = await asyncio.gather(
        _runs(deployed, since),
        each(apps, lambda title: app_runs.trouble(deployed.stack.logic_apps, apps[title].lives[-1])),
    )
    found = [Problem("logic-app", title, why, command("runs", title)) for title, why in troubles.items() if why]
    unmended = {run.get("runGroupId") for run in recent.failed if run.get("isLatest") is not False}
    for one in (one for one in observations if one.title in since):
        found += lingering.problems(one, runs[one.title], recent.now)
        if one.known.running:
            found += failures.problems(one, runs[one.title], unmended, recent.now)
        if one.title in deadlines:
            found += _late(one, deadlines[one.title], runs[one.title])
    return found


def _suspects(deployed: Deployed, observations: list[Observation], recent: Recent) -> dict[str, datetime]:
    """By title, the time since which a trigger's runs are worth reading in full."""
    by_name = ByName((name, one.title) for one in observations for name in deployed.run_names(one.known))
    by_pipeline = defaultdict(list)
    for one in observations:
        for pipeline, _ in bindings(one.known.spec.body):
            by_pipeline[pipeline.lower()].append(one.title)

    def beginnings(runs: list[Json]) -> dict[str, list[datetime]]:
        """When each trigger's runs began. One that no trigger began may be a rerun or a catch-up of any."""
        times, by_hand = defaultdict(list), dict[str, datetime]()
        for run in (run for run in runs if not parent_of(run)):
            if run["invokedBy"]["invokedByType"] == "Manual":
                key = run["pipelineName"].lower()
                by_hand[key] = min(began(run), by_hand.get(key, recent.now))
            elif title := by_name.get(run["invokedBy"].get("name", "")):
                times[title].append(began(run))
        for key, at in by_hand.items():
            for title in by_pipeline[key]:
                times[title].append(at)
        return times

    failing = {*beginnings(recent.failed)} | {title for title, runs in recent.fired.items() if any(map(_failed, runs))}
    since = {title: recent.since[title] for title in failing & recent.since.keys()}
    schedules = {one.title for one in observations if isinstance(one.known.spec, ScheduleSpec)}
    for title, times in beginnings(recent.going).items():
        if (len(times) > 1 and title in schedules) or recent.now - min(times) >= lingering.SHORTEST:
            since[title] = min(recent.since.get(title, recent.now), min(times) - lingering.SHORTEST)
    return since


def _failed(trigger_run: Json) -> bool:
    return bool(trigger_run["status"] == "Failed")


async def _runs(deployed: Deployed, since: dict[str, datetime]) -> dict[str | None, list[Run]]:
    """Those who need about as much are read together, so that a rare trigger does not make a busy one dear."""
    now, groups = deployed.stack.now, defaultdict(list)
    for title, start in since.items():
        groups[sum(now - start > look + _DAY / 2 for look in LOOKS)].append(title)
    found = await each(
        groups, lambda key: overview.runs_of(deployed, groups[key], min(since[one] for one in groups[key]))
    )
    runs = defaultdict(list)
    for run in (run for listed in found.values() for run in listed):
        runs[run.trigger].append(run)
    return runs


def _deadline(observation: Observation, now: datetime) -> Deadline | None:
    """As for the check in the factory, a stop excuses nothing: the run is late all the same."""
    record = observation.record
    if not (record.policy.expect and record.enabled and record.head and observation.known.lives):
        return None
    begun = [act.at for act in record.history if act.action in ("create", "enable", "reschedule")]
    since = max([now - RETENTION, *(begun or filter(None, [record.generations[0].made]))])
    with suppress(*MALFORMED):
        return last_deadline(record.policy.expect, observation.known.spec, now, since)
    return None


def _late(observation: Observation, deadline: Deadline, runs: list[Run]) -> Iterator[Problem]:
    """A success since the deadline has mended it."""
    succeeded = (one for run in runs if run.status == "Succeeded" for one in run.started)
    if any(parse_time(one.get("runEnd") or one["lastUpdated"]) >= deadline.since for one in succeeded):
        return
    name, tried = observation.title, [run for run in runs if run.status != "Skipped" and run.time >= deadline.since]
    firings = due(observation.known.spec, Span(start=deadline.since - _SECOND, end=deadline.due))
    if tried and tried[-1].status in BAD:
        fix = failures.rerun_command(observation, tried[-1:])
    elif firings and not tried and "tripped" not in observation.record.halts:  # `resume` runs what a trip has cost.
        fix = backfill_command(name, Span(start=firings[-1] - _SECOND, end=firings[-1]))
    else:  # It waits for an event, a window or a run that is still going.
        fix = command("show", name)
    by, since = format_time(deadline.due), format_time(deadline.since)
    yield Problem("late", name, f"a successful run was due by {by}, and there has been none since {since}.", fix)
