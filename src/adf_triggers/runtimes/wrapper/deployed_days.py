"""Schedules with the days that their wrappers list. A command's `holidays` package may not be the one that deployed."""

from collections.abc import Mapping
from dataclasses import replace

from adf_triggers.azure.errors import or_else
from adf_triggers.azure.service import Service
from adf_triggers.azure.together import each
from adf_triggers.kinds.body import bindings
from adf_triggers.kinds.schedule import ScheduleSpec
from adf_triggers.ledger.record import Ledger
from adf_triggers.model.definitions import Schedule
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName
from adf_triggers.runtimes.factory import Factory
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.wrapper.binding import is_wrapper

_MOST_ASKED_SINGLY = 32


class FactoryWithDays(Factory):
    def __init__(self, service: Service, wrappers: Mapping[str, Json]) -> None:
        super().__init__(service)
        self._wrappers = wrappers

    def with_days(self, live: Live) -> Live:
        if not (isinstance(live.spec, ScheduleSpec) and (wrapper := self._wrappers.get(_wrapper_of(live)))):
            return live
        from adf_triggers.runtimes.wrapper.calendar_gate import day_list

        return replace(live, spec=replace(live.spec, listed=day_list(wrapper["properties"])))

    async def all(self) -> ByName[Live]:
        return ByName((key, self.with_days(live)) for key, live in (await super().all()).items())

    async def look(self, name: str) -> Live | None:
        return self.with_days(live) if (live := await super().look(name)) else None


async def holiday_wrappers(service: Service, ledger: Ledger, live: ByName[Live]) -> ByName[Json]:
    """Someone who may not read pipelines gets none, and can still stop a trigger."""
    keys = (key for key, record in ledger.owners().items() if key in live and _has_holidays(record.policy.schedule))
    names = {_wrapper_of(live[key]) for key in keys} - {""}
    if len(names) > _MOST_ASKED_SINGLY:
        found = await or_else(service.all("pipelines"), {403: None}) or []
    else:
        asked = await each(names, lambda name: or_else(service.get("pipelines", name), {403: None}))
        found = list(filter(None, asked.values()))
    return ByName((one["name"], one) for one in found if one["name"].lower() in names)


def _has_holidays(schedule: Schedule | None) -> bool:
    calendar = schedule.calendar if schedule else None
    return bool(calendar and (isinstance(calendar, str) or calendar.holidays))


def _wrapper_of(live: Live) -> str:
    return next((name.lower() for name, _ in bindings(live.spec.body) if is_wrapper(name)), "")
