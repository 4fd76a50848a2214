"""What a program gives in code, with its outputs resolved."""

import inspect
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID

import pulumi
from pydantic_core import to_jsonable_python

from adf_triggers.model.fields import Json, Model, as_list
from adf_triggers.model.findings import Finding, FindingsError, Location
from adf_triggers.model.names import ByName
from adf_triggers.model.variables import Path as Keys
from adf_triggers.model.variables import escape, leaves

from . import compat
from .state import DEPLOYMENT, PIPELINE

_KNOWN_PACKAGES = ("azure-native:", "adf-triggers:", "pulumi:")
_OUTPUT_AS_TEXT = "Calling __str__ on an Output"


@dataclass
class Given:
    value: Any = None
    """Plain data, with None for each output that is unknown."""
    secrets: list[Any] = field(default_factory=list)
    """Only the outputs that are secret. Pulumi would take all their neighbours for secrets too."""
    resources: set[pulumi.Resource] = field(default_factory=set)
    outputs: list[Keys] = field(default_factory=list)
    unknown: list[Keys] = field(default_factory=list)
    mistakes: list[tuple[Keys, str]] = field(default_factory=list)
    """What only code can give, and no file could hold."""

    def refuse_mistakes(self, name: str | None, location: Location | None) -> None:
        # A path may hold a secret key.
        lines = (f"{'.'.join(map(str, path[: 1 if self.secrets else None]))}: {text}" for path, text in self.mistakes)
        if found := [Finding("invalid-value", "error", line, name, location) for line in lines]:
            raise FindingsError(found)


def plain(value: Any) -> Any:
    """In the form of a file, and outputs as they are."""
    if isinstance(value, Model):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, PurePath):
        return value.as_posix()
    return to_jsonable_python(value) if isinstance(value, date | time | timedelta | Decimal | UUID) else value


def _mistake_in(value: object) -> str | None:
    if isinstance(value, pulumi.Resource):
        return "this is a resource; give one of its outputs, such as `.name` or `.id`"
    if isinstance(value, str) and _OUTPUT_AS_TEXT in value:
        return "an output was put into a string before it had a value; use `Output.format` or `Output.concat`"
    if isinstance(value, float) and not math.isfinite(value):
        return f"{value} is not a number that JSON has"
    if not isinstance(value, str | int | float | None):
        return f"a {type(value).__name__} cannot be sent; give text, a number, a list or a dictionary"
    return None


def _is_later(value: object) -> bool:
    return isinstance(value, pulumi.Output) or inspect.isawaitable(value)


def has_outputs(value: Any) -> bool:
    if isinstance(value, dict):
        return any(has_outputs(key) or has_outputs(item) for key, item in value.items())
    return any(map(has_outputs, value)) if isinstance(value, list) else _is_later(value)


async def resolve(form: Any, *, has_variables: bool = False) -> Given:
    """A key may be an output too, as a pipeline's name is. Where `${…}` names a variable, an output's stays text."""
    found = Given()

    async def walk(value: Any, path: Keys) -> Any:
        if isinstance(value, dict):
            secrets = len(found.secrets)
            keys = [await walk(key, path) for key in value]
            if found.secrets[secrets:]:
                found.mistakes.append((path, "a key cannot be kept secret; if it is no secret, use `Output.unsecret`"))
            elif twice := next((key for key, count in Counter(keys).items() if key and count > 1), None):
                found.mistakes.append((path, f"two keys turn out to be {twice!r}"))
            return {key: await walk(item, (*path, key)) for key, item in zip(keys, value.values(), strict=True)}
        if isinstance(value, list):
            return [await walk(item, (*path, index)) for index, item in enumerate(value)]
        if not _is_later(value):
            found.mistakes += [(path, mistake)] if (mistake := _mistake_in(value)) else []
            return value
        output = await compat.settle(pulumi.Output.from_input(value))
        found.resources |= output.resources
        found.outputs.append(path)
        # Mocks give None for each output that a test has not thought of.
        if not output.is_known or (output.value is None and compat.is_mocked()):
            found.unknown.append(path)
            return None
        inner = await walk(plain(output.value), path)
        found.secrets += [inner] * output.is_secret
        return escape(inner) if has_variables and not output.is_secret else inner

    found.value = await walk(form, ())
    return found


@dataclass
class Member:
    """A trigger that is given in code."""

    name: str
    form: Any
    location: Location | None
    parent: pulumi.Resource | None = None
    """Its own component, if it has one."""
    depends_on: Any = None
    """As in its options. It is not empty if they name a parent."""
    transforms: list[pulumi.ResourceTransform] | None = None
    given: Given = field(default_factory=Given)

    def options_under(self, root: pulumi.Resource) -> pulumi.ResourceOptions:
        """Its component's, for a Logic App. That lies under the root, since only its URN tells whose it is."""
        protect, transformations = compat.inherited(self.parent or root)
        own = [one for one in transformations if one not in compat.inherited(root)[1]]
        return pulumi.ResourceOptions(parent=root, protect=protect, transformations=own, transforms=self.transforms)

    @property
    def waits(self) -> bool:
        return has_outputs(self.form) or bool(self.depends_on)

    async def resolve(self, *, is_new: bool) -> None:
        self.given = await resolve(self.form, has_variables=True)
        self.given.refuse_mistakes(self.name, self.location)
        self.given.resources |= await resources_in(self.depends_on)
        made = await resolve([one.id for one in self.given.resources if isinstance(one, pulumi.CustomResource)])
        if is_new and not pulumi.runtime.is_dry_run():  # `--target` may have left out a resource that it depends on.
            self.given.unknown += [()] * bool(made.unknown)

    @property
    def fields(self) -> Json:
        return self.given.value if isinstance(self.given.value, dict) else {}

    @property
    def is_in_stack(self) -> bool:
        return self.fields.get("stacks") is None or pulumi.get_stack() in as_list(self.fields["stacks"])

    @property
    def names(self) -> set[str]:
        """In lower case: its own, and that of the trigger which it continues."""
        return {str(name).lower() for name in (self.name, self.fields.get("renamedFrom")) if name}

    @property
    def mentions(self) -> set[str]:
        """The names of the triggers that it depends on, runs after or stops are among these."""
        links = (leaf for path, leaf in leaves(self.fields) if {"dependsOn", "stopOnFailure", "after"} & {*path[:2]})
        return {str(leaf).lower() for leaf in links}


async def resources_in(depends_on: Any) -> set[pulumi.Resource]:
    found = (await resolve(plain(depends_on))).value
    return {leaf for _, leaf in leaves(found) if isinstance(leaf, pulumi.Resource)}


def may_write_pipelines(resources: Iterable[pulumi.Resource]) -> bool:
    """Of another package's resource, such as a script, that cannot be told."""
    types = {one.pulumi_resource_type for one in resources}
    return bool(types & {PIPELINE, DEPLOYMENT}) or any(not one.startswith(_KNOWN_PACKAGES) for one in types)


def deferred_among(members: list[Member]) -> list[Member]:
    """Those with an unknown input, and those that can be planned only together with one of them."""
    found = [one for one in members if one.given.unknown]
    rest = ByName((one.name, (one, one.mentions)) for one in members if found and not one.given.unknown)
    for one in found:  # It grows as it is read.
        name, named = one.name.lower(), one.mentions
        found += [rest.pop(key)[0] for key, (_, mentions) in list(rest.items()) if key in named or name in mentions]
    return found


def as_settings(name: str, settings: Mapping[str, Any] | None) -> Json:
    if not isinstance(settings, Mapping | None):
        raise pulumi.RunError(f"{name}: `settings` is a dictionary. Its values may be outputs.")
    return {**(settings or {})}


def caller() -> Location | None:
    """The line of the user's program that is declaring a component."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    if not frame:
        return None
    file, here = Path(frame.f_code.co_filename), Path.cwd()
    return Location((file.relative_to(here) if file.is_relative_to(here) else file).as_posix(), frame.f_lineno)
