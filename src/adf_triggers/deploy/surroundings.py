"""The factory and the things around it, as ARM has them before a deploy."""

import asyncio
from dataclasses import dataclass

from adf_triggers.azure import resources
from adf_triggers.azure.errors import or_else
from adf_triggers.azure.locks import Lock, locks_at
from adf_triggers.azure.resources import IDENTITY_VERSION
from adf_triggers.azure.service import Service
from adf_triggers.azure.snapshot import Snapshot
from adf_triggers.azure.together import each
from adf_triggers.model.declared import Project
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName
from adf_triggers.model.resource_id import ResourceId


@dataclass(frozen=True)
class Surroundings:
    """Ids are in lower case."""

    service: Json | None
    identity: Json | None
    sources: dict[str, Json | None]
    """The accounts and topics that we may read. None for one that is not there."""
    forbidden: set[str]
    """Sources on which the deployer may not subscribe."""
    unregistered: list[tuple[str, str]]
    locks: dict[str, list[Lock]]
    """Those that cover the factory, and each source in use."""
    snapshot: Snapshot
    """For the rest of the survey."""


def sources_in_use(project: Project, subscription: str) -> ByName[str]:
    scopes = (project.scope(declared.trigger, subscription) for declared in project.triggers.values())
    return ByName((found, found) for found in scopes if found)


async def read_surroundings(project: Project, service: Service, subscription: str) -> Surroundings:
    client, snapshot, settings = service.client, Snapshot(service.client), project.settings
    in_use = sources_in_use(project, subscription)
    named = [*settings.storage.values(), *settings.topics.values()]
    ids = ByName((found, found) for found in (project.resource_id(one, subscription) for one in named)) | in_use

    async def read(key: str) -> Json | str | None:
        # Subscribing takes no right to read the source itself.
        return await or_else(resources.source(snapshot, ids[key]), {403: "hidden"})

    async def may_subscribe(key: str) -> bool:
        action = resources.SUBSCRIBE_ACTION
        return await resources.nearest(in_use[key], lambda at: resources.may(snapshot, at, action)) is not False

    async def is_registered(where: tuple[str, str]) -> bool:
        return await or_else(resources.is_registered(client, *where), {403: True})

    async def identity() -> Json | None:
        if not settings.identity:
            return None
        return await client.find(client.url(project.resource_id(settings.identity, subscription), IDENTITY_VERSION))

    subscriptions = {ResourceId(key).subscription.text for key in in_use}
    subscriptions |= {f"/subscriptions/{subscription}"} if any(found.name for found in named) else set()
    providers = [(where, namespace) for where in sorted(subscriptions) for namespace in service.event_providers]
    described, found_identity, seen, allowed, registered, locks = await asyncio.gather(
        service.describe(),
        identity(),
        each(ids, read),
        each(in_use, may_subscribe),
        each(providers, is_registered),
        each(
            [service.id.lower(), *in_use], lambda where: locks_at(client, where if where in in_use else service.scope)
        ),
    )
    sources = {key: found for key, found in seen.items() if not isinstance(found, str)}
    forbidden = {key for key, may in allowed.items() if not may}
    unregistered = [key for key, yes in registered.items() if not yes]
    return Surroundings(described, found_identity, sources, forbidden, unregistered, locks, snapshot)
