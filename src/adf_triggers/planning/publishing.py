"""The plan for the pipelines that a stack publishes: which are its own, which change, which go. It calls nothing."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from adf_triggers.ledger.format import digest
from adf_triggers.model.declared import Pipeline, Project
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import Finding
from adf_triggers.model.names import ByName, is_named
from adf_triggers.planning.callers import CallGraph, Calls, pipeline_calls, undeclared
from adf_triggers.planning.steps import Observed, Plan, in_dependency_order
from adf_triggers.runtimes.wrapper.binding import is_wrapper, user_bindings

PREFIX = "pipeline/"
"""How `adopt` and `remove` name a pipeline."""


@dataclass(frozen=True)
class Publication:
    file: Pipeline
    calls: set[str]
    """The published pipelines that it runs."""
    live: Json | None
    """Its properties in Azure."""
    recorded: str | None
    """The ledger's digest of it."""

    @property
    def digest(self) -> str:
        return digest(json.dumps(self.file.properties, sort_keys=True))

    @property
    def changes(self) -> bool:
        if self.live is None or _outline(self.live) != _outline(self.file.properties):
            return True
        if self.recorded:
            return self.recorded != self.digest
        return _authored(self.live) != _authored(self.file.properties)

    @property
    def is_due(self) -> bool:
        """Whether it needs a write, or at least a record."""
        return self.recorded != self.digest or self.changes


@dataclass
class Publishing:
    """Names are in lower case."""

    pipelines: dict[str, Publication] = field(default_factory=dict)
    """Each after those that it runs."""
    owned: set[str] = field(default_factory=set)
    dropped: set[str] = field(default_factory=set)
    """Published before, and now without a file."""
    findings: list[Finding] = field(default_factory=list)


def _outline(pipeline: Json) -> tuple[set[str], set[tuple[str, str]]]:
    """No deeper, since the service's own normalising of activities must never be taken for a change."""
    activities = {(activity.get("name"), activity.get("type")) for activity in pipeline.get("activities") or []}
    return set(pipeline.get("parameters") or ()), activities


def _authored(pipeline: Json) -> Json:
    return {key: value for key, value in pipeline.items() if value and key != "lastPublishTime"}


def plan_pipelines(project: Project, observed: Observed, in_state: Collection[str]) -> Publishing:
    files = ByName(project.pipelines or {})
    published = files if project.settings.publishes_pipelines else {}
    recorded = observed.ledger.pipelines if observed.ledger else {}
    result = Publishing(owned={*recorded, *in_state})
    # Turning `publish` off leaves the pipelines, and so does a project that has no folder of them.
    result.dropped = {*in_state} & observed.pipelines.keys() - files.keys() if project.pipelines is not None else set()
    # A bare glob is for triggers, and must not take a pipeline by chance.
    adopted = [pattern for pattern in project.settings.adopt if pattern.lower().startswith(PREFIX)]
    needs = {
        key: {name.lower() for name, _ in pipeline_calls(file.properties)} & published.keys() - {key}
        for key, file in published.items()
    }
    for key, calls in in_dependency_order(needs):
        file, live = published[key], observed.pipelines.get(key)
        shown = file.properties if live and live.get("isUnread") else live and live["properties"]
        is_broken = live and live.get("isWhole") is False  # It names, by id, an item that is gone.
        result.pipelines[key] = Publication(file, calls, shown, None if is_broken else recorded.get(key))
        if live and key not in result.owned and not is_named(PREFIX + key, adopted):
            message = (
                f"the factory has a pipeline {file.name!r}, which this stack did not publish. To overwrite it now and "
                f"delete it with the stack, add {json.dumps(PREFIX + file.name)} to `adf-triggers:adopt`. "
                "Or choose another name."
            )
            result.findings.append(Finding("not-adopted", "error", message, None, file.location))
    return result


def harm_to_callers(
    publishing: Publishing, plan: Plan, observed: Observed, workflows: Mapping[str, Calls]
) -> Iterator[Finding]:
    """What goes on running a pipeline must still find it, with the parameters that it passes."""
    changing = {key: one for key, one in publishing.pipelines.items() if one.live is not None and one.changes}
    if not (changing or publishing.dropped):
        return
    for caller, calls, stays in _callers(publishing, plan, observed, workflows):
        for name, given in calls:
            if stays and name.lower() in publishing.dropped:
                message = f"the pipeline {name!r} has lost its file and would be deleted, but {caller} still runs it."
                yield Finding("pipeline-in-use", "error", f"{message} Put the file back, or change that first.")
            elif (one := changing.get(name.lower())) and (
                lost := undeclared(given, one.file.properties) - undeclared(given, one.live or {})
            ):
                message = (
                    f"{caller} passes {', '.join(sorted(lost))} to {one.file.name!r}, which would no longer take that. "
                    f"Keep the parameter until it has been changed or deleted."
                )
                yield Finding("pipeline-in-use", "error", message, None, one.file.location)


def _callers(
    publishing: Publishing, plan: Plan, observed: Observed, workflows: Mapping[str, Calls]
) -> Iterator[tuple[str, Calls, bool]]:
    """Each as this deploy leaves it, and whether it stays. One that is removed runs until the deploy's end."""
    for step in plan.steps.values():
        yield f"the trigger {step.name}", user_bindings(step.spec.body), True
    succeeded, owners = {step.after.lower() for step in plan.steps.values() if step.after}, observed.owners()
    for key, live in observed.live.items():
        stays = key in plan.released or key not in owners
        if key not in plan.steps and key not in succeeded and (stays or live.running):
            yield f"the trigger {live.name}", user_bindings(live.spec.body), stays
    # A pipeline is published after those that it runs, and a trigger that is not written goes on running it meanwhile.
    running = (
        live
        for key, live in observed.live.items()
        if live.running and not (key in plan.steps and plan.steps[key].writes)
    )
    graph = CallGraph({key: live["properties"] for key, live in observed.pipelines.items()})
    for key in graph.below(name.lower() for live in running for name, _ in user_bindings(live.spec.body)):
        if (one := publishing.pipelines.get(key)) and one.live and one.changes:
            yield f"the pipeline {one.file.name}, as it runs now,", pipeline_calls(one.live), False
    pipelines = {key: (live["name"], live["properties"]) for key, live in observed.pipelines.items()}
    pipelines |= {key: (one.file.name, one.file.properties) for key, one in publishing.pipelines.items()}
    for key, (name, properties) in pipelines.items():
        if key not in publishing.dropped and not is_wrapper(key):  # A wrapper's trigger stands for it.
            yield f"the pipeline {name}", pipeline_calls(properties), True
    for name, calls in workflows.items():
        yield f"the Logic App {name}", calls, True
