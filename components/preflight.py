"""The checks that need Pulumi's state: changes of the settings that would make the engine delete what is in use."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from adf_triggers.azure.resources import owner_of
from adf_triggers.azure.service import Service
from adf_triggers.deploy.surroundings import Surroundings, sources_in_use
from adf_triggers.model.declared import Project
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import Finding, UserError
from adf_triggers.model.names import is_among, same_name
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.model.settings import Factory, Identity, Resource, Storage, Topic
from adf_triggers.planning.wanted import target

from .inventory import Inventory
from .state import ACCOUNT, FACTORY, GROUP, IDENTITY, TOPIC, State, stack_name

if TYPE_CHECKING:
    from .survey import Site

_NAMED: dict[str, tuple[str, type[Resource]]] = {
    FACTORY: ("factory", Factory),
    GROUP: ("resourceGroup", Resource),
    IDENTITY: ("identity", Identity),
    ACCOUNT: ("storage", Storage),
    TOPIC: ("topics", Topic),
}


def check(
    project: Project, site: "Site", state: State, surroundings: Surroundings, inventory: Inventory
) -> list[Finding]:
    if (found := moved(project, site.service, state, surroundings)) or site.destroying:
        return found
    return _findings(project, [*_disowned(project, site, state, inventory), *_regrouped(inventory)])


def moved(project: Project, service: Service, state: State, surroundings: Surroundings) -> list[Finding]:
    return _findings(project, _moved(project, service, state, surroundings))


def refuse_taken_names(project: Project, site: "Site", state: State, surroundings: Surroundings) -> None:
    """The provider will not create what exists, and finds that out only in the update."""
    settings, at = project.settings, partial(project.resource_id, subscription=site.subscription)
    named: list[tuple[str, Resource | None, Json | None]] = [(FACTORY, settings.factory, surroundings.service)]
    named += [(IDENTITY, settings.identity, surroundings.identity)]
    for token, sources in ((ACCOUNT, settings.storage.values()), (TOPIC, settings.topics.values())):
        named += [(token, one, surroundings.sources.get(at(one).lower())) for one in sources]
    for token, given, live in named:
        is_new = given and given.name and not is_among(given.name, (one.azure_name for one in state.all(token)))
        if is_new and live and owner_of(live) != str(state.stack) and not site.destroying:
            raise UserError(f"{live['id']} exists, and is not the stack's own. To use it, give that as its `id`.")


def _findings(project: Project, changes: Iterable[tuple[str, str]]) -> list[Finding]:
    return [Finding("factory-changed", "error", message, None, project.locate_setting(key)) for key, message in changes]


def _moved(project: Project, service: Service, state: State, surroundings: Surroundings) -> Iterator[tuple[str, str]]:
    """The setting and the message for each change that would make the engine delete what is in use."""
    location = project.provider.get("location")
    present = surroundings.service["location"] if surroundings.service and target(project.settings).name else None
    way_out = (
        "That would delete every trigger with its history. Put the setting back. To move, deploy a new stack to the "
        "new place with `enabled: false`, pause this one, start the new one, then destroy this one."
    )
    if not same_name(before := state.deployed_as.get("service", service.id), service.id):
        yield service.noun, f"The stack is deployed to {before}, but now names {service.id}. {way_out}"
    elif present and location and not same_name(present.replace(" ", ""), location.replace(" ", "")):
        yield "factory", f"The factory is in {present}, not in {location}. {way_out}"
    if state.stack[1:] != stack_name()[1:]:
        advice = "Rename it back. To move its triggers to another stack, `release` them here and `adopt` them there."
        yield "", f"This stack was deployed as {state.stack}, and its records and held events go by that name. {advice}"


def _regrouped(inventory: Inventory) -> Iterator[tuple[str, str]]:
    for key, place in inventory.moved:
        name, group = ResourceId(place).name, ResourceId(place).group.name
        advice = f"Put `resourceGroup` back to {group}, or first move it in Azure."
        yield key, f"The stack made {name} in {group}, and making it in another group would delete it. {advice}"


def _disowned(project: Project, site: "Site", state: State, inventory: Inventory) -> Iterator[tuple[str, str]]:
    """A thing that the stack made, and that is now given by its id, would leave the program and so be deleted."""
    settings = project.settings
    things = [settings.resource_group, settings.factory, settings.identity]
    things += [*settings.storage.values(), *settings.topics.values()]
    kept = {(thing.arm_type, thing.name.lower()) for thing in things if thing and thing.name}
    used = [*(thing.id for thing in things if thing and thing.id), *sources_in_use(project, site.subscription)]
    used = [resource_id.lower() for resource_id in (*used, ResourceId(site.service.id).group.text)]
    for token, (key, kind) in _NAMED.items():
        for made in state.all(token):
            if made in inventory.left and made not in inventory.newly_left:
                continue
            name = made.azure_name.lower()
            ending = f"/{kind.arm_type.lower() or 'resourcegroups'}/{name}"
            if (kind.arm_type, name) not in kept and any(resource_id.endswith(ending) for resource_id in used):
                advice = f"Give its `name` again, or first run `pulumi state delete --target-dependents '{made.urn}'`."
                yield key, f"The stack made {name} and still uses it, but would no longer own it. {advice}"
