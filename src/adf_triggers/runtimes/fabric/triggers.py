"""Finding the triggers of a workspace: launchers, and the schedules that others have put on pipelines."""

import math
from contextlib import suppress
from dataclasses import dataclass

from adf_triggers.azure.errors import or_else
from adf_triggers.azure.fabric import FabricApi
from adf_triggers.azure.together import each
from adf_triggers.kinds import fabric_schedules
from adf_triggers.kinds.fabric_times import timing
from adf_triggers.kinds.specs import parse
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName
from adf_triggers.model.times import EPOCH, parse_time
from adf_triggers.runtimes.fabric import generated
from adf_triggers.runtimes.fabric.accounts import Accounts
from adf_triggers.runtimes.fabric.form import LAUNCHER, Era, Form, is_generated, item_name, marks_of

NO_END = parse_time("2099-01-01T00:00:00Z")


@dataclass
class Found:
    item: Json
    """The launcher, or the pipeline that has the schedule."""
    form: Form
    schedules: list[Json]
    is_launcher: bool = True

    @property
    def running(self) -> bool:
        return any(one["enabled"] for one in self.schedules)

    @property
    def has_its_schedules(self) -> bool:
        """All enabled, and as we write them."""
        return all(one["enabled"] for one in self.schedules) and self.has_its_times(self.form)

    def has_its_times(self, form: Form) -> bool:
        wanted = [timing(one) for one in form.era.knocks.schedules]
        there = [timing(one["configuration"]) for one in self.schedules if lasts(one)]
        return len(self.schedules) == len(wanted) and all(one in there for one in wanted)


def lasts(schedule: Json) -> bool:
    """The guard sees to a trigger's own end."""
    return parse_time(schedule["configuration"]["endDateTime"]).year >= NO_END.year - 1


class Triggers:
    def __init__(self, api: FabricApi, accounts: Accounts) -> None:
        self._api, self._accounts = api, accounts
        self._forms: dict[str, Form] = {}
        self._filed: dict[str, Json | None] = {}
        """Pipelines' `.schedules` files, by id. Only these are sure to show a schedule's parameters."""
        self.lookalikes = ByName[list[str]]()
        """For a name that no schedule has, the running schedules of the pipeline that it is named after."""
        self.listed = ByName[Found]()
        """The launchers as we last found them."""

    async def launchers(self, older_than: float = math.inf) -> list[tuple[Json, Form]]:
        """Another stack's is left out for someone who may read neither its account nor its definition."""
        items = {
            key: one for key, one in (await self._api.pipelines(older_than)).items() if is_generated(one, LAUNCHER)
        }
        forms = await each(items, lambda key: self.form_of(items[key]))
        return [(items[key], form) for key, form in forms.items() if form]

    async def all(self) -> list[Found]:
        listed = await self.launchers(1)
        schedules = await each(range(len(listed)), lambda number: self._api.schedules(listed[number][0]))
        self.listed = ByName((form.name, Found(item, form, schedules[at])) for at, (item, form) in enumerate(listed))
        return list(self.listed.values())

    async def form_of(self, item: Json) -> Form | None:
        account, mark = marks_of(item)
        if mark not in self._forms:
            if kept := await self._accounts.read(account, blob_of(mark)):
                self._forms[mark] = Form.model_validate(kept)
            elif form := generated.form_in(await or_else(self._api.content(item), {403: {}, 404: {}})):
                return self._forms.setdefault(mark, form) if mark else form
        return self._forms.get(mark)

    async def keep(self, form: Form) -> None:
        await self._accounts.write(blob_of(form.mark), form.model_dump(mode="json"))
        self._forms[form.mark] = form

    async def version(self, name: str) -> str:
        return marks_of(await self._api.current(item_name(LAUNCHER, name)) or {})[1]

    async def look(self, name: str) -> Found | None:
        item = await self._api.current(item_name(LAUNCHER, name))
        if item and (form := await self.form_of(item)):
            found = self.listed[name] = Found(item, form, await self._api.schedules(item))
            return found
        self.listed.pop(name, None)
        return await self.unadopted(name)

    async def unadopted(self, name: str) -> Found | None:
        """The schedules that go by that name on a pipeline of the user's."""
        stem, items = fabric_schedules.stem_in(name), (await self._api.pipelines()).values()
        for item in (one for one in items if stem and fabric_schedules.stem_of(one["displayName"]) == stem):
            if found := (there := (await self._on_pipeline(item))[0]).get(name):
                return found
            self.lookalikes[name] = [key for key, one in there.items() if one.running]
        return None

    async def all_unadopted(self) -> tuple[list[Found], list[str]]:
        items = {key: item for key, item in (await self._api.pipelines()).items() if not is_generated(item)}
        listed = (await each(items, lambda key: self._on_pipeline(items[key]))).values()
        return [one for found, _ in listed for one in found.values()], [one for _, said in listed for one in said]

    async def _on_pipeline(self, item: Json) -> tuple[ByName[Found], list[str]]:
        """By name, and why any other is left out."""
        pipeline, found = item["displayName"], ByName[Found]()
        if (schedules := await or_else(self._api.schedules(item), {400: None})) is None:
            return found, [
                f"{pipeline}: left out, as it has an interval-based schedule, which Fabric's API cannot list."
            ]
        if schedules and item["id"] not in self._filed:
            self._filed[item["id"]] = await or_else(self._api.part(item, ".schedules"), {403: None})
        filed = self._filed.get(item["id"], {})
        entries = (filed or {}).get("schedules") or []
        listed, refusals = fabric_schedules.as_triggers(pipeline, schedules)
        full, unfit = fabric_schedules.as_triggers(pipeline, entries)
        for place, why in unfit.items():  # The listing does not show what it takes from a variable library.
            with suppress(LookupError, UserError):
                if twins := listed.pop(fabric_schedules.name_of(pipeline, entries[place]), None):
                    refusals[twins.places[0]] = why
        for name, twins in listed.items():
            has_parameters = any(one["pipelines"][0]["parameters"] for one in twins.bodies)
            body = parse((twins if has_parameters else full.get(name, twins)).body).body
            era = Era(since=EPOCH, first=EPOCH, settings=body["typeProperties"], pipelines=[pipeline])
            form = Form(name=name, body=body, ids={pipeline.lower(): item["id"]}, made=EPOCH, eras=[era])
            found[name] = Found(item, form, [schedules[place] for place in twins.places], is_launcher=False)
        remarks = [f"{pipeline}: a schedule is left out, as {why}." for why in refusals.values()]
        if filed is None:
            remarks.append(f"{pipeline}: its schedules may have parameters, which only a Contributor can read.")
        return found, remarks

    async def resource(self, found: Found) -> Json:
        items, form = await self._api.pipelines(), found.form
        is_bound = all(items.get(key, {}).get("id") == item_id for key, item_id in form.ids.items())
        # One that is off needs its times too, since someone may start it in the portal.
        is_timed = found.has_its_schedules if found.running else not found.schedules or found.has_its_times(form)
        return {
            "name": form.name,
            "etag": form.mark,
            "properties": form.body | {"runtimeState": "Started" if found.running else "Stopped"},
            "isWhole": found.is_launcher and is_bound and is_timed,
        }


def blob_of(mark: str) -> str:
    return f"triggers/{mark}.json"
