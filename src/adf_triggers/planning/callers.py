"""Who runs which pipeline, and with which parameters."""

import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import unquote

from adf_triggers.model.fabric_items import item_in
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName

Calls = list[tuple[str, Json]]
"""Pipelines, with what each is passed."""
_JOB = r"/items/@\{parameters\('\w+'\)\['(.*)'\]\}/jobs/instances\?"


def _objects(value: object) -> Iterator[Json]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _objects(item)


def _parameters(given: object) -> Json:
    return given if isinstance(given, dict) else {}


def pipeline_calls(properties: Json) -> Calls:
    found = []
    for one in _objects(properties):
        match one.get("pipeline"):
            case {"type": "PipelineReference", "referenceName": str(name)}:
                found.append((name, _parameters(one.get("parameters"))))
        if isinstance(invoked := one.get("pipelineId"), str) and (item := item_in(invoked)):
            found.append((item[1], _parameters(one.get("parameters"))))
    return found


def workflow_calls(definition: Json, service_id: str) -> Calls:
    """Those of a Logic App that calls the factory's or Fabric's API, as ours do."""
    found, workspace = [], re.escape(service_id.lower().rpartition("/")[2])
    for one in _objects(definition):
        uri = unquote(str(one.get("uri"))).lower()
        if job := re.search(f"/workspaces/{workspace}{_JOB}", uri):
            given = _parameters(_parameters(one.get("body")).get("executionData"))
            found.append((job[1], _parameters(given.get("parameters"))))
        _, factory, rest = uri.partition(f"{service_id.lower()}/pipelines/")
        if factory and "/createrun" in rest:
            found.append((rest.partition("/createrun")[0], _parameters(one.get("body"))))
    return found


class CallGraph:
    """Which pipelines run which, in any of several versions of them. Names are in lower case."""

    def __init__(self, *versions: Mapping[str, Json]) -> None:
        self.latest = {key: properties for version in versions for key, properties in version.items()}
        self._callers = ByName[set[str]]()
        self._called = ByName[set[str]]()
        for key, properties in (pair for version in versions for pair in version.items()):
            for name, _ in pipeline_calls(properties):
                self._called.setdefault(key, set()).add(name.lower())
                self._callers.setdefault(name, set()).add(key)

    def below(self, keys: Iterable[str]) -> set[str]:
        """These, and all that they run."""
        return _closure(keys, self._called)

    def above(self, keys: Iterable[str]) -> set[str]:
        """These, and all that run them."""
        return _closure(keys, self._callers)


def _closure(keys: Iterable[str], edges: Mapping[str, set[str]]) -> set[str]:
    found = set(keys)
    waiting = list(found)
    while waiting:
        new = edges.get(waiting.pop(), set()) - found
        found |= new
        waiting += new
    return found


def into(calls: Calls, pipelines: set[str]) -> Calls:
    """The calls of these pipelines, in a form that can be compared."""
    return [(name.lower(), given) for name, given in calls if name.lower() in pipelines]


def undeclared(given: Json, pipeline: Json) -> set[str]:
    """The parameters that the service would drop without a word, in lower case."""
    return {name.lower() for name in given} - {name.lower() for name in _parameters(pipeline.get("parameters"))}


def suits(old: Calls, new: Calls, pipelines: Mapping[str, Json]) -> bool:
    """Whether pipelines that are about to get the new calls can meanwhile take the old: those only lack defaults."""

    def fits(name: str, given: Json, later: Json) -> bool:
        declared = _parameters(pipelines.get(name, {}).get("parameters"))
        defaults = {key.lower() for key, value in declared.items() if "defaultValue" in _parameters(value)}
        return given.items() <= later.items() and {*map(str.lower, later.keys() - given.keys())} <= defaults

    return len(old) == len(new) and all(a == b and fits(a, x, y) for (a, x), (b, y) in zip(old, new, strict=True))
