"""The questions that commands ask of all triggers alike, whether they are the factory's own or Logic Apps."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice

from adf_triggers.azure.errors import or_else
from adf_triggers.azure.service import RETENTION
from adf_triggers.azure.together import each
from adf_triggers.files.studio import to_form
from adf_triggers.kinds.after import AfterSpec
from adf_triggers.kinds.body import bindings
from adf_triggers.kinds.specs import HttpSpec, ScheduleSpec, TumblingSpec
from adf_triggers.ledger.record import Record
from adf_triggers.lifecycle import looking
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName
from adf_triggers.model.times import parse_time
from adf_triggers.operations import details, reruns, runs, status
from adf_triggers.operations.deployed import Deployed, Known
from adf_triggers.operations.runs import Run
from adf_triggers.operations.status import Status
from adf_triggers.operations.turned_away import is_unwanted
from adf_triggers.planning.callers import workflow_calls
from adf_triggers.reporting import sets, waits
from adf_triggers.reporting.subscriptions import subscription_states
from adf_triggers.runtimes.factory import group_of
from adf_triggers.runtimes.logic_apps import actions
from adf_triggers.runtimes.logic_apps import runs as app_runs
from adf_triggers.runtimes.windows_run import WAITING
from adf_triggers.runtimes.wrapper.binding import is_wrapper, user_bindings

_MOST_RUNS = 100_000
_LOOKS = (timedelta(days=1), timedelta(days=7), RETENTION)
_LONGEST_QUEUE = timedelta(days=1)


async def _runs_of_apps(deployed: Deployed, apps: list[Known], since: datetime, most: int = _MOST_RUNS) -> list[Run]:
    found = await each(
        range(len(apps)), lambda at: app_runs.runs(deployed.stack.logic_apps, apps[at].lives[-1], since, most)
    )
    pipelines = sorted({name for listed in found.values() for run in listed for name in run.pipeline_runs.values()})
    known = (
        {run["runId"]: run for run in await deployed.service.pipeline_runs(since, PipelineName=pipelines)}
        if pipelines
        else {}
    )
    return joined_app_runs(deployed, [(apps[at], run) for at, listed in found.items() for run in listed], known)


def joined_app_runs(
    deployed: Deployed, called: list[tuple[Known, app_runs.Run]], pipeline_runs: dict[str, Json]
) -> list[Run]:
    """Logic Apps' own runs, and then the reruns of what they started, oldest first."""
    rows = [_run_of_app(deployed, app, run, pipeline_runs) for app, run in called]
    origins = {one["runId"]: row for row in rows for one in row.started}
    for one in sorted(pipeline_runs.values(), key=runs.began) if origins else []:
        if one["runId"] not in origins and (origin := origins.get(one.get("runGroupId"))):
            deployed.mask.study_run(one)
            rows.append(runs.rerun_of(origin, one))
            runs.conclude(rows[-1], {})
    return rows


def _run_of_app(deployed: Deployed, app: Known, run: app_runs.Run, pipeline_runs: dict[str, Json]) -> Run:
    started = [
        pipeline_runs.get(key, {"runId": key, "pipelineName": name, "status": "Queued"})
        for key, name in run.pipeline_runs.items()
    ]
    for one in started:
        deployed.mask.study_run(one)
    kind = app.spec.form if isinstance(app.spec, HttpSpec) else ""
    row = Run(run.id, app.title, kind, run.time, runs.spelled(run.status), started, [], run.payload, run.message)
    runs.conclude(row, {})
    return row


def all_names(deployed: Deployed, *, everything: bool) -> list[str]:
    """The stack's triggers, or the whole factory's."""
    if not everything:
        deployed.require_ledger()
    return deployed.titles + [known.title for known in deployed.others.values() if everything]


async def statuses(deployed: Deployed, names: Sequence[str]) -> list[Status]:
    """With their subscriptions, for someone who may ask."""
    triggers = [deployed.known(name) for name in names]
    listed = status.listing_for(deployed, triggers)
    found, states = await asyncio.gather(
        status.statuses(deployed, triggers, listed),
        or_else(subscription_states(deployed, triggers, listed or looking.listing(deployed.stack)), {403: None}),
    )
    return [replace(one, subscription=(states or {}).get(one.name)) for one in found]


async def runs_of(
    deployed: Deployed, names: Sequence[str], since: datetime, *, manual: bool = False, turned_away: bool = False
) -> list[Run]:
    """Oldest first. `manual` adds the runs that belong to no trigger."""
    since = max(since, deployed.stack.now - RETENTION)
    triggers = [deployed.known(name) for name in names]
    found, by_apps = await asyncio.gather(
        runs.factory_runs(
            deployed, [one for one in triggers if not one.is_app], since, manual=manual, turned_away=turned_away
        ),
        _runs_of_apps(deployed, [one for one in triggers if one.is_app], since),
    )
    taken = {one["runId"] for run in by_apps for one in run.started}  # The factory takes these for manual runs.
    found = [*(run for run in found if run.id not in taken), *by_apps]
    return sorted((run for run in found if run.time >= since), key=lambda run: run.time)


async def find_run(deployed: Deployed, run_id: str, *, acting: bool = False) -> Run:
    """The run with this id. With `acting`, only one that the factory can run again or cancel."""
    if found := await details.find_run(deployed, run_id):
        return found
    if details.looks_like_run(run_id):
        listed = await runs_of(
            deployed, [one.title for one in deployed.owned.values() if one.is_app], deployed.stack.now - RETENTION
        )
        found = next((run for run in listed if run.id == run_id), None)
    if not found:
        raise details.no_such_run(deployed, run_id)
    if acting:
        started = ", ".join(one["runId"] for one in found.started) or "it started none"
        raise UserError(f"{run_id} is a Logic App's own run. Name one of its pipeline runs instead: {started}.")
    return found


def _own(deployed: Deployed, name: str) -> Known:
    if not (known := deployed.owned.get(name)):
        raise deployed.unknown(name, deployed.titles)
    return known


async def last_run(deployed: Deployed, name: str) -> Run:
    """The latest that did some work, or tried to: not one that was skipped, nor a window that waits."""
    title = _own(deployed, name).title
    for period in (timedelta(hours=1), *_LOOKS):
        found = await runs_of(deployed, [title], deployed.stack.now - period)
        if tried := [run for run in found if run.status not in ("Skipped", *WAITING)]:
            return tried[-1]
    raise UserError(
        f"{title} has no run that the {deployed.service.noun} remembers. `adf-triggers backfill` runs what it missed."
    )


async def unended_runs(deployed: Deployed, name: str) -> list[Run]:
    """Those of a trigger that are going or waiting, oldest first."""
    known = _own(deployed, name)
    # A busy trigger's whole history is slow to read. But only that shows every window that waits.
    is_whole = isinstance(known.spec, TumblingSpec) or not deployed.service.can.queries_runs
    since = deployed.stack.now - RETENTION if is_whole else await _oldest_going(deployed) - _LONGEST_QUEUE
    return [run for run in await runs_of(deployed, [known.title], since) if reruns.can_cancel(run)]


async def _oldest_going(deployed: Deployed) -> datetime:
    now = deployed.stack.now
    going = await deployed.service.pipeline_runs(now - RETENTION, Status=list(runs.GOING))
    origins = set(map(group_of, going)) - {run["runId"] for run in going}
    # Only the run that a rerun repeats tells whose it is.
    going += filter(None, (await each(origins, lambda run_id: deployed.service.get("pipelineruns", run_id))).values())
    return min(map(runs.began, going), default=now)


def _app_definition(deployed: Deployed, spec: HttpSpec) -> Json:
    """Nothing turns a workflow back into a file, so its trigger and its condition are in Azure's own form."""
    condition = (spec.body.get("actions") or {}).get("where")
    fires = (spec.listens or spec).settings | ({"where": condition.get("expression")} if condition else {})
    spelled = ByName((name, name) for name in actions.pipelines(spec.body))
    calls = workflow_calls(spec.body, deployed.service.id)
    run = [{spelled.get(name, name): deployed.mask.parameters(name, given)} for name, given in calls]
    return {spec.form: deployed.mask(fires), "run": run}


def _recorded_keys(deployed: Deployed, record: Record, written: Json) -> Json:
    """The record knows which gate it has. Only the files spell that out."""
    policy, records = record.policy, deployed.stack.store.ledger.records
    stops = [records[key].title if key in records else key for key in policy.stops]
    keys: Json = {} if record.enabled else {"enabled": False}
    keys |= {"catchUp": policy.catch_up} if policy.catch_up != "all" and policy.kind != "http" else {}
    keys |= {policy.gate: written.get(policy.gate, True)} if policy.gate and policy.gate != "after" else {}
    return keys | ({"stopOnFailure": stops == [record.title] or stops} if stops else {})


def definition(deployed: Deployed, name: str) -> Json:
    """A trigger in the form of its file, as Azure and its record have it."""
    declared, known = deployed.declared.get(name), deployed.known(name)
    written = declared.trigger.model_dump(mode="json", by_alias=True, exclude_defaults=True) if declared else {}
    recorded = _recorded_keys(deployed, known.record, written) if known.record else {}
    if isinstance(known.spec, HttpSpec):
        return _app_definition(deployed, known.spec) | recorded
    form: Json = deployed.mask(to_form(known.spec.body)[0] or known.spec.settings)
    if isinstance(known.spec, AfterSpec):
        form = known.spec.form | {key: value for key, value in form.items() if key not in ("blob", "annotations")}
    form.pop("enabled", None)
    if isinstance(known.spec, ScheduleSpec) and (timetable := known.spec.timetable):
        form["schedule"] = deployed.mask(
            timetable.schedule.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        )
    form["run"] = [{name: deployed.mask.parameters(name, given)} for name, given in user_bindings(known.spec.body)]
    is_wrapped = any(is_wrapper(pipeline) for pipeline, _ in bindings(known.spec.body))
    if declared and declared.trigger.where and declared.trigger.kind in form and is_wrapped:
        form[declared.trigger.kind]["where"] = declared.trigger.where
    return form | recorded


async def _when_last_fired(deployed: Deployed, name: str, count: int) -> datetime:
    """A time since which a trigger has fired that often, or else the earliest that the service remembers."""
    for period in _LOOKS:
        since = deployed.stack.now - period
        if (known := deployed.known(name)).is_app:
            times = [run.time for run in await _runs_of_apps(deployed, [known], since, most=count)]
        else:
            fired = await deployed.service.trigger_runs(since, TriggerName=deployed.run_names(known))
            times = [parse_time(run["triggerRunTimestamp"]) for run in fired if not is_unwanted(known.spec, run)]
        if len(times) >= count:
            return sorted(times)[-count].replace(microsecond=0)
    return since


async def trigger_view(deployed: Deployed, name: str, *, firings: int, latest: int) -> Json:
    """A trigger's status with its definition, its next firings and its latest runs."""
    now = deployed.stack.now
    if not deployed.known(name).lives:
        raise UserError(f"{name} is gone from Azure. Run `adf-triggers up`.")
    found, since, waiting = await asyncio.gather(
        statuses(deployed, [name]),
        _when_last_fired(deployed, name, latest),
        waits.waiting_windows(deployed, deployed.known(name)),
    )
    recent, reasons = await asyncio.gather(
        runs_of(deployed, [name], since), waits.waits_for(deployed, next(iter(waiting), None))
    )
    return found[0].view(now) | {
        "when": found[0].when(),
        "definition": definition(deployed, name),
        "nextRuns": list(islice(found[0].firings(now), firings)),
        "runs": [runs.view(deployed, run) for run in recent[-latest:]],
        "waiting": [{"id": one["triggerRunId"], "windowStart": waits.start_of(one)} for one in waiting],
        "waitsFor": reasons or await sets.waits_for(deployed, name),
    }


async def run_view(deployed: Deployed, run_id: str) -> Json:
    """A run with its activities, or with what it waits for."""
    run = await find_run(deployed, run_id)
    return await details.detailed(deployed, run) | {"waitsFor": await waits.waits_for(deployed, run.trigger_run)}
