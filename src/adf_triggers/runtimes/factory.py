"""The triggers of a data factory or a Synapse workspace, and their runs."""

import json
from datetime import UTC, datetime

from dateutil import parser

from adf_triggers.azure.client import polls
from adf_triggers.azure.errors import AzureError
from adf_triggers.azure.service import Service
from adf_triggers.kinds.specs import EventSpec, parse
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName
from adf_triggers.runtimes.interface import Live

QUERY_LAG = 30
"""Seconds that a run may take to show in a query."""
_SUBSCRIPTION_DEADLINE = 900


def as_live(resource: Json) -> Live:
    properties = resource["properties"]
    return Live(resource["name"], parse(properties), properties.get("runtimeState") == "Started", resource)


class Factory:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def all(self) -> ByName[Live]:
        return ByName((found["name"], as_live(found)) for found in await self._service.all("triggers"))

    async def look(self, name: str) -> Live | None:
        found = await self._service.get("triggers", name)
        return as_live(found) if found else None

    async def start(self, live: Live) -> datetime | None:
        seen_off = None if live.running else self._service.client.now
        deaf_until = await self.subscribe(live, on=True) or seen_off
        await self._service.start(live.name)
        if isinstance(live.spec, EventSpec) and not ((found := await self.look(live.name)) and found.running):
            raise UserError("it fell back to Stopped. Is the provider Microsoft.EventGrid registered?")
        return deaf_until

    async def stop(self, live: Live) -> None:
        await self._service.stop(live.name)
        await self.subscribe(live, on=False)  # Whether a stop drops the subscription is not known.

    async def delete(self, name: str) -> None:
        await self._service.delete("triggers", name)

    async def is_deaf(self, live: Live) -> bool:
        """Whether a running event trigger has lost its subscription."""
        return await self._service.subscription_status(live.name) in ("Disabled", "Unknown")

    async def subscribe(self, live: Live, *, on: bool) -> datetime | None:
        """Ask for the change unless it is made or under way, and wait for it. Give when it was last unmade."""
        if not isinstance(live.spec, EventSpec):
            return None
        wanted, asked, unmade, status = "Enabled" if on else "Disabled", False, None, None
        async for _ in polls(_SUBSCRIPTION_DEADLINE):
            if status and self._service.in_arm:  # Only the first call is promised.
                await self._service.client.budget.pace_poll()
            is_guess = on and not (status or live.running)  # Our stop leaves none. A refusal leads to a look.
            status = "Disabled" if is_guess else await self._service.subscription_status(live.name)
            if status == wanted or (status == "Unknown" and asked and not on):
                return unmade
            unmade = self._service.client.now
            if status in ("Provisioning", "Deprovisioning"):
                if asked and (status == "Provisioning") != on:  # Someone has decided otherwise since.
                    return None
                asked |= (status == "Provisioning") == on
            elif not asked:
                if not is_guess and self._service.in_arm:
                    await self._service.client.budget.squeeze_in()
                try:
                    if await self._service.subscribe(live.name, on=on) == wanted:
                        return unmade
                    asked = True
                except AzureError as error:
                    if not (is_guess or error.maybe_done or "already subscribed" in error.detail):
                        raise
        raise UserError(f"its event subscription is still {status} after {_SUBSCRIPTION_DEADLINE // 60} minutes.")


def group_of(run: Json) -> str:
    """The same for a pipeline run and its reruns."""
    return str(run.get("runGroupId") or run["runId"])


def run_time(run: Json, key: str) -> datetime | None:
    """A time among a trigger run's `properties`. They are UTC, month first, on a 12- or 24-hour clock."""
    text = (run.get("properties") or {}).get(key)
    return parser.parse(text, dayfirst=False).replace(tzinfo=UTC) if text else None


def run_event(run: Json) -> Json | None:
    """The event that caused a trigger run, where the service tells."""
    payload = (run.get("properties") or {}).get("EventPayload")
    event: Json | None = json.loads(payload) if isinstance(payload, str) else payload
    return event
