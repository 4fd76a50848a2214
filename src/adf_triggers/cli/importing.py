"""`import`: existing triggers as trigger files, from Studio's files, ARM templates or the live factory."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from adf_triggers import system
from adf_triggers.cli.options import Json, Stack, open_project
from adf_triggers.cli.output import print_json, say, warn
from adf_triggers.files.importer import FILE_NAME, Import
from adf_triggers.files.loose import read_paths
from adf_triggers.files.reading import files_under, is_document
from adf_triggers.files.sources import Sources
from adf_triggers.files.yaml_writer import to_yaml
from adf_triggers.model.declared import Pipeline, Project
from adf_triggers.model.findings import FindingsError, UserError, fold
from adf_triggers.model.names import ByName, is_named
from adf_triggers.model.settings import LEDGER_PREFIX, NAMESPACE, StackSettings
from adf_triggers.rules.run import check_project

_REMARKS = {
    "warning": "These break a rule. They are marked `asImported`, so that they can be adopted as they are:",
    "error": "These were written, but a deploy will be refused until they are mended:",
}


def import_(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH]...", help="Studio's, ARM's or Fabric's files, or folders.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", file_okay=False, help="Where to write. With --live, default: the stack's triggers."
        ),
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Read the stack's factory, with its run states.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Overwrite files that exist.")] = False,
    stack: Stack = None,
    as_json: Json = False,
) -> None:
    """Write existing triggers as YAML, and print the stack settings that adopt them. Azure is not changed."""
    if live == bool(paths):
        raise typer.BadParameter("give either PATH or --live")
    project: Project | None
    owned: set[str] = set()
    if live:
        project = open_project(stack)
        out = out or Path(system.relative(project.root / project.settings.triggers))
        sources, owned = _read_live(project)
        _refuse_to_drop(owned, out / f"{FILE_NAME}.yaml", sources)
        jobs = [(out, sources)]
    elif out is None:
        raise typer.BadParameter("say where to write, with --out DIR")
    else:
        read = read_paths(paths or [])
        if notes := [note for sources in read for note in sources.notes]:
            warn("\n".join(map(str, fold(notes))))
        if not (found := [sources for sources in read if _holds_service_form(sources)]):
            raise UserError(f"No Studio trigger files or ARM templates with triggers are in {_listed(paths or [])}.")
        project = open_project(stack) if stack else None
        jobs = list(zip(_folders(out, found), found, strict=True))
    results = {folder: Import(project.settings if project else StackSettings()) for folder, _ in jobs}
    for folder, sources in jobs:
        results[folder].add(sources, skip=_declared_elsewhere(folder, sources))
        if not live and sources.pipelines is None:
            sources.find_pipelines()
        if project and project.pipelines:  # `check` will go by the stack's own files.
            sources.pipelines = (sources.pipelines or {}) | project.pipelines
        results[folder].judge(sources, check_project)
    _write({folder / file: result.text(file) for folder, result in results.items() for file in result.files}, force)
    (_print_json if as_json else _print_text)(results)
    if any(result.findings for result in results.values()):
        raise typer.Exit(1)


def _listed(paths: list[Path]) -> str:
    return ", ".join(map(str, paths))


def _holds_service_form(sources: Sources) -> bool:
    return bool(sources.findings) or any(entry.studio is not None for entry in sources.entries.values())


def _owners(triggers: list[dict[str, Any]]) -> ByName[str]:
    """Which stack's ledger owns each trigger, by its names in Azure and in the files, in lower case."""
    from adf_triggers.ledger.format import owner, unpack
    from adf_triggers.model.times import EPOCH

    return ByName(
        (name, str(stack))
        for trigger in triggers
        if (stack := owner(trigger)) and (ledger := unpack(trigger, EPOCH))
        for key, record in ledger.owners().items()
        for name in (key, record.title)
    )


def _read_live(project: Project) -> tuple[Sources, set[str]]:
    """The triggers that no stack owns, and the names of the others in lower case. Those may hold a stack's secrets."""
    import asyncio

    from adf_triggers.kinds.body import bindings
    from adf_triggers.operations.connect import open_service
    from adf_triggers.runtimes.wrapper.binding import is_wrapper

    if not project.settings.host:
        raise FindingsError(project.findings)

    async def read() -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        async with open_service(project) as service:
            if await service.describe() is None:
                raise UserError(f"There is no {service.noun} {service.id}. Check {NAMESPACE}:{service.setting}.")
            listed, pipelines = await asyncio.gather(service.all("triggers"), service.all("pipelines"))
            others, remarks = await service.unlisted()
            for remark in remarks:
                warn(remark)
            return [*others, *listed], pipelines

    listed = asyncio.run(read())
    triggers, pipelines = ({each["name"]: each["properties"] for each in entities} for entities in listed)
    owners = _owners(listed[0])
    sources = Sources(project.root)
    if not any(each.get("isUnread") for each in listed[1]):
        sources.pipelines = {name: Pipeline(name, each) for name, each in pipelines.items()}
    for name, properties in sorted(triggers.items()):
        if stack := owners.get(name):
            warn(f"{name}: left out, as the stack {stack} already owns it.")
        elif isinstance(properties, dict) and any(is_wrapper(pipeline) for pipeline, _ in bindings(properties)):
            warn(f"{name}: left out, as it runs a generated pipeline and so already belongs to a stack.")
        else:
            sources.add_arm(name, properties)
    return sources, set(owners)


def _refuse_to_drop(owned: set[str], path: Path, importing: Sources) -> None:
    """Even with --force, since the next deploy would delete what the file no longer declares."""
    there = Sources(path.parent)
    if path.is_file() and (document := there.read(path)):
        there.add_file(path, document, path.parent, expected=True)
    lost = sorted(name for name in there.entries if name.lower() in owned)
    if lost and not all(name.startswith(LEDGER_PREFIX) for name in importing.entries):
        raise UserError(f"Nothing was written, as {path} declares {lost[0]}, which is deployed. Rename that file.")


def _folders(out: Path, found: list[Sources]) -> list[Path]:
    """Each factory gets a folder of its own, if there are several, since their names may clash."""
    if sum(bool(sources.entries) for sources in found) <= 1:
        return [out] * len(found)
    places = [sources.root.resolve() for sources in found]
    common = os.path.commonpath([place if place.is_dir() else place.parent for place in places])
    return [out / (place if place.is_dir() else place.with_suffix("")).relative_to(common) for place in places]


def _declared_elsewhere(folder: Path, sources: Sources) -> set[str]:
    """Writing a trigger that another file in the folder declares would make a duplicate."""
    targets = {folder / f"{entry.folder or FILE_NAME}.yaml" for entry in sources.entries.values()}
    others = Sources(folder)
    for path in files_under(folder) if folder.is_dir() else []:
        is_yaml = is_document(path) and path.suffix.lower() != ".json"
        if is_yaml and path not in targets and (document := others.read(path)):
            others.add_file(path, document, folder, expected=True)
    declared = others.entries.keys() & sources.entries.keys()
    for name in sorted(declared):
        warn(f"{name}: left out, as {others.entries[name].folder} in {folder} already declares it.")
    return declared


def _write(files: dict[Path, str], force: bool) -> None:
    contents = {path: text.encode() for path, text in files.items()}
    if not force and (taken := [path for path in files if path.exists() and path.read_bytes() != contents[path]]):
        raise UserError(f"Nothing was written, as it would overwrite {_listed(taken)}. Use another --out, or --force.")
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _print_text(results: dict[Path, Import]) -> None:
    """Standard output is YAML, so that it can be pasted whole."""
    for folder, result in results.items():
        for file, triggers in result.files.items():
            say(f"# Wrote {len(triggers)} trigger{'' if len(triggers) == 1 else 's'} to {folder / file}.")
        if lacking := _lacking(result):
            say("# Add these settings to the stack's file:")
            say(to_yaml({"config": lacking}))
        elif not (result.files or result.findings):
            say("# There is nothing to import.")
        for variable in result.variables.values():
            place = f" ({variable.location.file}:{variable.location.line})" if variable.location else ""
            cause = "is likely a secret, and was not written" if variable.secret else "cannot be known offline"
            key = system.quoted(f"{NAMESPACE}:vars.{variable.name}")
            say(" ".join(f"# {variable.trigger}: {variable.field}{place} {cause}. Give it with:".splitlines()))
            say(f"#   pulumi config set {'--secret ' if variable.secret else ''}--path {key}")
    remarks = [finding for result in results.values() for finding in result.warnings]
    for severity, heading in _REMARKS.items():
        if lines := [str(finding) for finding in fold(remarks) if finding.severity == severity]:
            warn("\n".join([heading, *lines]))
    if findings := [finding for result in results.values() for finding in result.findings]:
        warn("\n".join(["These could not be carried over:", *map(str, findings)]))


def _lacking(result: Import) -> dict[str, Any]:
    """Pasting an `adopt` beside one that covers the triggers would give the key twice."""
    is_covered = all(is_named(name, result.known.adopt) for triggers in result.files.values() for name in triggers)
    return {key: value for key, value in result.config.items() if not (is_covered and key == f"{NAMESPACE}:adopt")}


def _print_json(results: dict[Path, Import]) -> None:
    print_json(
        [
            {
                "files": {str(folder / file): list(triggers) for file, triggers in result.files.items()},
                "config": result.config,
                "variables": [asdict(variable) for variable in result.variables.values()],
                "findings": [asdict(finding) for finding in result.findings],
                "warnings": [asdict(finding) for finding in result.warnings],
            }
            for folder, result in results.items()
        ]
    )
