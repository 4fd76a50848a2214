"""Notes of the items that are being written. Fabric shows no write until it lands, and its process may be dead."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import datetime, timedelta

from pydantic import BaseModel

from adf_triggers.azure.client import Client, polls
from adf_triggers.azure.errors import AzureError
from adf_triggers.azure.together import each
from adf_triggers.runtimes.fabric.accounts import Accounts
from adf_triggers.runtimes.fabric.form import item_name

_TO_LAND, _STALE = timedelta(minutes=2), timedelta(hours=1)


class Note(BaseModel):
    name: str
    since: datetime
    was: str
    """Its version before the write."""
    retimes: bool


class LateWrites:
    def __init__(
        self, client: Client, accounts: Accounts, collection: str, version: Callable[[str], Awaitable[str]]
    ) -> None:
        """`version` tells, by a name, what is there now."""
        self._client, self._accounts, self._folder, self._version = client, accounts, f"writing/{collection}/", version
        self._outwaited: list[Note | None] = []

    def _blob(self, name: str) -> str:
        return f"{self._folder}{item_name('', name)}.json"

    @asynccontextmanager
    async def noted(self, name: str, was: str, *, retimes: bool = False) -> AsyncIterator[None]:
        note = Note(name=name, since=self._client.now, was=was, retimes=retimes)
        await self._accounts.write(self._blob(name), note.model_dump(mode="json"))
        try:
            yield
        except AzureError as error:
            if not error.maybe_done:
                await self._accounts.delete(self._blob(name))
            raise
        await self._accounts.delete(self._blob(name))

    async def _read(self, blob: str) -> Note | None:
        kept = await self._accounts.read(self._accounts.own, blob)
        return Note.model_validate(kept) if kept else None

    async def await_retiming(self, name: str) -> None:
        """Fabric takes a write of a launcher that runs, so a start must not cross one that changes its times."""
        note = None
        async for _ in polls(_TO_LAND.total_seconds()):
            note = await self._read(self._blob(name))
            if not (note and note.retimes) or note in self._outwaited:
                return
            age = self._client.now - note.since
            if age > _STALE or (age > _TO_LAND and await self._version(name) != note.was):
                return
        self._outwaited.append(note)

    async def await_all(self, *, forget: bool) -> list[str]:
        async def landed(blob: str) -> str | None:
            if not (note := await self._read(blob)):
                return None
            async for _ in polls(_TO_LAND.total_seconds() * (self._client.now < note.since + _STALE)):
                if await self._version(note.name) != note.was:
                    break
            if forget:
                await self._accounts.delete(blob)
            return note.name

        return list(filter(None, (await each(await self._accounts.names(self._folder), landed)).values()))
