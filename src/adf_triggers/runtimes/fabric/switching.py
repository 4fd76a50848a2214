"""Writing a trigger's schedules, so that no firing is lost, doubled or made out of turn.

Fabric fires at once a schedule whose start is past. So each write moves the start to the last second before that
schedule's own next knock. If the write stalls past it, the run that Fabric then makes stands in for a knock that the
schedule has missed, and doubles none.
"""

import asyncio
from datetime import datetime, timedelta
from itertools import zip_longest

from adf_triggers.azure.client import polls
from adf_triggers.azure.errors import AzureError, or_else
from adf_triggers.azure.fabric import FabricApi, schedules_of
from adf_triggers.kinds.fabric_times import EARLY, MINUTE, WINDOW, first_knock, timing
from adf_triggers.model.fields import Json
from adf_triggers.model.times import EPOCH, format_time, parse_time
from adf_triggers.runtimes.fabric.triggers import NO_END, Found, lasts

_MARGIN = timedelta(seconds=10)
"""A write that is sent this long before a firing lands before it."""
_LEAD = timedelta(seconds=1)
"""Nobody knows whether a list of times fires at the very start."""
_PATIENCE, _ATTEMPTS = 900, 6


class _HalfStoppedError(AzureError):
    """Some of a trigger's schedules are off, so it must not be taken to have run on."""

    @property
    def maybe_done(self) -> bool:
        return True


class Switcher:
    def __init__(self, api: FabricApi, found: Found) -> None:
        self._api, self._found, self._era = api, found, found.form.era

    async def await_due_firing(self) -> None:
        """On return, a firing whose time has passed has a job that shows, or will never have one."""
        await self._await_firing(self._enabled())

    async def stop(self) -> None:
        """A firing that crosses it is awaited too, since its job is forgotten if the launcher is deleted next."""
        began, enabled = self._api.client.now - EARLY, self._enabled()
        await self._await_firing(enabled)  # Disabling may drop a firing that is due and late.
        try:
            for one in enabled:
                await self._write(one["configuration"], one, enabled=False)
        except AzureError as error:
            if all(one["enabled"] for one in self._found.schedules):
                raise
            raise _HalfStoppedError(
                f"stopping {self._found.form.name}", error.status, error.code, error.detail
            ) from error
        await self._await_firing(enabled, began, self._api.client.now + EARLY)

    def _enabled(self) -> list[Json]:
        return [one for one in self._found.schedules if one["enabled"]]

    async def align(self, *, enabled: bool) -> None:
        """Give a launcher the schedules of its form, and no others."""
        spare, missing, known = list(self._found.schedules), [], {one["id"] for one in self._found.schedules}
        writes: list[tuple[Json, Json | None]] = []
        for wanted in self._era.knocks.schedules:
            if not (same := _match(wanted, spare)):
                missing.append(wanted)
                continue
            spare.remove(same)
            if same["enabled"] != enabled or not lasts(same):
                writes.append((wanted, same))
        for one in spare[len(missing) :]:
            await or_else(self._api.send("DELETE", *schedules_of(self._found.item), one["id"]), {404: None})
        writes += zip_longest(missing, spare[: len(missing)])
        # The soonest first, so that a write which stalls does not run into the knocks of one that is on.
        for wanted, old in sorted(writes, key=lambda write: self._next_knock(write[0])):
            await self._write(wanted, old, enabled=enabled)
        if missing[len(spare) :] or any(one["id"] not in known for one in self._found.schedules):
            await self._drop_twins()

    async def _drop_twins(self) -> None:
        """Another process may have made the same schedules at the same time. Both keep the same one."""
        kept: list[Json] = []
        listed = await self._api.schedules(self._found.item)
        for one in sorted(listed, key=lambda one: (one.get("createdDateTime", ""), one["id"])):
            if _match(one["configuration"], kept):
                await or_else(self._api.send("DELETE", *schedules_of(self._found.item), one["id"]), {404: None})
            else:
                kept.append(one)
        self._found.schedules = kept

    async def _write(self, configuration: Json, old: Json | None, *, enabled: bool) -> None:
        """No library may repeat it: by then its start may be past, and a second POST makes a second schedule."""
        api, found, failures = self._api, self._found, 0
        async for _ in polls(_PATIENCE):
            if enabled:
                await self._let_a_firing_pass(configuration)
            body = {"enabled": enabled, "configuration": self._bounded(configuration)}
            body |= {"executionData": old["executionData"]} if old and old.get("executionData") else {}
            path = (*schedules_of(found.item), *([old["id"]] if old else []))
            try:
                made = (await api.send("PATCH" if old else "POST", *path, body=body, once=True, urgent=True)).body
            except AzureError as error:
                if old and error.status == 404:  # Another process has deleted it.
                    return await self._write(configuration, None, enabled=True) if enabled else None
                refusal, failures = error, failures + (error.status != 429)
                if failures == _ATTEMPTS or not (error.maybe_done or error.status == 429):
                    raise
                await asyncio.sleep(2 * error.maybe_done)  # It may yet land.
                found.schedules = await api.schedules(found.item)
                there = [one for one in found.schedules if not old or one["id"] == old["id"]]
                if (same := _match(configuration, there)) and same["enabled"] == enabled:
                    return None
            else:
                found.schedules = [*(one for one in found.schedules if one["id"] != made["id"]), made]
                return None
        raise refusal

    def _bounded(self, configuration: Json) -> Json:
        if not self._found.is_launcher:  # It is only ever disabled, and its start is part of its name.
            return configuration
        start = self._next_knock(configuration) - _LEAD * (configuration["type"] != "Cron")
        return configuration | {"startDateTime": format_time(start), "endDateTime": format_time(NO_END)}

    def _next_knock(self, configuration: Json) -> datetime:
        """A schedule that someone has changed is only ever disabled, and takes the trigger's."""
        knocks, last = self._era.knocks, NO_END - MINUTE
        first = min(next(knocks.recurrence.firings(self._api.client.now), last), last)
        is_ours = any(timing(configuration) == timing(one) for one in knocks.schedules)
        return min(first_knock(configuration, first), last) if is_ours else first

    async def _let_a_firing_pass(self, configuration: Json) -> None:
        """Catch-up makes that one. With a write that crossed it, nobody could tell whether Fabric will."""
        now = self._api.client.now
        if (first := self._next_knock(configuration)) <= now + _MARGIN:
            await asyncio.sleep((first - now).total_seconds() + 1)
            await self._api.find("dataPipelines", self._found.item["id"])  # Its reply tells the time.

    async def _await_firing(self, enabled: list[Json], since: datetime = EPOCH, until: datetime | None = None) -> None:
        starts = [parse_time(one["configuration"]["startDateTime"]) - EARLY for one in enabled]
        async for _ in polls(WINDOW.total_seconds()):
            now = self._api.client.now
            if not (starts and (due := self._era.spec.between(max(now - WINDOW, since, min(starts)), until or now))):
                return
            jobs = await self._api.jobs(self._found.item)
            if jobs and parse_time(jobs[-1]["startTimeUtc"]) >= due[-1] - EARLY:
                return
            await asyncio.sleep(2)  # Only so many of these reads are allowed in a minute.


def _match(configuration: Json, schedules: list[Json]) -> Json | None:
    return next((one for one in schedules if timing(one["configuration"]) == timing(configuration)), None)
