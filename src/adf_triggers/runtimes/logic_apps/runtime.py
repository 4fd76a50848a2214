"""The stack's Logic Apps. They lie beside the factory, and are edited while they run."""

import re
from collections.abc import Collection

from adf_triggers.azure import logic, resources
from adf_triggers.azure.service import Service
from adf_triggers.azure.subscriptions import delete_subscription, put_subscription, subscription_url
from adf_triggers.kinds.specs import HttpSpec
from adf_triggers.ledger.format import StackName, digest
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.runtimes.interface import Live

TITLE_TAG = "adf-triggers-name"


def workflow_name(stack: StackName, service_id: str, title: str, taken: Collection[str] = ()) -> str:
    """The name in Azure for a new trigger. Its own may be `taken`, by one that has been renamed since."""
    readable, name = re.sub(r"[^a-z0-9]+", "-", title.lower())[:24].strip("-"), ""
    while not name or name in taken:
        name = "-".join(
            filter(None, ["adft", readable, digest(str(stack), service_id.lower(), title.lower(), name)[:12]])
        )
    return name


def tags_of(live: Live | None) -> Json:
    return (live.resource.get("tags") if live else None) or {}


def title_of(live: Live) -> str | None:
    return tags_of(live).get(TITLE_TAG)


def principal_of(live: Live | None) -> str | None:
    """The identity by which it starts pipelines."""
    return resources.principal_of(live.resource) if live else None


def as_live(resource: Json) -> Live:
    return Live(
        resource["name"], HttpSpec(resource["properties"].get("definition") or {}), logic.is_enabled(resource), resource
    )


class LogicApps:
    def __init__(self, service: Service) -> None:
        self._client = service.client
        self.calls = logic.Workflows(service.client, ResourceId(service.id).group.text)

    async def all(self) -> ByName[Live]:
        return ByName((key, as_live(found)) for key, found in (await self.calls.all()).items())

    async def look(self, name: str) -> Live | None:
        found = await self.calls.get(name)
        return as_live(found) if found else None

    async def start(self, live: Live) -> None:
        await self.calls.switch(live.name, on=True)
        await self.subscribe(live, on=True)  # Event Grid tries the address, which answers only now.

    async def stop(self, live: Live) -> None:
        await self.calls.switch(live.name, on=False)
        await self.subscribe(live, on=False)

    async def delete(self, name: str) -> None:
        await self.calls.delete(name)

    async def is_deaf(self, live: Live) -> bool:
        if not (isinstance(spec := live.spec, HttpSpec) and spec.listens):
            return False
        found = await self._client.find(subscription_url(self._client, spec.listens.source, live.name))
        if not found or (properties := found["properties"])["provisioningState"] != "Succeeded":
            return True
        address = (properties.get("destination") or {}).get("properties", {}).get("endpointBaseUrl") or ""
        own = live.resource["properties"]["accessEndpoint"].rpartition("/")[2]
        return own not in address or _essence(properties.get("filter") or {}) != _essence(spec.listens.exact_filter)

    async def subscribe(self, live: Live, *, on: bool) -> None:
        """The signed address goes only to Event Grid, which never shows it."""
        if not (isinstance(spec := live.spec, HttpSpec) and spec.listens):
            return
        url = subscription_url(self._client, spec.listens.source, live.name)
        if not on:
            await delete_subscription(self._client, url)
        elif await self.is_deaf(live):
            address = await self.calls.signed_address(live.name, spec.form)
            destination = {"endpointType": "WebHook", "properties": {"endpointUrl": address}}
            body = {"properties": {"destination": destination, "filter": spec.listens.exact_filter}}
            try:
                await put_subscription(self._client, url, body)
            except UserError as error:
                cause = re.sub(r"sig=[\w%-]+", "sig=…", str(error.__cause__ or error))
                raise UserError(f"its event subscription could not be made: {cause}") from None


def _essence(event_filter: Json) -> object:
    """Event Grid fills in defaults."""
    tests = [(one["operatorType"], one["key"], one.get("values")) for one in event_filter.get("advancedFilters") or []]
    keys = "includedEventTypes", "subjectBeginsWith", "subjectEndsWith", "isSubjectCaseSensitive"
    return [event_filter.get(key) or None for key in keys], tests
