"""Where Pulumi's state and the settings part ways: what has left the settings, what would move, and what is gone."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from adf_triggers.azure import resources
from adf_triggers.azure.client import Client
from adf_triggers.azure.together import each
from adf_triggers.deploy.surroundings import Surroundings
from adf_triggers.model.declared import Project
from adf_triggers.model.names import ByName, same_name
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.model.settings import Identity, Resource, Storage, Topic
from adf_triggers.runtimes.stack import Stack, container_id

from .state import ACCOUNT, CONTAINER, GROUP, IDENTITY, QUEUE, TOPIC, Recorded, State

_KINDS: dict[str, tuple[str, type[Resource]]] = {
    ACCOUNT: ("storage", Storage),
    TOPIC: ("topics", Topic),
    IDENTITY: ("identity", Identity),
}


@dataclass
class Inventory:
    left: list[Recorded] = field(default_factory=list)
    """Groups and accounts that the settings no longer name. They hold people's data, so they stay."""
    newly_left: list[Recorded] = field(default_factory=list)
    dropped_topics: list[str] = field(default_factory=list)
    """The ids of the topics that this deploy would delete."""
    moved: list[tuple[str, str]] = field(default_factory=list)
    """The setting and the present id of each thing that the settings now put in another group."""
    absent: list[str] = field(default_factory=list)
    """The ids of containers and queues that are gone. The provider's refresh cannot tell that."""


async def take_inventory(
    project: Project, stack: Stack, state: State, surroundings: Surroundings, subscription: str
) -> Inventory:
    client, settings, found = stack.client, project.settings, Inventory()
    named = [settings.identity, *settings.storage.values(), *settings.topics.values()]
    wanted = {(one.arm_type, one.name): project.resource_id(one, subscription) for one in named if one and one.name}
    present = {key for key, body in surroundings.sources.items() if body}
    present |= {surroundings.identity["id"].lower()} if surroundings.identity else set()
    known_left = state.left

    def leave(recorded: Recorded, *, exists: bool) -> None:
        # Until the state says that it is retained, a listing that lags or hides it must not decide.
        if exists or recorded.urn not in known_left:
            found.left.append(recorded)
            found.newly_left += [recorded] if recorded.urn not in known_left else []

    for token, (key, kind) in _KINDS.items():
        made = [one for one in state.all(token) if one.name != ResourceId(stack.own_account_id).name]
        astray = [one for one in made if wanted.get((kind.arm_type, one.name), "").lower() not in present]
        places = await _places(client, subscription, kind, str(state.stack)) if astray else {}
        for recorded in astray:
            place, meant = places.get(recorded.name.lower()), wanted.get((kind.arm_type, recorded.name))
            if meant and place and not same_name(place, meant):
                found.moved.append((key, place))
            elif not meant and token == ACCOUNT:
                leave(recorded, exists=place is not None)
            elif not meant and place and token == TOPIC:
                found.dropped_topics.append(place)

    own_group = (settings.resource_group and settings.resource_group.name) or ""
    for recorded in state.all(GROUP):
        if not same_name(recorded.azure_name, own_group):
            group = f"/subscriptions/{subscription}/resourceGroups/{recorded.azure_name}"
            leave(recorded, exists=await resources.exists(client, group, resources.GROUP_VERSION))

    accounts = {name: place for (kind, name), place in wanted.items() if kind == Storage.arm_type}
    children = _children(state, accounts, stack.account_id)
    exists = await each(children, lambda child: resources.exists(client, child, resources.STORAGE_VERSION))
    found.absent = [child for child, there in exists.items() if not there]
    return found


async def _places(client: Client, subscription: str, kind: type[Resource], stack: str) -> ByName[str]:
    """The ids of the stack's things of a kind, by name. An account's name is its own in all of Azure."""
    listed = await resources.listed(client, f"/subscriptions/{subscription}", kind.arm_type)
    ours = (one for one in listed if kind is Storage or resources.owner_of(one) == stack)
    return ByName((one["name"], one["id"]) for one in ours)


def _children(state: State, accounts: dict[str, str], own_account: str) -> Iterator[str]:
    accounts = accounts | {ResourceId(own_account).name: own_account}
    for recorded in state.all(CONTAINER):
        account, _, container = recorded.name.partition("/")
        if account in accounts:
            yield container_id(accounts[account], container)
    for recorded in state.all(QUEUE):
        yield f"{own_account}/queueServices/default/queues/{recorded.name}"
