"""The user's pipelines. Fabric refers to items by id, and the rest of our code by name."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from adf_triggers.azure.errors import AzureError, or_else
from adf_triggers.azure.fabric import FabricApi
from adf_triggers.azure.together import each
from adf_triggers.ledger.format import digest
from adf_triggers.model.fabric_items import NO_WORKSPACE, PIPELINE, item_in
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName, same_name
from adf_triggers.model.variables import leaves
from adf_triggers.runtimes.fabric.form import is_generated

_KINDS = {"notebookId": "Notebook", "pipelineId": PIPELINE}
# Seconds for which one listing of the items serves all pipelines.
_SHARED = 60


class Pipelines:
    def __init__(self, api: FabricApi) -> None:
        self._api = api
        self.may_read, self.has_read = True, False
        self.versions = ByName[str]()
        """Digests of their content as we last read it."""

    async def all(self) -> list[Json]:
        items = {key: item for key, item in (await self._api.pipelines(1)).items() if not is_generated(item)}
        return list((await each(items, lambda key: self._read(items[key]))).values())

    async def get(self, name: str) -> Json | None:
        item = await self._api.pipeline(name)
        return await self._read(item) if item else None

    async def version(self, name: str) -> str:
        return self.versions[name] if await self.get(name) else ""

    async def _read(self, item: Json) -> Json:
        """Someone who may not write is told only its name."""
        content = await or_else(self._api.content(item), {403: None}) if self.may_read else None
        self.may_read = content is not None
        self.has_read |= self.may_read
        self.versions[item["displayName"]] = digest(json.dumps(content, sort_keys=True))
        names = {one["id"]: one["displayName"] for one in (await self._api.pipelines()).values()}

        def named(key: str, value: str) -> str:
            return names.get(value.lower(), value) if key == "referenceName" else value

        properties = _mapped(content or {}, named)
        # An item that is made again has a new id.
        is_whole = not await self._absent(list(_references(content, self._api.workspace)))
        found = {"name": item["displayName"], "etag": item["id"], "properties": properties}
        return found | {"isUnread": content is None, "isWhole": is_whole}

    async def _absent(self, wanted: list[tuple[str, str]]) -> list[tuple[str, str]]:
        items = await self._api.items(_SHARED) if wanted else []
        there = {(one["type"].lower(), one[key].lower()) for one in items for key in ("displayName", "id")}
        return [(kind, name) for kind, name in dict.fromkeys(wanted) if (kind.lower(), name.lower()) not in there]

    async def unmet_references(self, pipelines: Mapping[str, Json]) -> list[tuple[str, str]]:
        coming = {(PIPELINE, name.lower()) for name in pipelines}
        return [
            (name, _lacking(kind, other))
            for name, properties in pipelines.items()
            for kind, other in await self._absent(list(_references(properties, NO_WORKSPACE)))
            if (kind, other.lower()) not in coming
        ]

    async def put(self, name: str, properties: Json) -> None:
        api, item = self._api, await self._api.current(name)
        pipelines, others = await api.pipelines(), {}
        if any(item_in(str(value)) for _, value in leaves(properties)):
            others = {(one["type"].lower(), one["displayName"].lower()): one["id"] for one in await api.items()}

        def resolved(key: str, value: str) -> str:
            if key == "referenceName" and value in pipelines:
                return str(pipelines[value]["id"])
            if not (wanted := item_in(value)):
                return api.workspace if key == "workspaceId" and value == NO_WORKSPACE else value
            if not (found := others.get((wanted[0].lower(), wanted[1].lower()))):
                raise AzureError(f"the pipeline {name}", 400, "ItemNotFound", f"it {_lacking(*wanted)}")
            return str(found)

        await api.write(name, _mapped(properties, resolved), item)


def _references(value: Any, here: str) -> Iterator[tuple[str, str]]:
    """The type of each item of the workspace `here` that a pipeline needs, and its name or else its id."""
    match value:
        case {"state": str(state)} if state.lower() == "inactive":  # Fabric does not check it, but we put in its ids.
            yield from filter(None, (item_in(str(leaf)) for _, leaf in leaves(value)))
            return
        case {"type": "PipelineReference", "referenceName": str(name)} if not item_in(name):
            yield PIPELINE, name
        case {"workspaceId": str(where)} if same_name(where, here):
            yield from ((kind, value[key]) for key, kind in _KINDS.items() if _is_id(value.get(key)))
        case str() if item := item_in(value):
            yield item
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _references(inner, here)


def _is_id(value: object) -> bool:
    return bool(re.fullmatch(r"[0-9a-f-]{36}", str(value).lower()))


def _lacking(kind: str, name: str) -> str:
    advice = (
        "Put that item's folder, with its `.platform`, among the pipelines." if _is_id(name) else "Publish that first."
    )
    return f"refers to the {kind} {name!r}, which the workspace lacks. {advice}"


def _mapped(value: Any, change: Callable[[str, str], str], key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _mapped(item, change, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, change, key) for item in value]
    return change(key, value) if isinstance(value, str) else value
