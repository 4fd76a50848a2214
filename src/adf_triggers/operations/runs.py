"""Runs as users think of them: one for each firing, whoever made it, with their own pipelines and not our wrappers."""

import asyncio
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime

from adf_triggers.azure.together import each
from adf_triggers.catchup import claims
from adf_triggers.catchup.waiting import BAD, ENDED
from adf_triggers.kinds.body import bindings
from adf_triggers.ledger.record import Sent
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName
from adf_triggers.model.settings import is_check
from adf_triggers.model.times import parse_time
from adf_triggers.operations.deployed import Deployed, Known
from adf_triggers.operations.recovery import firing_key, is_window, launched
from adf_triggers.operations.status import kind_of
from adf_triggers.operations.turned_away import is_unwanted
from adf_triggers.runtimes.factory import group_of, run_event
from adf_triggers.runtimes.wrapper.binding import is_wrapper, user_bindings

MADE_UP, RERUN, MANUAL = "made-up", "rerun", "manual"
GOOD = ("Succeeded", "Skipped")
GOING = ("Queued", "InProgress")
_SPELLINGS = {"inprogress": "InProgress", "running": "InProgress", "canceled": "Cancelled"}
_MOST_FILTERED = 20


@dataclass
class Run:
    id: str
    trigger: str | None
    type: str
    time: datetime
    status: str
    started: list[Json] = field(default_factory=list)
    """The pipeline runs that it started, which may be wrappers."""
    pipeline_runs: list[Json] = field(default_factory=list)
    """The runs of the user's pipelines."""
    payload: object = None
    message: str | None = None
    key: str | None = None
    """Which firing it is for: a scheduled time, a window's end or the digest of an event's id."""
    trigger_run: Json | None = None


def spelled(status: str) -> str:
    return _SPELLINGS.get(status.lower(), status)


def began(run: Json) -> datetime:
    """When a pipeline run began. One that is still queued has no start."""
    return parse_time(run.get("runStart") or run["lastUpdated"])


def parent_of(run: Json) -> str | None:
    parent: str | None = (run.get("invokedBy") or {}).get("pipelineRunId")
    return parent


async def factory_runs(
    deployed: Deployed,
    triggers: Collection[Known],
    since: datetime,
    *,
    manual: bool,
    by_hand: bool = False,
    turned_away: bool = False,
) -> list[Run]:
    """The runs of these triggers, oldest first.

    `manual` adds the runs that belong to no trigger, and `by_hand` at least those of these triggers' pipelines.
    """
    service = deployed.service
    names = [name for known in triggers for name in deployed.run_names(known)]
    if not names and not manual:
        return []
    if manual or len(names) > _MOST_FILTERED:
        fired, pipeline_runs = await asyncio.gather(service.trigger_runs(since), service.pipeline_runs(since))
    else:
        fired = await service.trigger_runs(since, TriggerName=names)
        bound = (pair for known in triggers for one in known.lives for pair in _all_bindings(one.spec.body))
        pipelines = {name for name, _ in bound} | {
            name for run in fired for name in run.get("triggeredPipelines") or ()
        }
        pipeline_runs = await service.pipeline_runs(since, PipelineName=sorted(pipelines)) if pipelines else []
    pipeline_runs = [run for run in pipeline_runs if not is_check(run["pipelineName"])]
    wanted = {known.title for known in triggers} | ({None} if manual or by_hand else set())
    assembled = await assemble(deployed, fired, pipeline_runs, only=None if manual else triggers)
    found = (run for run in assembled if run.trigger in wanted)
    return [run for run in found if turned_away or not is_turned_away(deployed, run)]


def is_turned_away(deployed: Deployed, run: Run) -> bool:
    """Whether a calendar gate has ended it, or is about to. A gate that fails is news."""
    known = deployed.owned.get(run.trigger or "")
    return bool(known and not run.pipeline_runs and run.status not in BAD and is_unwanted(known.spec, run.trigger_run))


def _all_bindings(properties: Json) -> list[tuple[str, Json]]:
    return [*bindings(properties), *user_bindings(properties)]


async def assemble(
    deployed: Deployed,
    trigger_runs: list[Json],
    pipeline_runs: list[Json],
    *,
    briefly: bool = False,
    only: Collection[Known] | None = None,
) -> list[Run]:
    """Join the service's two records with ours. Oldest first.

    `briefly` leaves out replayed events' payloads. With `only`, other triggers' replays pass for manual runs.
    """
    by_id = {run["runId"]: run for run in pipeline_runs}
    children = defaultdict(list)
    for one in sorted(pipeline_runs, key=began):
        deployed.mask.study_run(one)
        children[parent_of(one)].append(one)
    titles = defaultdict(list)
    for known in deployed.owned.values():
        for name, until in deployed.names.of(known.record).items() if known.record else ():
            titles[name.lower()].append((until, known.title))

    def title(run: Json) -> str:
        """A name may have passed from one trigger to another."""
        at, named = parse_time(run["triggerRunTimestamp"]), titles.get(run["triggerName"].lower(), [])
        holders = (
            (until or datetime.max.replace(tzinfo=UTC), name) for until, name in named if not until or at <= until
        )
        return min(holders, default=(at, run["triggerName"]))[1]

    invoked = defaultdict(list)
    for one in children[None]:
        invoked[one["invokedBy"].get("id")].append(one["runId"])
    runs = [_fired(run, title(run), by_id, invoked[run["triggerRunId"]]) for run in trigger_runs]
    awaiting = {known.title for known in deployed.owned.values() if known.spec.kind == "after"}
    for run in (run for run in runs if run.trigger in awaiting):
        run.type = "after"  # To the service it is a blob trigger.
    runs += await _made_up(deployed, deployed.owned.values() if only is None else only, by_id, briefly=briefly)
    for run in runs:
        conclude(run, children)
    origins = {group_of(one): run for run in runs for one in (*run.started, *run.pipeline_runs)}
    claimed = {one["runId"] for run in runs for one in run.started}
    wrappers = ByName(
        (pipeline, known.title)
        for known in deployed.owned.values()
        for pipeline, _ in bindings(known.spec.body)
        if is_wrapper(pipeline)
    )
    for one in children[None]:
        if one["runId"] not in claimed and one["invokedBy"]["invokedByType"] == "Manual":
            runs.append(_by_hand(one, origins.get(group_of(one)), wrappers.get(one["pipelineName"])))
            conclude(runs[-1], children)
    return sorted(runs, key=lambda run: (run.time, run.type == RERUN, run.key or ""))


def _fired(run: Json, title: str, by_id: dict[str, Json], invoked: list[str]) -> Run:
    named = (run.get("triggeredPipelines") or {}).items()
    # A pipeline run may not show in its query yet.
    late = {run_id: {"runId": run_id, "pipelineName": name, "status": "Queued"} for name, run_id in named}
    # A trigger run names one run of each pipeline, though it may have started several.
    unnamed = [run_id for run_id in invoked if run_id not in late and by_id[run_id]["pipelineName"] in dict(named)]
    others = [] if is_window(run) else [by_id[run_id] for run_id in unnamed if group_of(by_id[run_id]) == run_id]
    return Run(
        id=run["triggerRunId"],
        trigger=title,
        type=kind_of(run["triggerType"]),
        time=parse_time(run["triggerRunTimestamp"]),
        status=spelled(run["status"]),
        started=[by_id.get(run_id) or late[run_id] for run_id in launched(run)] + others,
        payload=run_event(run),
        message=run.get("message") or None,
        key=firing_key(run),
        trigger_run=run,
    )


async def _made_up(
    deployed: Deployed, triggers: Collection[Known], by_id: dict[str, Json], *, briefly: bool
) -> list[Run]:
    stack, records = deployed.stack, {one.record.id: one.record for one in deployed.owned.values() if one.record}
    in_ledger = {record.id: record.sent for record in records.values()}
    explained = {sent.run for listed in in_ledger.values() for sent in listed}
    by_hand = {
        run["pipelineName"].lower()
        for run_id, run in by_id.items()
        if run["invokedBy"]["invokedByType"] == "Manual" and run_id == group_of(run) and run_id not in explained
    }
    # Each journal costs a call, so a brief look asks only where a run is of a pipeline that the trigger has now.
    asked = [
        one.record
        for one in (triggers if by_hand else [])
        if one.record and not (briefly and by_hand.isdisjoint(name.lower() for name, _ in bindings(one.spec.body)))
    ]
    firings: dict[tuple[str, str], list[Sent]] = defaultdict(list)
    for record_id, listed in (in_ledger | await claims.of_records(stack, asked)).items():
        for sent in (sent for sent in listed if sent.run in by_id):
            firings[record_id, sent.key].append(sent)

    async def run_of(firing: tuple[str, str]) -> Run:
        record, sent = records[firing[0]], firings[firing]
        started, (key, again, _) = [by_id[one.run] for one in sent if one.run], firing[1].partition("/")
        run = Run(
            started[0]["runId"], record.title, RERUN if again else MADE_UP, began(started[0]), "Succeeded", started
        )
        run.key, run.payload = key, None if briefly else await claims.event_of(stack, record, sent[0])
        return run

    return list((await each(firings, run_of)).values())


def rerun_of(origin: Run, run: Json) -> Run:
    return Run(
        run["runId"], origin.trigger, RERUN, began(run), "Succeeded", [run], [], origin.payload, None, origin.key
    )


def _by_hand(run: Json, origin: Run | None, wrapped: str | None) -> Run:
    if origin:
        return rerun_of(origin, run)
    kind = RERUN if group_of(run) != run["runId"] else MADE_UP if wrapped else MANUAL
    return Run(run["runId"], wrapped, kind, began(run), "Succeeded", [run])


def conclude(run: Run, children: dict[str | None, list[Json]]) -> None:
    """The service calls a firing a success once its pipelines have started. Users care how they ended."""
    for one in run.started:
        wrapped = is_wrapper(one["pipelineName"])
        run.pipeline_runs += children.get(one["runId"], []) if wrapped else [one]
    states = {spelled(one["status"]) for one in run.started}
    if run.status == "Succeeded" and states:
        ended = next((state for state in BAD if state in states), "Succeeded" if run.pipeline_runs else "Skipped")
        run.status = ended if states <= set(ENDED) else "InProgress"
    if run.status in BAD:
        told = (one["message"] for one in (*run.pipeline_runs, *run.started) if one.get("message"))
        run.message = next(told, run.message)


def _awaited_success(deployed: Deployed, run: Run) -> Json | None:
    """The event behind a run of `after` is a blob of ours, which means nothing to its reader."""
    known = deployed.owned.get(run.trigger or "")
    if not (known and known.spec.kind == "after" and isinstance(run.payload, dict)):
        return None
    blob = str(run.payload.get("subject")).rpartition("/")[2]
    return {"succeeded": deployed.titles_by_folder.get(blob, "a trigger that is gone")}


def view(deployed: Deployed, run: Run) -> Json:
    return {
        "id": run.id,
        "trigger": run.trigger,
        "type": run.type,
        "time": run.time,
        "status": run.status,
        "pipelineRuns": [
            {"id": one["runId"], "pipeline": one["pipelineName"], "status": one["status"]} for one in run.pipeline_runs
        ],
        "payload": _awaited_success(deployed, run) or deployed.mask(run.payload),
        "due": run.key if run.key and run.key.endswith("Z") else None,
        "message": deployed.mask(run.message),
    }
