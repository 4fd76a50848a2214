"""Checking and declaring triggers with no Azure to plan against: under mocks, and before a factory's place is known."""

from collections.abc import Collection
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

import pulumi

from adf_triggers.files.factories import for_rules
from adf_triggers.model.declared import UNKNOWN_SUBSCRIPTION, Project
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import raise_errors
from adf_triggers.model.names import ByName
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.model.settings import Factory, Identity, Resource, Storage, Topic, Workspace
from adf_triggers.model.variables import leaves
from adf_triggers.planning.wanted import target, wanted
from adf_triggers.rules.run import check_project

from . import compat, outputs
from .config import HOSTS
from .given import Given, Member
from .native import Native
from .state import FACTORY, TRIGGER, State
from .triggers import Triggers, inputs_of, type_of

if TYPE_CHECKING:
    from .deployment import Deployment

PLACING = (*HOSTS, "resourceGroup", "location")
INSPECTED: "ContextVar[list[Deployment] | None]" = ContextVar("inspected", default=None)
"""Set while a command runs the program. It gathers the deployments, and judges their triggers itself."""
SOURCES = (("blob", "storage"), ("event", "topic"))
_GROUP = f"/subscriptions/{UNKNOWN_SUBSCRIPTION}/resourceGroups/unknown"
_KINDS: dict[str | int, type[Resource]] = {
    "resourceGroup": Resource,
    "factory": Factory,
    "workspace": Workspace,
    "identity": Identity,
    "storage": Storage,
    "topic": Topic,
    "topics": Topic,
    "journal": Storage,
}


def _some_id(kind: type[Resource]) -> str:
    return f"{_GROUP}/providers/{kind.arm_type}/unknown" if kind.arm_type else _GROUP


def filled(given: Given) -> Given:
    """With an id of the right form for each that is unknown. Mocks give ids of any form."""
    value = deepcopy(given.value)
    # One output may give a whole `blob` or `event`.
    whole = [path for path, _ in leaves(value) if path in SOURCES and path[:1] in given.outputs]
    for path in (path for path in (*given.outputs, *whole) if len(path) > 1 and None not in path):
        holder = value
        for key in path[:-1]:
            holder = holder[key]
        is_source = len(path) == 2 and path[0] in ("blob", "event")
        kind = _KINDS.get(path[-1] if is_source else path[0] if path[-1] == "id" else "")
        if kind and not kind.is_id(str(holder[path[-1]])):
            holder[path[-1]] = _some_id(kind)
        elif path in given.unknown:
            holder[path[-1]] = "unknown"
    return replace(given, value=value)


def with_stand_ins(members: list[Member] | None) -> list[Member] | None:
    if members is None or not compat.is_mocked():
        return members
    return [replace(one, given=filled(one.given)) for one in members]


def checked(project: Project) -> Project:
    raise_errors(check_project(for_rules(project)))
    return project


def place(
    root: pulumi.Resource, project: Project, state: State, inputs: Json, after: Collection[pulumi.Resource]
) -> Json:
    """Declare a factory that is new, and give the outputs of a `Factory`."""
    if INSPECTED.get() and any(one.severity == "error" for one in project.findings):
        return {}  # The command reports them, with their lines.
    raise_errors(project.findings)
    host, settings = target(project.settings), project.settings
    given = next((inputs[key] for key in HOSTS if isinstance(inputs.get(key), dict)), host.model_dump())
    group = inputs.get("resourceGroup") or (settings.resource_group and settings.resource_group.model_dump()) or {}

    def part(resource_id: pulumi.Input[str], index: int) -> pulumi.Output[str]:
        """A mock's id may have any form, and then stands for each of its parts."""
        return pulumi.Output.from_input(resource_id).apply(lambda text: (str(text).split("/")[index:] or [text])[0])

    if not host.name:
        return {"id": given["id"], "name": part(given["id"], 8), "resourceGroupName": part(given["id"], 4)}
    found = {"name": given["name"], "resourceGroupName": group.get("name") or part(group["id"], 4)}
    if not state.all(FACTORY):
        body = {"resourceGroupName": found["resourceGroupName"], "factoryName": found["name"], "tags": settings.tags}
        body |= {"identity": {"type": "SystemAssigned"}, "location": inputs.get("location")}
        made = Native(FACTORY, "factory", body, pulumi.ResourceOptions(parent=root, depends_on=list(after)))
        found |= {"id": made.id, "principalId": made.principal()}
    return found


def triggers(
    root: pulumi.Resource, label: str, project: Project, members: list[Member], state: State, placed: Json
) -> Json:
    """Declare those that are new, as the provider's resources, and give the stack's outputs."""
    parents, ids = Triggers(root, label, members), {}
    known = {one.key: one for one in wanted(project, UNKNOWN_SUBSCRIPTION, datetime.now(UTC))}
    given = ByName((one.name, one) for one in members)
    for key in sorted(
        {*known, *(key for key in project.deferred & given.keys() if given[key].is_in_stack)} - state.triggers.keys()
    ):
        one, member = known.get(key), given.get(key)
        if one and project.settings.in_logic_app(one.trigger):
            continue
        name = one.title if one else given[key].name
        kind = one.spec.body["type"] if one else type_of(given[key])
        opts = parents.options(name, kind, [])
        properties = inputs_of(one, one.spec.body, opts) if one else {"type": kind} if compat.is_mocked() else None
        if (
            properties
            and member
            and member.form.keys() & {"blob", "event"}
            and ResourceId(str(properties.get("scope"))).group == ResourceId(_GROUP)
        ):
            properties["scope"] = next(leaf for path, leaf in leaves(member.fields) if path in SOURCES)
        where = {"resourceGroupName": placed["resourceGroupName"], "factoryName": placed["name"], "triggerName": name}
        if kind:
            inputs = where | {"properties": properties or compat.unknown()}
            ids[key] = partial(getattr, Native(TRIGGER, parents.resource_name(name), inputs, opts), "id")
    parents.finish()
    return {"ids": ids, "triggers": outputs.triggers(project)} | ({"factoryId": placed["id"]} if "id" in placed else {})
