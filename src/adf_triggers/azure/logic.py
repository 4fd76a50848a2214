"""The few calls that we make to Consumption Logic Apps."""

from datetime import datetime
from urllib.parse import quote

from adf_triggers.azure.client import Client
from adf_triggers.azure.errors import or_else
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName
from adf_triggers.model.times import format_time

VERSION = "2019-05-01"
_CONNECTION_VERSION = "2016-06-01"
_PAGE = 250


class Workflows:
    """Those of one resource group."""

    def __init__(self, client: Client, group_id: str) -> None:
        self._client, self._collection = client, f"{group_id}/providers/Microsoft.Logic/workflows"

    def id(self, name: str) -> str:
        return f"{self._collection}/{name}"

    def _url(self, *path: str) -> str:
        return self._client.url("/".join([self._collection, *path]), VERSION)

    async def all(self) -> ByName[Json]:
        """A group that is not there yet has none."""
        found: list[Json] = await or_else(self._client.pages(self._url()), {404: []})
        return ByName((workflow["name"], workflow) for workflow in found)

    async def get(self, name: str) -> Json | None:
        return await self._client.find(self._url(name))

    async def switch(self, name: str, *, on: bool) -> None:
        await self._client.send("POST", self._url(name, "enable" if on else "disable"))

    async def signed_address(self, name: str, trigger: str) -> str:
        """A secret."""
        reply = await self._client.send("POST", self._url(name, "triggers", trigger, "listCallbackUrl"))
        return str(reply.body["value"])

    async def delete(self, name: str) -> None:
        await self._client.finish(await self._client.send("DELETE", self._url(name)))

    async def runs(self, name: str, since: datetime, limit: int) -> list[Json]:
        """Newest first."""
        query = f"&$top={min(limit, _PAGE)}&$filter={quote(f'StartTime ge {format_time(since)}')}"
        return await or_else(self._client.pages(self._url(name, "runs") + query, limit=limit), {404: []})

    async def last_check(self, name: str, trigger: str) -> Json | None:
        """The latest entry of a trigger's history, whether or not it fired."""
        page = await self._client.find(f"{self._url(name, 'triggers', trigger, 'histories')}&$top=1")
        return page["value"][0] if page and page["value"] else None


async def connection(client: Client, resource_id: str) -> Json | None:
    return await client.find(client.url(resource_id, _CONNECTION_VERSION))


def is_enabled(workflow: Json | None) -> bool:
    return workflow is not None and workflow["properties"].get("state") == "Enabled"


def request_address(workflow: Json, trigger: str) -> str:
    """With no signature, so it is no secret."""
    return f"{workflow['properties']['accessEndpoint']}/triggers/{trigger}/paths/invoke?api-version=2016-10-01"
