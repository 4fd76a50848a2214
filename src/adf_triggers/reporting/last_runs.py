"""Each trigger's last run. The service has no such query, so read runs newest first, and no further than is needed."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import datetime

from adf_triggers.azure.errors import or_else
from adf_triggers.azure.service import RETENTION, Service
from adf_triggers.azure.together import each
from adf_triggers.catchup.waiting import BAD
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName
from adf_triggers.operations import details, runs
from adf_triggers.operations.deployed import Deployed, Known
from adf_triggers.operations.recovery import launched
from adf_triggers.operations.runs import Run
from adf_triggers.operations.turned_away import is_rescheduled_since, is_unwanted
from adf_triggers.reporting.overview import all_names, joined_app_runs, statuses
from adf_triggers.runtimes.logic_apps import runs as app_runs
from adf_triggers.runtimes.stack import Notice
from adf_triggers.runtimes.wrapper.binding import is_wrapper

_NAMES_IN_A_QUERY = 100
_READS_IN_A_PAGE = 5
"""Single runs are read side by side, and ARM allows so many while one page is awaited."""


async def trigger_list(deployed: Deployed, *, everything: bool) -> list[Json]:
    """Each trigger's status with its last run."""
    names, stack = all_names(deployed, everything=everything), deployed.stack
    looking = or_else(last_runs(deployed, [deployed.known(name) for name in names]), {403: None})
    found, last = await asyncio.gather(statuses(deployed, names), looking)
    if last is None:
        stack.report(Notice(deployed.service.name, "you may not query its runs, so last results are left out."))
    views = {name: {"id": run.id, "time": run.time, "status": run.status} for name, run in (last or {}).items()}
    return [status.view(stack.now) | {"lastRun": views.get(status.name)} for status in found]


async def last_runs(deployed: Deployed, triggers: Sequence[Known]) -> dict[str, Run]:
    """By title, for those that have one. A rerun or a catch-up counts as a run of its trigger."""
    since = deployed.stack.now - RETENTION
    native = {one.title: deployed.run_names(one) for one in triggers if one.lives and not one.is_app}
    apps = {one.title: one for one in triggers if one.is_app}
    known = ByName((name, one) for one in triggers for name in native.get(one.title, ()))

    def counts(run: Json) -> bool:
        one = known.get(run.get("triggerName", ""))
        return not (one and is_unwanted(one.spec, run))

    fired, called = await asyncio.gather(
        _newest_firings(deployed.service, [name for names in native.values() for name in names], since, counts),
        each(apps, lambda title: app_runs.runs(deployed.stack.logic_apps, apps[title].lives[-1], since, 1)),
    )
    # This has no pipeline runs yet, and tells only which firing is each trigger's last.
    listed = [run for run in await runs.assemble(deployed, fired, []) if run.trigger in native]
    firings = {run.trigger: run for run in listed if counts(run.trigger_run or {})}
    doubtful = (run for run in listed if _may_be_last(deployed, run, firings.get(run.trigger)))
    wanted = {run_id for run in (*firings.values(), *doubtful) for run_id in launched(run.trigger_run)}
    wanted |= {run_id for of_app in called.values() for run in of_app for run_id in run.pipeline_runs}
    for one in triggers:
        ours = sorted(one.record.sent, key=lambda sent: sent.at) if one.record else []
        if ours and ours[-1].at >= (firings[one.title].time if one.title in firings else since):
            wanted |= {sent.run for sent in ours if sent.run and sent.key == ours[-1].key}

    pipeline_runs = await _pipeline_runs(deployed, wanted, since)
    found = await runs.assemble(deployed, fired, list(pipeline_runs.values()), briefly=True)
    found += joined_app_runs(deployed, [(apps[title], run) for title in called for run in called[title]], pipeline_runs)
    return {run.trigger: run for run in found if run.trigger and not runs.is_turned_away(deployed, run)}


def _may_be_last(deployed: Deployed, run: Run, last: Run | None) -> bool:
    """A firing that the schedule no longer has may have been let through before it was changed."""
    return (not last or run.time > last.time) and is_rescheduled_since(
        deployed.known(run.trigger or "").record, run.time
    )


async def _newest_firings(
    service: Service, names: list[str], since: datetime, counts: Callable[[Json], bool]
) -> list[Json]:
    """Some trigger runs, with each name's newest that counts among them. A busy trigger is left out once it is seen."""

    def unseen(among: list[str], page: list[Json]) -> list[str]:
        left = ByName((name, name) for name in among)
        for run in page:
            if run["triggerName"] in left and counts(run):
                del left[run["triggerName"]]
        return list(left.values())

    async def of_batch(first: int) -> list[Json]:
        found, left, more = [], rest[first : first + _NAMES_IN_A_QUERY], True
        while left and more:
            asked = left
            async for page, more in service.newest("Trigger", since, TriggerName=asked):
                found += page
                # To ask anew would give the firings that were turned away again.
                if not (more and (left := unseen(left, page))) or (left != asked and all(map(counts, found))):
                    break
        return found

    page, more = await anext(service.newest("Trigger", since)) if names else ([], False)
    rest = unseen(names, page) if more else []
    batches = await each(range(0, len(rest), _NAMES_IN_A_QUERY), of_batch)
    return list({run["triggerRunId"]: run for batch in (page, *batches.values()) for run in batch}.values())


async def _pipeline_runs(deployed: Deployed, wanted: set[str], since: datetime) -> dict[str, Json]:
    """By id: these, the runs that they called, and later ones.

    Pages are read until they have taken as long as asking for each of the rest would. So neither many triggers nor
    one busy trigger makes it dear.
    """
    found: dict[str, Json] = {}
    left, pages = set(wanted), 0
    async for page, more in deployed.service.newest("Pipeline", since):
        found |= {run["runId"]: run for run in page}
        pages, reached = pages + 1, runs.began(page[-1]) if page and more else None
        # What a wrapper called may have begun in the same instant, and so be on the next page.
        unsure = (run for run_id in left if (run := found.get(run_id)) and is_wrapper(run["pipelineName"]))
        left = (left - found.keys()) | {run["runId"] for run in unsure if runs.began(run) == reached}
        if pages * _READS_IN_A_PAGE >= len(left):
            break

    async def family(run_id: str) -> list[Json]:
        members = await details.with_children(deployed, [run_id])
        repeated = (one for one in members if one["status"] in BAD and one.get("isLatest") is False)
        groups = [await deployed.service.pipeline_runs(since, RunGroupId=[one["runGroupId"]]) for one in repeated]
        latest = [one["runId"] for group in groups for one in group if one.get("isLatest")]
        return members + await details.with_children(deployed, latest)

    return found | {run["runId"]: run for members in (await each(left, family)).values() for run in members}
