"""The calls on a Microsoft Fabric workspace: its items, their schedules and their jobs."""

import asyncio
import base64
import json
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from typing import Any, TypeVar
from urllib.parse import urlencode

from adf_triggers.azure.client import Client, Reply, body_if_found, paged, polls
from adf_triggers.azure.errors import AzureError, or_else
from adf_triggers.azure.service import RETENTION, join
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName, same_name
from adf_triggers.model.times import format_time

T = TypeVar("T")
AUDIENCE = "https://api.fabric.microsoft.com"
CONTENT = "pipeline-content.json"
KEPT_JOBS = 100
"""The finished jobs that Fabric keeps of an item."""
SURELY_KEPT = timedelta(days=1)
"""Nobody knows for how many days it keeps them."""
_OPERATION_DEADLINE, _NAME_RESERVED, _FIRST_LOOK = 900, 600, 3


class FabricApi:
    def __init__(self, client: Client, workspace: str) -> None:
        self.client, self.workspace = client, workspace
        self.held_at: datetime | None = None
        """From then on, no listing is read a second time."""
        self._doubted = -math.inf
        self._recent: dict[str, tuple[float, Any]] = {}
        self._reading: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._written: dict[str, tuple[float, Json | None]] = {}
        """What we have made of items, and when. A listing that began earlier may not show it."""

    def url(self, *path: str) -> str:
        if not self.client.cloud.fabric.startswith("https://"):  # It is sent our token.
            raise UserError("FABRIC_API_ROOT_URL must begin with https://.")
        return f"{self.client.cloud.fabric}/v1/{join(('workspaces', self.workspace, *path))}"

    async def send(self, method: str, *path: str, body: object = None, query: Json | None = None, **how: bool) -> Reply:
        url = self.url(*path) + (f"?{urlencode(query)}" if query else "")
        try:
            return await self.client.send(method, url, body, audience=AUDIENCE, headers=None, **how)
        except AzureError as error:
            if error.status not in (401, 403):
                raise
            role = "Viewer" if method == "GET" else "Contributor"
            if path[:1] == ("roleAssignments",):
                role = "Admin" if method == "DELETE" else "Member"
            advice = (
                f"Ask for the role {role} in the Fabric workspace {self.workspace}. A service principal also needs "
                'the tenant setting "Service principals can call Fabric public APIs".'
            )
            raise AzureError(f"{method} {join(path)}", error.status, error.code, f"{error.detail} {advice}") from error

    async def find(self, *path: str) -> Json | None:
        return await body_if_found(self.send("GET", *path))

    async def listed(self, *path: str) -> list[Json]:
        return await _pages(lambda query: self.send("GET", *path, query=query))

    async def is_contributor(self) -> bool:
        """Or more. Only a Member may list the roles, but anyone may list the workspaces in which they have one."""
        url = f"{self.url().rpartition('/')[0]}?roles=Admin,Member,Contributor"
        own = await _pages(
            lambda query: self.client.send("GET", f"{url}&{urlencode(query)}".rstrip("&"), audience=AUDIENCE)
        )
        return any(same_name(one["id"], self.workspace) for one in own)

    async def _lately(self, key: str, seconds: float, read: Callable[[], Awaitable[T]]) -> tuple[float, T]:
        """Callers share what was read within so many seconds, since Fabric allows few calls a minute."""
        wanted = -math.inf if self.held_at else _clock() - seconds
        async with self._reading[key]:
            if key not in self._recent or self._recent[key][0] <= wanted:
                began = _clock()
                self._recent[key] = began, await read()
        return self._recent[key]

    async def pipelines(self, older_than: float = math.inf) -> ByName[Json]:
        at, listed = await self._lately("", older_than, lambda: self.listed("dataPipelines"))
        by_id: dict[str, Json | None] = {item["id"]: item for item in listed}
        by_id |= {key: item for key, (when, item) in self._written.items() if when >= at}
        return ByName((item["displayName"], item) for item in by_id.values() if item)

    async def items(self, older_than: float = 0) -> list[Json]:
        """Of every type."""
        return (await self._lately("items", older_than, lambda: self.listed("items")))[1]

    async def members(self, older_than: float = 0) -> list[Json]:
        """The role assignments. It takes the role Member."""
        return (await self._lately("roles", older_than, lambda: self.listed("roleAssignments")))[1]

    async def pipeline(self, name: str, older_than: float = 3) -> Json | None:
        """As it was listed. One that was not is looked for again, unless the listing is that fresh."""
        older_than = min(older_than, _clock() - self._doubted)
        return (await self.pipelines()).get(name) or (await self.pipelines(older_than)).get(name)

    def doubt_listing(self) -> None:
        """We have heard from another process, which may have made a pipeline since."""
        self._doubted = _clock()

    async def current(self, name: str) -> Json | None:
        """As it is now."""
        if not (known := await self.pipeline(name)):
            return None
        found = await self.find("dataPipelines", known["id"])
        self._written[known["id"]] = _clock(), found
        return found if found and same_name(found["displayName"], name) else await self.pipeline(name, 0)

    async def _outcome(self, reply: Reply, *, has_result: bool = True) -> Json:
        """The operation's `Location` may name another host, which must not get our token."""
        if reply.status != 202:
            return reply.body or {}
        url = f"{self.client.cloud.fabric}/v1/{join(('operations', reply.headers['x-ms-operation-id']))}"
        asked = reply.headers.get("Retry-After", "")
        await asyncio.sleep(min(int(asked), _FIRST_LOOK) if asked.isdigit() else 1)  # Each look counts as a call.
        async for _ in polls(_OPERATION_DEADLINE):
            state = (await self._follow(url)).body
            if state["status"] == "Failed":
                fault = state.get("error") or {}
                raise AzureError("Fabric's operation", 400, fault.get("errorCode", ""), fault.get("message", ""))
            if state["status"] == "Succeeded":
                return (await self._follow(f"{url}/result")).body if has_result else {}
        raise AzureError("Fabric's operation", None, "", f"not done after {_OPERATION_DEADLINE} s")

    async def _follow(self, url: str) -> Reply:
        try:
            return await self.client.send("GET", url, audience=AUDIENCE)
        except AzureError as error:  # That we cannot see the operation does not stop it.
            raise AzureError("Fabric's operation", None, error.code, error.detail) from error

    async def content(self, item: Json) -> Json:
        """A pipeline's `properties`. It takes the right to write."""
        properties: Json = (await self.part(item, CONTENT))["properties"]
        return properties

    async def part(self, item: Json, path: str) -> Json:
        """A file of its definition. Empty if it has no such file."""
        found = await self._outcome(await self.send("POST", "dataPipelines", item["id"], "getDefinition"))
        payloads = (part["payload"] for part in found["definition"]["parts"] if part["path"] == path)
        return next((json.loads(base64.b64decode(payload)) for payload in payloads), {})

    async def write(self, name: str, properties: Json, item: Json | None, description: str | None = None) -> Json:
        """Make a pipeline, or give `item` new content. No `.schedules` is sent, so its schedules stay."""
        parts: Json = {CONTENT: {"properties": properties}}
        labels = {"displayName": name} | ({} if description is None else {"description": description})
        if item:
            if description is not None:  # In the same call, so that the two never disagree.
                config = {"version": "2.0", "logicalId": "00000000-0000-0000-0000-000000000000"}
                parts[".platform"] = {"metadata": labels | {"type": "DataPipeline"}, "config": config}
            query = None if description is None else {"updateMetadata": "true"}
            path = "dataPipelines", item["id"], "updateDefinition"
            await self._outcome(await self.send("POST", *path, body=_definition(parts), query=query), has_result=False)
            written = item | (labels if query else {})
        else:
            written = await self._create(labels | _definition(parts))
        self._written[written["id"]] = _clock(), written
        return written

    async def _create(self, body: Json) -> Json:
        """A repeat cannot make two, since names are unique. The name of a deleted item is refused for a while."""
        async for _ in polls(_NAME_RESERVED):
            try:
                return await self._outcome(await self.send("POST", "dataPipelines", body=body))
            except AzureError as error:
                refusal = error
            if refusal.code == "ItemDisplayNameAlreadyInUse":
                found = await self.pipeline(body["displayName"], 0)
                if found and await self.content(found) == _content_in(body):
                    return found
            if refusal.code != "ItemDisplayNameNotAvailableYet":
                break
        raise refusal

    async def delete(self, item: Json) -> None:
        await or_else(self.send("DELETE", "dataPipelines", item["id"]), {404: None})
        self._written[item["id"]] = _clock(), None

    async def schedules(self, item: Json) -> list[Json]:
        def read() -> Awaitable[list[Json]]:
            return or_else(self.listed(*schedules_of(item)), {404: list[Json]()})

        return (await self._lately(f"{item['id']}/schedules", 0, read))[1] if self.held_at else await read()

    async def jobs(self, item: Json, older_than: float = 0) -> list[Json]:
        """Oldest first."""
        _, jobs = await self._lately(
            item["id"], older_than, lambda: or_else(self.listed(*jobs_of(item["id"])), {404: list[Json]()})
        )
        return sorted((job for job in jobs if job.get("startTimeUtc")), key=lambda job: job["startTimeUtc"])

    async def submit(self, item: Json, parameters: Json) -> str:
        body = {"executionData": {"parameters": parameters}}
        reply = await self.send("POST", *jobs_of(item["id"]), body=body, query={"jobType": "Pipeline"}, once=True)
        return reply.headers["Location"].partition("?")[0].rpartition("/")[2]

    async def activities(self, job_id: str) -> list[Json]:
        """They come as a bare list, or in pages."""
        now = self.client.now
        query: Json = {"filters": [], "orderBy": [{"orderBy": "ActivityRunStart", "order": "ASC"}]}
        query |= {"lastUpdatedAfter": format_time(now - RETENTION), "lastUpdatedBefore": format_time(now + RETENTION)}
        path = "datapipelines", "pipelineruns", job_id, "queryactivityruns"

        async def read() -> list[Json]:
            pages = paged(lambda on: self.send("POST", *path, body=query | on))
            return [one async for page in pages for one in page.get("value") or []]

        return await or_else(read(), {404: list[Json]()})


async def _pages(ask: Callable[[Json], Awaitable[Reply]]) -> list[Json]:
    return [one async for page in paged(ask) for one in page["value"]]


def schedules_of(item: Json) -> tuple[str, ...]:
    return "items", item["id"], "jobs", "Pipeline", "schedules"


def jobs_of(item_id: str) -> tuple[str, ...]:
    return "items", item_id, "jobs", "instances"


def _definition(parts: Json) -> Json:
    encoded = {path: base64.b64encode(json.dumps(part).encode()).decode() for path, part in parts.items()}
    listed = [{"path": path, "payload": text, "payloadType": "InlineBase64"} for path, text in encoded.items()]
    return {"definition": {"parts": listed}}


def _content_in(body: Json) -> object:
    return json.loads(base64.b64decode(body["definition"]["parts"][0]["payload"]))["properties"]


def _clock() -> float:
    return asyncio.get_running_loop().time()
