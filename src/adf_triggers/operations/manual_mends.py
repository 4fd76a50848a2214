"""Noticing that a person may already have done a failed run's work, with `run` or Studio's Trigger now.

Nothing ties such a run to the failed one. Its parameters may be masked or random, and several firings can share them.
So only the person can say.
"""

from adf_triggers.catchup.sending import unrecorded
from adf_triggers.catchup.waiting import BAD
from adf_triggers.kinds.specs import ScheduleSpec, Spec
from adf_triggers.ledger.record import Record
from adf_triggers.model.fields import Json
from adf_triggers.model.times import format_time, parse_time
from adf_triggers.operations.consent import command, counted
from adf_triggers.runtimes.stack import Stack
from adf_triggers.runtimes.wrapper.binding import user_bindings


async def doubt_about(stack: Stack, record: Record, spec: Spec) -> str | None:
    """What to ask before the failed runs of a tripped trigger are repeated, if anything."""
    if not (trip := record.halts.get("tripped")):
        return None
    pipelines = sorted({name for name, _ in user_bindings(spec.body)})
    runs = await stack.service.pipeline_runs(trip.since, PipelineName=pipelines)
    # A rerun and a run of ours are called manual too.
    begun = [
        run["runId"]
        for run in runs
        if run["invokedBy"]["invokedByType"] == "Manual" and _group(run) == run["runId"]
        if not run.get("runStart") or parse_time(run["runStart"]) >= trip.since
    ]
    groups = set(await unrecorded(stack, begun))
    if not (found := [run for run in runs if _group(run) in groups and run["status"] not in BAD]):
        return None
    backfill = f"{command('backfill', record.title)} --from {format_time(trip.since)}"
    then = f", and `{backfill}` for the firings that it has missed" if isinstance(spec, ScheduleSpec) else ""
    return (
        f"Since {record.title} tripped, its pipelines have had {counted(len(found), 'manual run')}, such as "
        f"{found[-1]['runId']}. This repeats what failed all the same. If that work is done, use "
        f"`{command('start', record.title)}` instead{then}."
    )


def _group(run: Json) -> str:
    return str(run.get("runGroupId") or run["runId"])
