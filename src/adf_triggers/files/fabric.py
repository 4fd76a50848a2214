"""Fabric's Git folders: `NAME.DataPipeline/`, with `pipeline-content.json`, `.platform` and `.schedules`."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from adf_triggers.files.documents import Document
from adf_triggers.model.fabric_items import NO_WORKSPACE, PIPELINE, reference
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName, same_name

CONTENT, PLATFORM, SCHEDULES = "pipeline-content.json", ".platform", ".schedules"
Read = Callable[[Path], Document | None]


def is_schedules(path: Path) -> bool:
    return path.name.lower().endswith(SCHEDULES)


def is_content(path: Path) -> bool:
    return path.name.lower().endswith(CONTENT)


def _platform(folder: Path, read: Read) -> tuple[Json, Json]:
    """Its `metadata` and its `config`."""
    document = read(folder / PLATFORM) if (folder / PLATFORM).is_file() else None
    value = document.value if document and isinstance(document.value, dict) else {}
    metadata, config = (part if isinstance(part := value.get(key), dict) else {} for key in ("metadata", "config"))
    return metadata, config


def item_of(path: Path, read: Read) -> tuple[str, str]:
    """The type and name of the item that a file is part of. One that was copied out has the name before its own."""
    for ending in (SCHEDULES, f".{CONTENT}"):
        if path.name.lower().endswith(ending) and (own := path.name[: -len(ending)]):
            return PIPELINE, own
    metadata, _ = _platform(path.parent, read)
    name, dot, kind = path.resolve().parent.name.rpartition(".")
    name, kind = (name, kind) if dot else (kind, PIPELINE)
    return str(metadata.get("type") or kind), str(metadata.get("displayName") or name)


def logical_ids(paths: list[Path], read: Read) -> dict[str, tuple[str, str]]:
    """By these the files of a repository name each other."""
    platforms = (path for path in paths if path.name == PLATFORM)
    found = ByName((str(_platform(path.parent, read)[1].get("logicalId")), item_of(path, read)) for path in platforms)
    return {key: item for key, item in found.items() if key not in (NO_WORKSPACE, "none")}


def by_name(value: Any, ids: Mapping[str, tuple[str, str]], key: str = "") -> Any:
    """Part of a pipeline, with names in place of logical ids."""
    if isinstance(value, dict):
        return {name: by_name(item, ids, name) for name, item in value.items()}
    if isinstance(value, list):
        return [by_name(item, ids, key) for item in value]
    if not (isinstance(value, str) and (item := ids.get(value.lower()))):
        return value
    return item[1] if key == "referenceName" and item[0] == PIPELINE else reference(*item)


def schedules_in(path: Path, document: Document, read: Read) -> Iterator[tuple[int, str, Json | str]]:
    """For each schedule: its place, its name as a trigger, and ARM's `properties` or why it can have none."""
    from adf_triggers.kinds.fabric_schedules import as_triggers

    kind, pipeline = item_of(path, read)
    listed = document.value.get("schedules") if isinstance(document.value, dict) else None
    if not isinstance(listed, list):
        yield 0, pipeline, "this is no `.schedules` file of Fabric's; it has no list `schedules`"
        return
    found, refusals = as_triggers(pipeline, listed)
    if not same_name(kind, PIPELINE):
        why = f"it schedules a {kind}, and a trigger runs pipelines; call that from one"
        found, refusals = {}, dict.fromkeys(range(len(listed)), why)
    yield from ((place, pipeline, why) for place, why in refusals.items())
    yield from ((twins.places[0], name, twins.body) for name, twins in found.items())
