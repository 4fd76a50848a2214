"""Running a pipeline run or a window again, in a way that the service counts as the same piece of work."""

from collections.abc import Sequence
from dataclasses import replace

from adf_triggers.azure.client import polls
from adf_triggers.azure.errors import AzureError
from adf_triggers.azure.service import RETENTION, Service
from adf_triggers.catchup import claims
from adf_triggers.catchup.firings import Firing, event_firing, event_key, scheduled_firing, unwrapped, window_firing
from adf_triggers.catchup.likeness import has_parameters
from adf_triggers.catchup.sending import SETTLED, run_of, send
from adf_triggers.catchup.turns import turn
from adf_triggers.catchup.waiting import BAD, outcome, read_run
from adf_triggers.kinds.grid import Window
from adf_triggers.kinds.specs import EventSpec, ScheduleSpec, Spec, TumblingSpec
from adf_triggers.ledger.record import Record, Sent
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import same_name
from adf_triggers.model.times import format_time, parse_time
from adf_triggers.operations.successes import count_as_success
from adf_triggers.runtimes.factory import QUERY_LAG, group_of, run_event, run_time
from adf_triggers.runtimes.stack import Stack
from adf_triggers.runtimes.windows_run import WAITING
from adf_triggers.runtimes.wrapper.binding import MAKER, is_wrapper

_OF_FIRING = ("body", "startTime", "nominalTime")
_Slot = tuple[int, tuple[str, Json]]


async def latest_attempt(stack: Stack, run: Json) -> Json:
    """The last try at the same work: the newest run of its group, or one that we made with mended parameters."""
    run = await _newest_in_group(stack.service, run)
    later = await run_of(stack, *repeat) if (repeat := _repeat_of(stack, run)) else None
    return await latest_attempt(stack, await read_run(stack.service, later)) if later else run


def _repeat_of(stack: Stack, run: Json) -> tuple[Record, Sent] | None:
    """Our record of a run with mended parameters in its place. One whose run is known comes first."""
    records = ((record, sent) for record in stack.store.ledger.records.values() for sent in record.sent)
    repeats = (pair for pair in records if pair[1].key.endswith(f"/{run['runId']}"))
    return min(repeats, key=lambda pair: not pair[1].run, default=None)


async def _newest_in_group(service: Service, run: Json) -> Json:
    """The run itself says whether there is a newer one, however the queries lag."""
    if run.get("isLatest") is not False:
        return run
    async for _ in polls(QUERY_LAG):
        group = await service.pipeline_runs(service.client.now - RETENTION, RunGroupId=[run["runGroupId"]])
        if latest := [found for found in group if found.get("isLatest") and found["runId"] != run["runId"]]:
            return latest[0]
    raise UserError(f"Run {run['runId']} has been run again, but that run does not show yet. Try again in a minute.")


async def rerun_pipeline(service: Service, run: Json, **options: str) -> str:
    """A new run with the same parameters, in the same group. That is also what lets it past the marker of `once`."""
    try:
        return await service.create_run(
            run["pipelineName"], {}, referencePipelineRunId=run["runId"], isRecovery="true", **options
        )
    except AzureError as error:
        if not error.maybe_done:
            raise
        raise UserError(f"{error}\nThe run may have been made. Look at `adf-triggers runs` first.") from error


async def rerun_window(service: Service, window: Json) -> Json | None:
    """Have the service run a started tumbling trigger's window again. Give the new trigger run, once it shows.

    A try that still waits stands for it, since the service would run both.
    """
    name, end = window["triggerName"], run_time(window, "windowEndTime")
    since = parse_time(window["triggerRunTimestamp"])

    async def attempts() -> dict[str, Json]:
        runs = await service.trigger_runs(since, TriggerName=[name])
        return {run["triggerRunId"]: run for run in runs if run_time(run, "windowEndTime") == end}

    earlier = await attempts()
    known = {window["triggerRunId"], *(key for key, run in earlier.items() if run["status"] not in WAITING)}
    if is_asked := earlier.keys() <= known:
        since = max(since, service.client.now)
        await service.call("POST", "triggers", name, "triggerRuns", window["triggerRunId"], "rerun", once=True)
    new = None
    async for _ in polls(2 * QUERY_LAG):
        new = next((run for run_id, run in (await attempts()).items() if run_id not in known), None)
        if new and (new.get("triggeredPipelines") or (is_asked and new["status"] == "WaitingOnDependency")):
            break
    return new


def launched(trigger_run: Json | None) -> list[str]:
    """The ids of the pipeline runs that a trigger run started."""
    return [run_id for run_id in ((trigger_run or {}).get("triggeredPipelines") or {}).values() if run_id]


async def cause_of(service: Service, run: Json) -> Json | None:
    """The trigger run that started a pipeline run."""
    invoker = run.get("invokedBy") or {}
    if not str(invoker.get("invokedByType")).endswith("Trigger"):
        return None
    async for _ in polls(QUERY_LAG):
        for found in await service.trigger_runs(service.client.now - RETENTION, TriggerName=[invoker["name"]]):
            if found["triggerRunId"] == invoker.get("id") or run["runId"] in launched(found):
                return found
    return None


def is_window(trigger_run: Json | None) -> bool:
    return trigger_run is not None and trigger_run["triggerType"] == "TumblingWindowTrigger"


def firing_key(trigger_run: Json) -> str | None:
    """The key that the same firing has when we make it."""
    if moment := run_time(trigger_run, "windowEndTime") or run_time(trigger_run, "ScheduleTime"):
        return format_time(moment)
    return event_key(event) if (event := run_event(trigger_run)) else None


def firing_of(trigger_run: Json, spec: Spec) -> Firing | None:
    """A trigger run's firing under the trigger's present definition, where the run tells enough."""
    start, end = run_time(trigger_run, "windowStartTime"), run_time(trigger_run, "windowEndTime")
    if isinstance(spec, TumblingSpec) and start and end:
        return window_firing(spec, Window(start, end, end))
    if isinstance(spec, ScheduleSpec) and (scheduled := run_time(trigger_run, "ScheduleTime")):
        return scheduled_firing(spec, scheduled)
    if isinstance(spec, EventSpec) and (event := run_event(trigger_run)):
        return event_firing(spec, event, parse_time(trigger_run["triggerRunTimestamp"]))
    return None


async def firing_sent(stack: Stack, record: Record, spec: Spec, run_id: str) -> Firing | None:
    """The firing for which we made a run, under the trigger's present definition."""
    sent = next((one for one in (await claims.of_records(stack, [record]))[record.id] if one.run == run_id), None)
    if sent and isinstance(spec, ScheduleSpec) and (moment := sent.key.partition("/")[0]).endswith("Z"):
        return scheduled_firing(spec, parse_time(moment))
    if sent and sent.window_start and isinstance(spec, TumblingSpec):
        end = parse_time(sent.key.partition("/")[0])
        return window_firing(spec, Window(sent.window_start, end, end))
    event = sent and await claims.event_of(stack, record, sent)
    return event_firing(spec, event, sent.at) if sent and event and isinstance(spec, EventSpec) else None


async def send_again(stack: Stack, record: Record, firing: Firing, attempt: str) -> list[str]:
    """Make a firing anew. The same `attempt` is made only once."""
    if (runs := await send(stack, record, replace(firing, key=f"{firing.key}/{attempt}"))) is None:
        raise UserError(f"Cannot tell whether {firing.label} was run again. Look at `adf-triggers runs` first.")
    return runs


def _is_run_of(run: Json, pipeline: str, parameters: Json) -> bool:
    """A wrapper is also given the event and the moment of firing, which the service spells in its own way."""
    mendable = {name: value for name, value in parameters.items() if not (is_wrapper(pipeline) and name in _OF_FIRING)}
    return same_name(pipeline, run["pipelineName"]) and has_parameters(run, mendable)


def call_of(run: Json) -> str:
    """A trigger may run one pipeline several times, with different parameters."""
    return str((run["pipelineName"].lower(), sorted((run.get("parameters") or {}).items())))


def gap(run: Json, parameters: Json) -> int:
    """In how many of these parameters it differs."""
    return sum(not has_parameters(run, {key: value}) for key, value in parameters.items())


def _closest_calls(run: Json, firing: Firing) -> list[_Slot]:
    """The calls of a firing that could take a run's place: of several, those that differ in the fewest parameters."""
    name = run["pipelineName"]
    slots = list(enumerate(firing.stable()))
    if is_wrapper(name):
        return slots
    slots = [slot for slot in slots if is_wrapper(pipeline := slot[1][0]) or same_name(pipeline, name)]
    gaps = [gap(run, given) for _, (_, given) in slots]
    return [slot for slot, size in zip(slots, gaps, strict=True) if size == min(gaps)]


def dropped_calls(runs: list[Json], firing: Firing) -> set[str]:
    """The calls among these that the trigger no longer makes. Each that it makes stands for the run most like it."""
    left = {call_of(run): run for run in runs if not is_wrapper(run["pipelineName"])}
    present = dict(enumerate(unwrapped(firing).stable())) if left else {}
    # In a tie the failed run is kept, so that no work is lost.
    pairs = sorted(
        (gap(run, given), run["status"] not in BAD, slot, call)
        for slot, (name, given) in present.items()
        for call, run in left.items()
        if same_name(name, run["pipelineName"])
    )
    for _, _, slot, call in pairs:
        if slot in present and call in left:
            del present[slot], left[call]
    return set(left)


def still_wanted(
    stack: Stack, record: Record | None, runs: list[Json], firing: Firing | None, beside: Sequence[Json] = ()
) -> list[Json]:
    """Of runs to repeat, leave out those of calls that the trigger has dropped. The firing's others are `beside`."""
    if not (firing and record):
        return runs
    dropped = dropped_calls([*beside, *runs], firing)
    for run in (run for run in runs if call_of(run) in dropped):
        stack.say(record, f"no longer runs {run['pipelineName']} as in run {run['runId']}, so that is not repeated.")
    return [run for run in runs if call_of(run) not in dropped]


async def run_again(stack: Stack, record: Record | None, run: Json, firing: Firing | None) -> list[str]:
    """Repeat one pipeline run of a firing. Where its trigger has been mended since, it gets the new parameters."""
    name, repeat = run["pipelineName"], _repeat_of(stack, run)
    if repeat and not repeat[1].run and stack.now < repeat[1].at + SETTLED:
        advice = f"Try again after {format_time(repeat[1].at + SETTLED)}."
        raise UserError(f"Cannot tell whether run {run['runId']} has been run again: no run shows yet. {advice}")
    if firing and not is_wrapper(name) and len(firing.behind()) > 1:  # A wrapper would start the others too.
        firing = unwrapped(firing)
    slots = _closest_calls(run, firing) if firing else []
    if firing and record and len(slots) == 1 and not _is_run_of(run, *slots[0][1]):
        alone = replace(firing, evaluate=lambda: [firing.evaluate()[slots[0][0]]])
        return await send_again(stack, record, made_by(alone, await _maker(stack, run)), run["runId"])
    if not is_wrapper(name) or len(slots) == 1 or (not slots and await stack.service.get("pipelines", name)):
        return [await rerun_pipeline(stack.service, run)]
    # Its wrapper is gone, and no one pipeline has taken its place.
    children = still_wanted(stack, record, await last_tries(stack, run), firing)
    if runs := await _each_again(stack, record, children, firing):
        return runs
    if not (firing and record):
        raise UserError(f"Run {run['runId']} started no pipeline, and the definition that made it is gone.")
    return await send_again(stack, record, firing, run["runId"])


async def last_tries(stack: Stack, run: Json) -> list[Json]:
    """The last try at each of a wrapper's calls. Its retries of a call have the same parameters."""
    calls: dict[str, Json] = {}
    for child in await children_of(stack.service, run):
        last, call = await latest_attempt(stack, child), call_of(child)
        if call not in calls or calls[call]["status"] in BAD:
            calls[call] = last
    return list(calls.values())


async def _each_again(stack: Stack, record: Record | None, children: list[Json], firing: Firing | None) -> list[str]:
    """Repeat these without their wrapper."""
    firing = firing and unwrapped(firing)
    return [new for child in children for new in await run_again(stack, record, child, firing)]


def made_by(firing: Firing, maker: str) -> Firing:
    """Tell a wrapper why it is run. One that does not care lacks the parameter, which the service then drops."""
    told = {MAKER: maker} if maker else {}

    def evaluate() -> list[tuple[str, Json]]:
        return [(name, given | told if is_wrapper(name) else given) for name, given in firing.evaluate()]

    return replace(firing, evaluate=evaluate)


async def _maker(stack: Stack, run: Json) -> str:
    """For a run that stands in for this one but is not of its group, so that no gate would know it."""
    if (maker := str((run.get("parameters") or {}).get(MAKER))) in ("backfill", "repeat"):
        return maker
    passed = not is_wrapper(run["pipelineName"]) or bool(await children_of(stack.service, run))
    if run["status"] == "Succeeded":
        return "repeat" if passed else "rerun"
    return "rerun" if passed else ""


async def children_of(service: Service, run: Json) -> list[Json]:
    """The runs of the user's pipelines that a wrapper's run started. Any other run has none."""
    activities = await service.activity_runs(run) if is_wrapper(run["pipelineName"]) else []
    called = (one.get("output") or {} for one in activities if one["activityType"] == "ExecutePipeline")
    return [await read_run(service, output["pipelineRunId"]) for output in called if output.get("pipelineRunId")]


async def finish_work(stack: Stack, record: Record | None, run: Json, firing: Firing | None) -> list[str]:
    """Run again what a failed run left undone, and nothing that has succeeded since. Give the runs to wait for."""
    async with turn(stack, group_of(run)):
        run = await latest_attempt(stack, await read_run(stack.service, run["runId"]))
        if run["status"] not in BAD:
            return [run["runId"]]
        children = await last_tries(stack, run)
        if not (good := [one for one in children if one["status"] not in BAD]):
            return await run_again(stack, record, run, firing)
        # A wrapper would start all of its pipelines again, also those that went well or were mended by hand.
        failed = still_wanted(stack, record, [one for one in children if one not in good], firing, good)
        runs = [one["runId"] for one in good] + await _each_again(stack, record, failed, firing)
    if record and (record.policy.awaited or record.policy.once):
        ended = [await outcome(stack.service, run_id) for run_id in runs]
        if all(one["status"] == "Succeeded" for one in ended):
            await count_as_success(stack, record, run)
    return runs
