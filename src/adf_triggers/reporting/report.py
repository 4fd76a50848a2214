"""All that the report shows, gathered from Azure."""

import asyncio
from dataclasses import dataclass
from datetime import datetime, timedelta

from adf_triggers.azure.together import each
from adf_triggers.catchup.waiting import BAD
from adf_triggers.kinds.after import AfterSpec
from adf_triggers.kinds.specs import TumblingSpec
from adf_triggers.model.fields import Json
from adf_triggers.operations import details
from adf_triggers.operations.deployed import Deployed
from adf_triggers.operations.outline import Step, outline_of
from adf_triggers.operations.runs import Run
from adf_triggers.operations.status import Status
from adf_triggers.reporting import doctor, overview
from adf_triggers.reporting.outlook import Outlook, outlook

_PERIOD = timedelta(days=1)
# Each run that is shown costs a call for its activities.
_LATEST, _FAILURES = 40, 20


@dataclass(frozen=True)
class Dependency:
    upstream: str
    dependent: str
    offset: str | None
    size: str | None
    within: str | None = None


@dataclass(frozen=True)
class Report:
    title: str
    place: str
    now: datetime
    statuses: list[Status]
    problems: list[doctor.Problem]
    outlook: Outlook
    dependencies: list[Dependency]
    day: list[Run]
    """All runs of the last day."""
    runs: list[Json]
    """The latest of those and the latest failures in full, newest first."""
    outlines: dict[str, list[Step]]
    """Of the pipelines of those runs, by name."""


async def gather(deployed: Deployed, *, everything: bool) -> Report:
    now, names = deployed.stack.now, overview.all_names(deployed, everything=everything)
    statuses, problems, (day, full, outlines) = await asyncio.gather(
        overview.statuses(deployed, names), doctor.examine(deployed), _runs(deployed, names, now - _PERIOD)
    )
    return Report(
        title=f"{deployed.project.name} / {deployed.project.stack}",
        place=f"{deployed.service.noun} {deployed.service.name}",
        now=now,
        statuses=statuses,
        problems=problems,
        outlook=outlook(statuses, now),
        dependencies=_dependencies(deployed, everything=everything),
        day=day,
        runs=full,
        outlines=outlines,
    )


async def _runs(
    deployed: Deployed, names: list[str], since: datetime
) -> tuple[list[Run], list[Json], dict[str, list[Step]]]:
    day = await overview.runs_of(deployed, names, since, manual=True)
    shown = {run.id: run for run in [*day[-_LATEST:], *[run for run in day if run.status in BAD][-_FAILURES:]]}
    full = await each(shown, lambda run_id: details.detailed(deployed, shown[run_id]))
    pipelines = {one["pipeline"] for run in full.values() for one in run["pipelineRuns"]}
    outlines = await each(pipelines, lambda name: outline_of(deployed.service, name))
    return day, [full[run.id] for run in reversed(day) if run.id in full], outlines


def _dependencies(deployed: Deployed, *, everything: bool) -> list[Dependency]:
    titles = {one.key: known.title for known in deployed.owned.values() for one in known.lives}
    found = []
    for known in [*deployed.owned.values(), *(deployed.others.values() if everything else [])]:
        for one in known.spec.dependencies if isinstance(known.spec, TumblingSpec) else []:
            upstream = titles.get(one.upstream or "") or one.name or known.title
            found.append(Dependency(upstream, known.title, one.written.get("offset"), one.written.get("size")))
        if not isinstance(known.spec, AfterSpec):
            continue
        for name in known.spec.awaits:
            upstream = deployed.owned[name].title if name in deployed.owned else name
            found.append(Dependency(upstream, known.title, None, None, known.spec.within))
    return found
