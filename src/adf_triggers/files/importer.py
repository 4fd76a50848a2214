"""Turning triggers in the service's form into trigger files and the stack settings that go with them."""

import re
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import time
from pathlib import Path

from adf_triggers.files import imported
from adf_triggers.files.likely_secrets import looks_secret
from adf_triggers.files.resolver import resolve_loose
from adf_triggers.files.sources import Entry, Sources
from adf_triggers.files.yaml_writer import to_yaml
from adf_triggers.kinds.recurrence_form import MAX_INTERVAL, render_recurrence
from adf_triggers.model.declared import Project
from adf_triggers.model.definitions import Schedule
from adf_triggers.model.event_sources import SOURCE_KEYS
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import Finding, Location
from adf_triggers.model.names import same_name
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.model.settings import LEDGER_PREFIX, NAMESPACE, StackSettings
from adf_triggers.model.times import parse_moment
from adf_triggers.model.variables import Path as FieldPath
from adf_triggers.model.variables import is_key, keys_in, map_strings

FILE_NAME = "imported"
# Half of what Pulumi can pass to a program for all of a stack's settings.
_MOST_ADOPT_BYTES = 64 * 1024


@dataclass(frozen=True, slots=True)
class Variable:
    """A value that the user must give to the stack, as it is a secret or cannot be known offline."""

    name: str
    secret: bool
    trigger: str
    field: str
    location: Location | None


@dataclass(slots=True)
class Import:
    """The result for one factory. Nothing in it holds a secret."""

    known: StackSettings = field(default_factory=StackSettings, repr=False)
    """The stack's present settings, whose keys are used where they fit."""
    files: dict[Path, Json] = field(default_factory=dict)
    settings: Json = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    """Why some triggers were left out."""
    warnings: list[Finding] = field(default_factory=list)
    """What the rules would refuse in those that were written."""

    def add(self, sources: Sources, *, skip: Container[str] = ()) -> None:
        """Convert each trigger that can be converted whole. Adopting a part of one would change the live trigger."""
        errors = [finding for finding in resolve_loose(sources).findings if finding.severity == "error"]
        errors += [replace(one, severity="error") for one in sources.findings if one.severity == "warning"]
        self.findings += [error for error in errors if not _is_ledger(error.trigger or "")]
        failed = {error.trigger for error in errors if error.rule != "duplicate-name"}
        for name, entry in sources.entries.items():
            if entry.studio is not None and not (name in failed or name in skip or _is_ledger(name)):
                file = Path(f"{entry.folder or FILE_NAME}.yaml")
                self.files.setdefault(file, {})[name] = self._convert(entry, sources)
                self.settings.setdefault("adopt", []).append(name)

    def judge(self, sources: Sources, check: Callable[[Project], list[Finding]]) -> None:
        """Mark the triggers that have errors, so that they can be adopted as they are."""
        forms = {name: form for file in self.files.values() for name, form in file.items() if name in sources.entries}

        def findings() -> list[Finding]:
            entries = {name: replace(sources.entries[name], form=form, studio=None) for name, form in forms.items()}
            return check(resolve_loose(Sources(sources.root, entries=entries, pipelines=sources.pipelines)))

        if errors := {(each.trigger, each.rule) for each in findings() if each.severity == "error" and each.trigger}:
            for name in {name for name, _ in errors}:
                for marked in (name, *_upstreams(forms[name], forms)):
                    forms[marked][imported.KEY] = imported.mark_of(forms[marked])
            self.warnings += [each for each in findings() if (each.trigger, each.rule) in errors]

    def text(self, file: Path) -> str:
        return "\n".join(to_yaml({name: form}) for name, form in self.files[file].items())

    @property
    def config(self) -> Json:
        """What to add under `config:` in the stack's file."""
        keys = [key for key in ("storage", "topics", "adopt") if key in self.settings]
        config = {f"{NAMESPACE}:{key}": self.settings[key] for key in keys}
        if sum(len(name.encode(errors="replace")) + 5 for name in self.settings.get("adopt", ())) > _MOST_ADOPT_BYTES:
            config[f"{NAMESPACE}:adopt"] = ["*"]  # It takes only the triggers that the stack declares.
        return config

    def _convert(self, entry: Entry, sources: Sources) -> Json:
        def note(name: str, secret: bool, path: FieldPath) -> None:
            variable = Variable(name, secret, entry.name, ".".join(map(str, path)), entry.locate(*path))
            self.variables.setdefault(name, variable)

        def hide(text: str, path: FieldPath) -> str:
            label = next(key for key in reversed(keys_in(path)) if not key.startswith("$"))
            if not is_key(text, path) and looks_secret(label, text):
                name = _unused(re.sub(r"\W+", "_", f"{entry.name}_{label}"), {*self.variables, *self.known.vars})
                note(name, True, path)
                return f"${{{name}}}"
            for name in sources.unknowns.names_in(text):
                note(name, sources.unknowns.variables[name], path)
            return text

        form: Json = map_strings(entry.form, hide)
        if schedule := form.get("schedule"):
            _shorten_times(schedule, in_utc="timeZone" not in schedule)
            if _is_sure(schedule):
                del schedule["asWritten"]
        _shorten_times(form.get("tumbling", {}), in_utc=True)
        for kind, (key, setting) in SOURCE_KEYS.items():
            if "/" in (source := str(form.get(kind, {}).get(key))) and "${" not in source:
                form[kind][key] = self._key(setting, source)
        return form

    def _key(self, setting: str, resource_id: str) -> str:
        existing, added = getattr(self.known, setting), self.settings.get(setting, {})
        wanted = ResourceId(resource_id)
        for key, source in existing.items():
            if ResourceId(source.id or "") == wanted or same_name(source.name or "", wanted.name):
                return str(key)
        for key, source in added.items():
            if ResourceId(source["id"]) == wanted:
                return str(key)
        key = _unused(wanted.name, {*existing, *added})
        self.settings.setdefault(setting, {})[key] = {"id": resource_id}
        return key


def _upstreams(form: Json, names: Iterable[str]) -> list[str]:
    """The triggers that it depends on. An error in a dependency is let through only if they are marked too."""
    entries = form.get("tumbling", {}).get("dependsOn", ())
    wanted = {(entry if isinstance(entry, str) else entry["trigger"]).lower() for entry in entries}
    return [name for name in names if name.lower() in wanted] if wanted else []


def _is_ledger(name: str) -> bool:
    return name.lower().startswith(LEDGER_PREFIX)


def _unused(name: str, taken: Container[str]) -> str:
    number, candidate = 1, name
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def _shorten_times(fields: Json, *, in_utc: bool) -> None:
    for key in fields.keys() & {"start", "end"}:
        with suppress(ValueError):  # It holds a variable.
            moment = parse_moment(str(fields[key]))
            implied = moment.tzinfo is None or (in_utc and not moment.utcoffset())
            if implied and not re.search(r"\.\d*[1-9]", str(fields[key])):
                spelled = moment.replace(tzinfo=None).isoformat(" ", "seconds" if moment.second else "minutes")
                fields[key] = spelled[:10] if moment.time() == time() else spelled


def _is_sure(schedule: Json) -> bool:
    """Whether the schedule passes the rules and goes out the same without `asWritten`."""
    try:
        exact = Schedule.model_validate(schedule)
    except ValueError:  # It holds a variable.
        return False
    if exact.every and exact.every.count > MAX_INTERVAL:
        return False
    return render_recurrence(exact) == render_recurrence(exact.model_copy(update={"as_written": False}))
