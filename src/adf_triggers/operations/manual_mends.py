"""Noticing that a person may already have done a failed run's work, with `run` or Studio's Trigger now.

Nothing ties such a run to the failed one. Its parameters may be masked or random, and several firings can share them.
So only the person can say.
"""

from collections.abc import Collection

from adf_triggers.catchup.sending import unrecorded
from adf_triggers.catchup.waiting import BAD, ENDED
from adf_triggers.model.fields import Json
from adf_triggers.model.times import parse_time
from adf_triggers.operations.consent import command
from adf_triggers.operations.recovery import group_of, last_tries, latest_attempt
from adf_triggers.runtimes.stack import Stack


async def manual_runs_after(stack: Stack, failed: Json, present: Collection[str]) -> list[Json]:
    """Those that may stand for what is still undone of a run. `present` are the pipelines that its trigger has now."""
    if (last := await latest_attempt(stack, failed))["status"] not in BAD:
        return []
    calls = await last_tries(stack, last)
    done = {one["pipelineName"] for one in calls if one["status"] not in BAD}
    undone = {one["pipelineName"] for one in calls if one["status"] in BAD}
    if calls and not undone:
        return []
    since = parse_time(failed["runStart"])
    pipelines = sorted({failed["pipelineName"], *undone, *(name for name in present if name not in done)})
    runs = await stack.service.pipeline_runs(since, PipelineName=pipelines)
    # A rerun and a run of ours are called manual too.
    begun = [
        run["runId"]
        for run in runs
        if run["invokedBy"]["invokedByType"] == "Manual" and group_of(run) == run["runId"] != group_of(failed)
        if not run.get("runStart") or parse_time(run["runStart"]) >= since
    ]
    groups = set(await unrecorded(stack, begun))
    return [run for run in runs if group_of(run) in groups and run["status"] not in BAD]


def question(title: str, failed: list[str], manual: Json) -> str:
    which, named = (f"one of {', '.join(failed)}", "RUN") if failed[1:] else (f"run {failed[0]}", failed[0])
    going = "" if manual["status"] in ENDED else ", which is still going"
    return (
        f"A manual run may have done the work that failed in {which}: see {manual['runId']}{going}. "
        f"If so, use `{command('resume', title)} --done {named}`. Otherwise that work is run again."
    )
