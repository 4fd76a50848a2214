"""Waiting for pipeline runs to end."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable

from adf_triggers.azure.client import polls
from adf_triggers.azure.service import Service
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.runtimes.factory import QUERY_LAG

BAD = ("Failed", "Cancelled")
ENDED = ("Succeeded", *BAD)


async def read_run(service: Service, run_id: str) -> Json:
    """A pipeline run. One that was only just made may take a moment to show."""
    async for _ in polls(QUERY_LAG):
        if run := await service.get("pipelineruns", run_id):
            return run
    raise UserError(f"The {service.noun} {service.name} knows no pipeline run {run_id}.")


async def follow(service: Service, run_id: str) -> AsyncIterator[Json]:
    """A run as it stands, again and again until it has ended."""
    async for _ in polls(math.inf):
        yield (run := await read_run(service, run_id))
        if run["status"] in ENDED:
            return


async def outcome(service: Service, run_id: str) -> Json:
    return [run async for run in follow(service, run_id)][-1]


class Pacer:
    """Keeps at most `limit` firings running. `ended` hears of each firing's runs, and may raise."""

    def __init__(
        self, service: Service, limit: int, ended: Callable[[list[Json]], Awaitable[None]] = lambda _: asyncio.sleep(0)
    ) -> None:
        self._service, self._ended = service, ended
        self._limit = limit if service.can.overlaps else 1
        self._running: list[list[str]] = []

    async def __call__(self, run_ids: list[str]) -> None:
        self._running.append(run_ids)
        await self._wait_until(self._limit - 1)

    async def drain(self) -> None:
        await self._wait_until(0)

    async def _wait_until(self, running: int) -> None:
        async for _ in polls(math.inf):
            for run_ids in list(self._running) if len(self._running) > running else []:
                runs = await asyncio.gather(*(read_run(self._service, run_id) for run_id in run_ids))
                if all(run["status"] in ENDED for run in runs):
                    self._running.remove(run_ids)
                    await self._ended(runs)
            if len(self._running) <= running:
                return
