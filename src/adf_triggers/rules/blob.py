"""Blob triggers."""

import re
from collections import defaultdict

from adf_triggers.kinds.specs import BlobSpec
from adf_triggers.model.definitions import BLOB_EVENTS
from adf_triggers.model.definitions.events import split_blob_path
from adf_triggers.model.fields import as_list
from adf_triggers.model.markers import is_marker
from adf_triggers.model.names import is_among
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.rules.conditions import field_tests
from adf_triggers.rules.events import without_wildcards
from adf_triggers.rules.registry import FactoryProblems, Problem, Problems, factory_rule, rule
from adf_triggers.rules.subjects import Factory, Subject

_CONTAINER = re.compile(r"(?=.{3,63}$)[a-z0-9]+(-[a-z0-9]+)*|\$(root|web|logs|blobchangefeed)")
_CONTAINER_FORM = "use 3 to 63 lower-case letters and digits, with single hyphens between them"
_DATA_FILE = re.compile(r"(csv|tsv|jsonl?|parquet|avro|orc|xml|xlsx?|zip|gz|pdf)$", re.I)


def _parts(trigger: Subject[BlobSpec]) -> tuple[str, str] | None:
    """The container and the prefix inside it, or None for a filter of another form."""
    if (written := trigger.definition and trigger.definition.blob) and written.container:
        return written.container, written.prefix
    return split_blob_path(trigger.spec.prefix)


@rule("blob-filter", "error", "blob")
def has_filter(trigger: Subject[BlobSpec], _: Factory) -> Problems:
    """A blob trigger has a container or a suffix.

    The service needs at least one of its two path filters.
    """
    if not (trigger.spec.prefix or trigger.spec.suffix) and not any(
        key in trigger.unknown for key in BlobSpec.filter_keys
    ):
        fix = "a container or a suffix" if trigger.is_yaml else " or ".join(BlobSpec.filter_keys)
        yield Problem(f"there is no path filter; give {fix}", "blob")


@rule("blob-path", "error", "blob")
def path(trigger: Subject[BlobSpec], _: Factory) -> Problems:
    """A blob trigger names a valid container, and a prefix inside it.

    The service's filter is `/container/` or `/container/blobs/prefix`, so `/raw/` means a container and not a folder.
    Any other form matches nothing. In YAML, give `container` and a `prefix` with no leading slash.
    """
    if not (begins := trigger.spec.prefix):
        return
    if (parts := _parts(trigger)) is None:
        container, _slash, rest = begins.lstrip("/").partition("/")
        fix = f"/{container}/blobs/{rest.removeprefix('blobs/') if rest != 'blobs' else ''}"
        hint = f"; write {fix!r}" if _CONTAINER.fullmatch(container) else ""
        yield Problem(f"the path {begins!r} is not /container/blobs/prefix{hint}", "blob", "pathBeginsWith")
        return
    container, prefix = parts
    if not _CONTAINER.fullmatch(container.replace("*", "xxx")):
        has_folders = "/" in container.strip("/") and ":" not in container
        fix = "put the folders in prefix" if has_folders else _CONTAINER_FORM
        yield Problem(f"{container!r} is not a container's name; {fix}", "blob", "container")
    if prefix.startswith("/") or "\\" in prefix:
        fix = prefix.replace("\\", "/").lstrip("/")
        hint = f"write {fix!r}" if fix else "remove it"
        yield Problem(f"no blob's name starts with {prefix!r}; {hint}", "blob", "prefix")


@rule("blob-wildcard", "error", "blob")
def wildcards(trigger: Subject[BlobSpec], _: Factory) -> Problems:
    """A blob trigger's container, prefix and suffix hold no wildcards.

    The service compares them literally, so `*.csv` matches only a name with a star in it. `where` takes patterns.
    """
    container, prefix = _parts(trigger) or ("", "")
    for field, text in {"container": container, "prefix": prefix, "suffix": trigger.spec.suffix}.items():
        if "*" in text or ("?" in text and field != "container"):
            fix = without_wildcards(text, is_suffix=field == "suffix")
            if field == "container":
                fix = "name one container, or give a suffix alone and a pattern for folderPath in where"
            yield Problem(f"the {field} {text!r} is taken literally; {fix}", "blob", field)


@rule("blob-events", "error", "blob")
def events(trigger: Subject[BlobSpec], _: Factory) -> Problems:
    """A blob trigger listens for created blobs, deleted blobs or both.

    The service offers no other storage events.
    """
    known = BLOB_EVENTS.values()
    choices = " or ".join(BLOB_EVENTS if trigger.is_yaml else known)
    if not trigger.spec.events and "events" not in trigger.unknown:
        yield Problem(f"there are no events; list {choices}", "blob", "events")
    for event in trigger.spec.events:
        if not is_among(event, known):
            yield Problem(f"{event!r} is not a blob event; use {choices}", "blob", "events")


def _marker(trigger: Subject[BlobSpec]) -> str | None:
    """The name of the marker file that the trigger waits for, if it waits for one."""
    prefix, suffix = (_parts(trigger) or ("", ""))[1], trigger.spec.suffix
    # A prefix such as `done` is more likely the start of a folder.
    endings = [suffix] if suffix else [prefix] if re.search(r"(^|/)_\w+$|\.\w+$", prefix) else []
    endings += trigger.definition.all if trigger.definition else []
    for field, test, _ in field_tests(trigger.where):
        if field.lower() == "filename":
            endings += [str(value) for operator in ("$eq", "$in") for value in as_list(test.get(operator))]
    return next(filter(is_marker, endings), None)


@rule("blob-marker", "warning", "blob")
def marker_files(trigger: Subject[BlobSpec], _: Factory) -> Problems:
    """A trigger that waits for a marker file, such as `_SUCCESS`, does not ignore empty blobs.

    Such files are usually empty, and empty blobs are ignored by default, so it would never fire. Set
    `ignoreEmpty: false`. On Data Lake accounts one upload can then fire twice, which `once: true` prevents; with that
    a marker that is written again at the same path runs nothing.
    """
    if trigger.spec.takes_new_blobs and trigger.spec.ignores_empty and (name := _marker(trigger)):
        fix = "`ignoreEmpty: false` with `once: true`" if trigger.is_yaml else "ignoreEmptyBlobs to false"
        fix = "`ignoreEmpty: false`" if trigger.definition and trigger.definition.all else fix
        message = f"marker files such as {name!r} are usually empty, and empty blobs are ignored, so this never fires"
        if "ignoreEmptyBlobs" not in trigger.unknown:
            yield Problem(f"{message}; set {fix}", "blob", "suffix" if name == trigger.spec.suffix else "ignoreEmpty")


@rule("blob-empty", "warning", "blob")
def empty_blobs(trigger: Subject[BlobSpec], _: Factory) -> Problems:
    """A blob trigger ignores empty blobs, unless it waits for marker files and has `once`.

    On Data Lake accounts one upload raises an event for the empty file and another for the whole one, so the pipeline
    would run twice. `once` lets only the first through, which suits a marker file and not a file of data.
    """
    if not trigger.spec.takes_new_blobs or trigger.spec.ignores_empty:
        return
    if trigger.definition and trigger.definition.all and any(map(is_marker, trigger.definition.all)):
        return
    once = trigger.definition and trigger.definition.once
    ignore = "set ignoreEmpty: true" if trigger.is_yaml else "set ignoreEmptyBlobs to true"
    twice = "with empty blobs not ignored, one upload can fire twice"
    if once and _DATA_FILE.search(trigger.spec.suffix):
        message = f"with empty blobs not ignored, the one run can start before the file has its data; {ignore}"
    elif once:
        return
    elif _marker(trigger):
        message = f"{twice}; add `once: true`" if trigger.is_yaml else f"{twice}; let the pipeline bear a second run"
    else:
        message = f"{twice}, first with no data; {ignore}, unless it waits for empty files"
    yield Problem(message, "blob", "ignoreEmpty")


@rule("blob-account", "error", "blob")
def account_kind(trigger: Subject[BlobSpec], factory: Factory) -> Problems:
    """A blob trigger's account is general-purpose v2 or Data Lake Storage Gen2.

    The service supports no other kind. A preview checks this against the live account.
    """
    account = factory.source_of(trigger)
    if account.get("kind", "StorageV2") != "StorageV2" and not account.get("properties", {}).get("isHnsEnabled"):
        message = f"the account {ResourceId(trigger.scope).name!r} is of kind {account['kind']}"
        yield Problem(f"{message}; upgrade it to general-purpose v2 (StorageV2)", "blob", "storage")


@rule("blob-sftp", "warning", "blob")
def sftp(trigger: Subject[BlobSpec], factory: Factory) -> Problems:
    """A blob trigger's account does not take uploads by SFTP.

    The subscription that the service makes leaves those uploads out. A preview checks this against the live account.
    """
    if factory.source_of(trigger).get("properties", {}).get("isSftpEnabled"):
        message = f"the account {ResourceId(trigger.scope).name!r} takes SFTP uploads, which fire nothing"
        yield Problem(f"{message}; pick those up with a schedule", "blob", "storage")


@factory_rule("blob-overlap", "warning")
def overlap(factory: Factory) -> FactoryProblems:
    """No two triggers start the same pipeline for the same blob.

    Each would start a run of its own. Triggers that are not enabled, or have `where` or `all`, are left out.
    """
    groups: dict[tuple[str, ...], list[tuple[str, str, Subject[BlobSpec]]]] = defaultdict(list)
    for trigger in factory.of_kind(BlobSpec):
        definition = trigger.definition
        filtered = definition and (definition.where or definition.all or definition.after)
        if trigger.scope and trigger.sound and trigger.enabled is not False and not filtered:
            prefix, suffix = trigger.spec.prefix.lower(), trigger.spec.suffix.lower()
            for pipeline in dict(trigger.runs):
                for event in set(trigger.spec.events):
                    groups[pipeline.lower(), trigger.scope, event.lower()].append((prefix, suffix, trigger))
    reported: set[Subject] = set()
    for (pipeline, *_), members in groups.items():
        # In sorted order, the filters that enclose a prefix are a stack. Each level holds one prefix's suffixes.
        enclosing: list[tuple[str, dict[str, Subject], dict[str, Subject]]] = []
        lengths = {len(suffix) for _, suffix, _ in members}
        for prefix, suffix, trigger in sorted(members, key=lambda member: (member[0], len(member[1]))):
            while enclosing and not prefix.startswith(enclosing[-1][0]):
                enclosing.pop()
            if not enclosing or enclosing[-1][0] != prefix:
                enclosing.append((prefix, {}, {}))
            tails = [suffix[len(suffix) - length :] for length in lengths if length <= len(suffix)]
            rivals = (rival for _, whole, ends in enclosing for rival in (ends.get(suffix), *map(whole.get, tails)))
            if (rival := next(filter(None, rivals), None)) and rival is not trigger and trigger not in reported:
                reported.add(trigger)
                name = next(name for name, _ in trigger.runs if name.lower() == pipeline)
                message = f"{rival.name!r} also starts {name!r} for some of these blobs; narrow a prefix or suffix"
                yield trigger, Problem(message, "blob")
            enclosing[-1][1].setdefault(suffix, trigger)
            enclosing[-1][2].update(dict.fromkeys(tails, trigger))
