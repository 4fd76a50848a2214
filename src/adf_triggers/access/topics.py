"""The topics behind the sources whose events are kept, and which of them can deliver as themselves."""

from contextlib import suppress
from dataclasses import dataclass

from adf_triggers.azure import resources
from adf_triggers.azure.errors import AzureError, or_else
from adf_triggers.azure.snapshot import Reader
from adf_triggers.azure.together import each
from adf_triggers.model.declared import Project
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName, same_name
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.model.settings import Storage


@dataclass(frozen=True)
class Topic:
    live: Json | None
    """None where it is not there, or we may not read it."""
    is_ours: bool

    @property
    def principal(self) -> str | None:
        return resources.principal_of(self.live)


def kept_sources(project: Project, subscription: str) -> ByName[str]:
    triggers = (one.trigger for one in project.triggers.values() if one.trigger.catch_up != "none")
    native = (one for one in triggers if not project.settings.in_logic_app(one))
    return ByName((found, found) for one in native if (found := project.scope(one, subscription)))


async def topics_of(project: Project, client: Reader, subscription: str) -> dict[str, Topic]:
    """By the id of their source, in lower case."""
    sources, settings = kept_sources(project, subscription), project.settings
    named = (one for one in (*settings.storage.values(), *settings.topics.values()) if one.name)
    made = {project.resource_id(one, subscription).lower() for one in named}
    if not settings.journal.id:  # The account on which `after` listens.
        made.add(project.markers_id.partition("/blobServices/")[0].lower())

    async def look(key: str) -> Topic:
        source = sources[key]
        if not Storage.is_id(source):
            return Topic(await or_else(resources.source(client, source), {403: None}), key in made)
        if live := await or_else(resources.system_topic(client, source), {403: None, 404: None, 409: None}):
            return Topic(live, bool(resources.owner_of(live)))
        is_known = key in made or bool(await or_else(resources.source(client, source), {403: None}))
        return Topic(None, is_known and await may_add_topic(client, subscription, source))

    return await each(sources, look)


async def may_add_topic(client: Reader, subscription: str, account_id: str) -> bool:
    """Where we cannot, the service makes its own."""
    if not same_name(ResourceId(account_id).subscription.name, subscription):
        return False
    with suppress(AzureError):
        if found := await resources.system_topic(client, account_id):
            return bool(resources.owner_of(found))  # Stacks share one, and the last to leave deletes it.
        action = "Microsoft.EventGrid/systemTopics/write"
        return await resources.may(client, ResourceId(account_id).group.text, action) is not False
    return False


def with_identity(project: Project, topics: dict[str, Topic]) -> dict[str, Topic]:
    """Those that are to deliver as themselves. Someone else's topic is given an identity only when that is asked."""
    asked = project.settings.journal.delivery
    return {
        key: topic
        for key, topic in topics.items()
        if asked != "key" and (topic.principal or topic.is_ours or (asked and topic.live))
    }
