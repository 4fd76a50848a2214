"""One run in full, found by the id of a trigger run or of a pipeline run."""

import re

from adf_triggers.azure.service import RETENTION
from adf_triggers.azure.together import each
from adf_triggers.catchup.waiting import BAD
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import same_name
from adf_triggers.model.resource_id import GUID
from adf_triggers.model.times import parse_time
from adf_triggers.operations import runs
from adf_triggers.operations.deployed import Deployed
from adf_triggers.operations.recovery import cause_of, children_of, launched
from adf_triggers.operations.runs import Run
from adf_triggers.runtimes.factory import group_of
from adf_triggers.runtimes.wrapper.binding import is_wrapper


def looks_like_run(text: str) -> bool:
    """A pipeline run's id is a GUID. A trigger run's is digits, CU and digits."""
    return re.fullmatch(GUID.pattern + r"|\d{8,}(CU\d+)?", text, re.IGNORECASE) is not None


def no_such_run(deployed: Deployed, run_id: str) -> UserError:
    return UserError(
        f"There is no run {run_id!r} in the {deployed.service.noun} {deployed.service.name}. Runs are kept for "
        f"at most {RETENTION.days} days, and `adf-triggers runs` lists them."
    )


async def find_run(deployed: Deployed, run_id: str) -> Run | None:
    """For a pipeline run's id, the result has that run alone, with the firing that it belongs to."""
    service = deployed.service
    if not looks_like_run(run_id):
        return None
    if "-" in run_id:
        found = await service.get("pipelineruns", run_id.lower())
        return await _around(deployed, found) if found else None
    # No query can ask for a trigger run's id, so look among the latest first.
    async for page, _ in service.newest("Trigger", deployed.stack.now - RETENTION):
        if fired := next((one for one in page if same_name(one["triggerRunId"], run_id)), None):
            return (await runs.assemble(deployed, [fired], await with_children(deployed, launched(fired))))[0]
    return None


async def with_children(deployed: Deployed, run_ids: list[str]) -> list[Json]:
    """These pipeline runs, and those that the wrappers among them started."""
    service = deployed.service
    found = [run for run_id in run_ids if (run := await service.get("pipelineruns", run_id))]
    return found + [child for run in found for child in await children_of(service, run)]


async def _around(deployed: Deployed, asked: Json) -> Run:
    service, top, caller = deployed.service, asked, asked
    while (
        deployed.project.secrets
        and (found := runs.parent_of(caller))
        and (caller := await service.get("pipelineruns", found) or {})
    ):
        deployed.mask.study_run(caller)  # It may have passed a secret on under another name.
    if is_wrapper(asked["invokedBy"].get("pipelineName") or ""):
        top = await service.get("pipelineruns", runs.parent_of(asked) or "") or asked
    # A rerun belongs to the firing that the first of its group was for.
    first = await service.get("pipelineruns", group) if (group := group_of(top)) != top["runId"] else top
    cause = await cause_of(service, first or top)
    family = await with_children(deployed, list(dict.fromkeys([top["runId"], (first or top)["runId"]])))
    rows = await runs.assemble(deployed, [cause] if cause else [], family)
    row = next((row for row in rows if any(one["runId"] == top["runId"] for one in row.started)), None)
    # Of a window's retries, the service links only the last to it.
    row = row or (rows[0] if cause else Run(asked["runId"], None, "pipeline", runs.began(asked), asked["status"]))
    children = [one for one in family if runs.parent_of(one) == asked["runId"]]
    row.id, row.started, row.status = asked["runId"], [asked], runs.spelled(asked["status"])
    row.pipeline_runs = children if is_wrapper(asked["pipelineName"]) else [asked]
    row.message = asked.get("message") or None
    return row


async def detailed(deployed: Deployed, run: Run) -> Json:
    """A run's view, with the parameters and activities of each pipeline run."""
    shown = run.pipeline_runs
    if run.status in BAD and not any(one["status"] in BAD for one in shown):
        shown = shown + [one for one in run.started if is_wrapper(one["pipelineName"])]  # The fault is in our own.
    activities = await each(range(len(shown)), lambda number: deployed.service.activity_runs(shown[number]))
    pipeline_runs = [pipeline_view(deployed, one, activities[number]) for number, one in enumerate(shown)]
    return runs.view(deployed, run) | {"pipelineRuns": pipeline_runs}


def pipeline_view(deployed: Deployed, run: Json, activities: list[Json]) -> Json:
    deployed.mask.study_run(run)
    return {
        "id": run["runId"],
        "pipeline": run["pipelineName"],
        "status": run["status"],
        "start": run.get("runStart") and parse_time(run["runStart"]),
        "seconds": _seconds(run),
        "message": deployed.mask(run.get("message") or None),
        "parameters": deployed.mask.parameters(run["pipelineName"], run.get("parameters") or {}),
        "activities": [activity_view(deployed, activity) for activity in in_order(activities)],
    }


def in_order(activities: list[Json]) -> list[Json]:
    """By their start, with those that have none last. Of two that began together, a failure is told second."""
    return sorted(activities, key=lambda one: (one.get("activityRunStart") or "~", one["status"] != "Succeeded"))


def activity_view(deployed: Deployed, activity: Json) -> Json:
    return {
        "name": activity["activityName"],
        "type": activity.get("activityType"),
        "status": activity["status"],
        "seconds": _seconds(activity),
        "input": deployed.mask(activity.get("input")),
        "output": deployed.mask(activity.get("output")),
        "error": deployed.mask((activity.get("error") or {}).get("message") or None),
    }


def _seconds(run: Json) -> float | None:
    return None if run.get("durationInMs") is None else float(run["durationInMs"]) / 1000
