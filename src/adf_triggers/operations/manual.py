"""Running a pipeline now."""

import json
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from adf_triggers.catchup.waiting import ENDED, follow, read_run
from adf_triggers.model.declared import Pipeline
from adf_triggers.model.fields import Json, suggestion
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName, is_among
from adf_triggers.model.times import parse_time
from adf_triggers.operations.consent import Confirm
from adf_triggers.operations.deployed import Deployed
from adf_triggers.operations.details import in_order, pipeline_view
from adf_triggers.operations.outline import all_steps, outline_of
from adf_triggers.operations.runs import GOING
from adf_triggers.planning.callers import pipeline_calls
from adf_triggers.runtimes.wrapper.binding import is_wrapper

_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "int": ((int,), "a whole number"),
    "float": ((int, float), "a number"),
    "bool": ((bool,), "true or false"),
    "array": ((list,), 'a JSON list, such as ["a"]'),
    "object": ((dict,), 'a JSON object, such as {"a": 1}'),
}


async def run_pipeline(deployed: Deployed, name: str, given: Iterable[tuple[str, str]], confirm: Confirm) -> str:
    """Start it with these parameters, as they were typed, and give the run's id."""
    service = deployed.service
    if live := await service.get("pipelines", name):
        return await service.create_run(live["name"], typed(live["name"], live["properties"], given))
    local = ByName(deployed.project.pipelines or {})
    published = [found["name"] for found in await service.all("pipelines") if not is_wrapper(found["name"])]
    if not (pipeline := local.get(name)):
        raise UserError(f"There is no pipeline {name!r}; {suggestion(name, [*published, *local])}")
    if not deployed.project.settings.publishes_pipelines:
        raise UserError(f"{name} is not published, and this stack does not publish pipelines. Publish it in Studio.")
    parameters = typed(pipeline.name, pipeline.properties, given)
    needed = _unpublished(
        pipeline, ByName((key, found) for key, found in local.items() if not is_among(key, published))
    )
    confirm(f"Not published yet: {', '.join(one.name for one in needed)}. This would deploy it, and nothing else.")
    deployed.require_ledger()
    for one in needed:
        await deployed.stack.publish(one.name, one.properties)
    return await service.create_run(pipeline.name, parameters)


def _unpublished(pipeline: Pipeline, waiting: ByName[Pipeline]) -> list[Pipeline]:
    """A pipeline, after those of `waiting` that it calls."""
    waiting.pop(pipeline.name, None)
    called = [name for name, _ in pipeline_calls(pipeline.properties)]
    found = (one for name in called if name in waiting for one in _unpublished(waiting[name], waiting))
    return [*found, pipeline]


def typed(pipeline: str, properties: Json, given: Iterable[tuple[str, str]]) -> Json:
    """The service drops an undeclared parameter in silence, so refuse it here."""
    declared = properties.get("parameters") or {}
    names = ByName((name, name) for name in declared)
    parameters = {}
    for key, text in given:
        if not (name := names.get(key)):
            raise UserError(f"{pipeline} declares no parameter {key!r}; {suggestion(key, declared)}")
        if name in parameters:
            raise UserError(f"The parameter {name} is given twice.")
        parameters[name] = _value(name, str(declared[name].get("type")).lower(), text)
    return parameters


def _value(name: str, kind: str, text: str) -> Any:
    if kind not in _TYPES:
        return text
    types, words = _TYPES[kind]
    with suppress(ValueError, RecursionError):
        if type(value := json.loads(text.lower() if kind == "bool" else text)) in types:
            return value
    raise UserError(f"The parameter {name} takes {words}.")


@dataclass(frozen=True)
class Ended:
    activity: Json
    done: int
    """How many of the outermost activities had ended by then."""
    item: str
    """In a ForEach, so many of so many items."""


@dataclass
class Progress:
    run: Json
    """As `details.pipeline_view` gives it."""
    total: int
    """The pipeline's outermost activities."""
    ended: list[Ended]
    """In the order that they were seen to end. Once the run has ended, those that did not run come last."""
    running: list[str]


async def watch(deployed: Deployed, run_id: str) -> AsyncIterator[Progress]:
    """How a run stands, again and again until it has ended."""
    service = deployed.service
    outline = await outline_of(service, (await read_run(service, run_id))["pipelineName"])
    outermost = [step.name for step in outline]
    loops = {one.name: step.name for step in all_steps(outline) if step.is_loop for one in all_steps(step.inside)}
    ended: dict[str, Ended] = {}
    done: set[str] = set()
    rounds: dict[str, set[str]] = defaultdict(set)
    places = {step.name: place for place, step in enumerate(all_steps(outline))}

    def end(activity: Json) -> tuple[datetime, int]:
        """Of those that end in the same instant, the pipeline's order decides."""
        return parse_time(activity.get("activityRunEnd") or "9000-01-01"), places.get(activity["activityName"], 0)

    async for run in follow(service, run_id):
        activities = in_order(await service.activity_runs(run))
        view = pipeline_view(deployed, run, activities)
        sizes = {one["activityName"]: _items(one) for one in activities}
        running = list(dict.fromkeys(one["activityName"] for one in activities if one["status"] in GOING))
        for one, shown in sorted(zip(activities, view["activities"], strict=True), key=lambda pair: end(pair[0])):
            if one["status"] not in GOING and one["activityRunId"] not in ended:
                name = shown["name"]
                done |= {name}.intersection(outermost)
                rounds[name].add(one.get("iterationHash") or one["activityRunId"])  # A retry is of the same round.
                size = sizes.get(loops.get(name))
                ended[one["activityRunId"]] = Ended(shown, len(done), f"{len(rounds[name])} of {size}" if size else "")
        for name in [name for name in outermost if name not in sizes] if run["status"] in ENDED else []:
            done.add(name)
            ended[name] = Ended({"name": name, "status": "not run", "seconds": None}, len(done), "")
        yield Progress(view, len(outermost), list(ended.values()), running)


def _items(activity: Json) -> object:
    given = activity.get("input")
    return given.get("ItemsCount") if isinstance(given, dict) else None
