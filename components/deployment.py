"""One factory's triggers, from what the program gives to the resources. `TriggerStack` and `Factory` are its fronts."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pulumi

from adf_triggers.deploy import removals
from adf_triggers.deploy.finishing import watched
from adf_triggers.deploy.surroundings import Surroundings, read_surroundings
from adf_triggers.model.declared import Project
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import Finding, UserError, fold, raise_errors
from adf_triggers.model.names import matches
from adf_triggers.model.settings import Workspace
from adf_triggers.reporting.plan.forecast import Forecast, forecast_of

from . import compat, offline, preflight, standstill
from .config import emptied, provider_settings, read_project
from .given import Given, Member, caller, deferred_among, may_write_pipelines, plain, resolve, resources_in
from .guard import Guard
from .hooks import Hooks
from .native import Registrar
from .owed_starts import declare_owed_starts
from .place import Place
from .registration import Registration
from .roster import Roster, start
from .state import SYSTEM_TOPIC, TRIGGER, State
from .survey import Site, Survey, arrive, masked, survey

_LONG_WAIT = 120


class Deployment:
    def __init__(self, title: str, name: str, label: str) -> None:
        self.title, self.name, self.label = title, name, label
        self.roster = Roster.current()
        if label in self.roster.deployments:
            raise pulumi.RunError(
                f"There are two of {title}. Give one another name."
                if label
                else f"A stack holds one TriggerStack. Make {name!r} a `Factory`, or give it a Pulumi stack of its own."
            )
        self.roster.deployments[label] = self
        self.guard, self._declared_at = Guard(label), caller()
        self.members: list[Member] | None = None
        """None where the trigger files are read."""
        self.findings: list[Finding] = []
        self.site: Site | None = None
        self._place: Place | None = None
        self._deferred: list[Member] = []
        self._forecast = Forecast()
        self._names: set[str] = set()
        if (inspected := offline.INSPECTED.get()) is not None:
            inspected.append(self)

    @property
    def inputs(self) -> tuple[Given, Json, set[pulumi.Resource]]:
        """Once it has arrived: its settings, those of its provider, and the resources that it depends on."""
        return self._settings, self._provider, self._after

    def begin(self, root: pulumi.ComponentResource, settings: Mapping[str, Any], depends_on: Any) -> None:
        """`root` is the parent of all that it declares, and has `guard.watch` among its transformations."""
        self.root, self._inputs, self._depends_on = root, plain(settings), depends_on
        loop = asyncio.get_event_loop()
        self.placed: asyncio.Future[Json] = loop.create_future()
        """The factory's own outputs. They may be what its triggers' inputs are made from."""
        self.arrived: asyncio.Future[State] = start(self._arrive)
        self.surveyed: asyncio.Future[Survey | None] = start(self._survey)
        self.done: asyncio.Future[Json] = start(self._register)
        self.done.add_done_callback(self._release_waiters)
        self._results: pulumi.Output[Json] = pulumi.Output.from_input(asyncio.ensure_future(self._outputs()))
        root.register_outputs({"left": self.result("left"), "lineages": self.result("lineages")})

    def _release_waiters(self, done: asyncio.Future[Json]) -> None:
        if not (self.placed.done() or done.cancelled()):
            self.placed.set_exception(error) if (error := done.exception()) else self.placed.set_result({})

    async def _outputs(self) -> Json:
        return {key: value for key, value in (await self.done).items() if key != "ids"}

    def result(self, key: str) -> pulumi.Output[Any]:
        return self._results.apply(lambda found: found.get(key, pulumi.UNKNOWN))

    def add(self, member: Member) -> asyncio.Future[Json]:
        """Gives the results that hold its id."""
        assert self.members is not None
        if member.name.lower() in self._names:
            raise pulumi.RunError(f"There are two triggers named {member.name!r} in {self.title}. Rename one.")
        self._names.add(member.name.lower())
        self.members.append(member)
        # A unit test has no main body that ends, so there each stands alone.
        return start(lambda: self._rehearse([member])) if compat.is_mocked() else self.done

    def _project(self, members: list[Member] | None, deferred: Sequence[Member] = ()) -> Project:
        def is_overridden(pattern: str) -> bool:
            """One that names no trigger of the program is kept, to be reported."""
            if any(matches(one.name, pattern) for one in members or ()):
                return True
            is_waiting = any(matches(one.name, pattern) for one in self.members or ())
            return not (is_waiting or compat.is_mocked() or self.roster.is_anothers(self.label, pattern))

        project = read_project(
            self._settings,
            members,
            self._provider,
            is_one_of_several=bool(self.label),
            is_overridden=None if members is None else is_overridden,
        )
        if members is not None:
            project.in_code = self.name
            project.unreadable |= {one.name for one in self.members or ()} - {one.name for one in members}
            project.deferred = {name for one in deferred for name in one.names}
        waiting = {one.name for one in members or () if may_write_pipelines(one.given.resources)}
        published = {*map(str.lower, project.pipelines or ())} if project.settings.publishes_pipelines else set()
        for name, declared in project.triggers.items():
            if name in waiting or may_write_pipelines(self._after):
                project.coming |= {pipeline.lower() for pipeline, _ in declared.trigger.runs} - published
        self.guard.mask = project.mask
        return emptied(project) if self.guard.is_judged else project

    @property
    def _waits(self) -> bool:
        """Whether the triggers wait for something, which may in turn wait for the factory."""
        has_company = bool(self.label and (self.roster.system_topics or len(self.roster.deployments) > 1))
        return has_company or any(one.waits for one in self.members or ())

    async def _arrive(self) -> State:
        """All that needs no trigger's inputs."""
        await (self.roster.whole_body() if self.label else self.guard.started())
        await self.guard.locate([self.root])
        self._after = await resources_in(self._depends_on)
        self._settings = await resolve(self._inputs)
        self._settings.refuse_mistakes(self.name, self._declared_at)
        self._provider = await provider_settings(self.root.get_provider(TRIGGER))
        if location := self._settings.value.pop("location", None) if self.label else None:
            self._provider["location"] = location
        self._location = location
        if (
            self.label
            and isinstance(host := self._settings.value.get("factory"), dict)
            and Workspace.is_id(str(host.get("id")))
        ):
            self._settings.value["workspace"] = self._settings.value.pop("factory")
        if compat.is_mocked() or self._settings.unknown:
            return await self._arrive_offline()
        if not self._waits:
            await _resolve(self.members, None)
        self._first = self._project([] if self._waits else self.members)
        self.site = await arrive(self._first, self.root, partial(self.roster.state_of, self.label))
        if not self._waits:  # Azure is read while the state is.
            self._early_survey = asyncio.ensure_future(survey(self._first, self.site))
        self.guard.take_over(state := await self.site.state)
        return state

    async def _arrive_offline(self) -> State:
        state = State([]) if compat.is_mocked() else await self.roster.state_of(self.label, None)
        self.guard.take_over(state)
        standstill.refuse_outside_preview("A setting", state.deployed_as)
        self._can_check = compat.is_mocked() or all({*path[:1]} & {*offline.PLACING} for path in self._settings.unknown)
        self._settings = offline.filled(self._settings)
        after = [*self._after, *self._settings.resources]
        self.placed.set_result(
            offline.place(self.root, self._project([]), state, self._inputs, after) if self._can_check else {}
        )
        return state

    async def _rehearse(self, members: list[Member] | None) -> Json:
        """With no Azure to plan against."""
        state = await self.arrived
        if offline.INSPECTED.get():
            return {}
        known, deferred = await _resolve(members, state)
        await self.guard.locate(one.parent for one in members or () if one.parent)
        if not self._can_check:
            return {}
        project = offline.checked(self._project(offline.with_stand_ins(known), deferred))
        return offline.triggers(self.root, self.label, project, members or [], state, await self.placed)

    async def _survey(self) -> Survey | None:
        """Only until this ends may the deployment refuse."""
        try:
            state = await self.arrived
            return await self._survey_at(self.site, state) if self.site else None
        except (UserError, pulumi.RunError) as error:
            if self.roster.factories[1:] and error is not self.roster.ended.result():
                raise UserError(f"{self.title}: {error}") from None
            raise

    async def _survey_at(self, site: Site, state: State) -> Survey:
        if self._waits:
            await self._prepare(site, state)
            known, self._deferred = await _resolve(self.members, state)
            await self.guard.locate(one.parent for one in self.members or () if one.parent and one.depends_on)
            for account, topic in self.roster.system_topics if self.label else ():
                await compat.settle(topic.urn)
                self.roster.shared[SYSTEM_TOPIC, str((await resolve(account)).value).lower()] = topic
            found = await survey(self._project(known, self._deferred), site)
        else:
            found = await self._early_survey
        if not site.destroying:
            standstill.refuse_outside_preview("An input", standstill.deployed_among(self._deferred, found))
            self._forecast = await forecast_of(found)
        self.findings = found.findings
        return found

    async def _prepare(self, site: Site, state: State) -> None:
        """Make the factory, and start what is owed a start, before the triggers' inputs are there."""
        project = self._first
        with masked(project):
            surroundings = await read_surroundings(project, site.service, site.subscription)
            raise_errors(preflight.moved(project, site.service, state, surroundings))
            preflight.refuse_taken_names(project, site, state, surroundings)
            place = await self._declare_place(project, site, state, surroundings)
            owed = await declare_owed_starts(self.root, self.guard, project, site, state)
        for resource in (*place.ready, *owed):
            await compat.settle(resource.urn)

    async def _declare_place(self, project: Project, site: Site, state: State, surroundings: Surroundings) -> Place:
        if not self._place:
            tags, shared = project.settings.tags, self.roster.shared
            registrar = Registrar(site.client, state, self.guard, tags, self._location, shared)
            registrar.learn([] if surroundings.service else [site.service.id])
            self._place = Place(self.root, registrar, [*self._after, *self._settings.resources])
            await self._place.declare(project, site, state, surroundings)
            self.placed.set_result(self._place.outputs)
        return self._place

    async def _register(self) -> Json:
        found, state = await self.surveyed, await self.arrived
        await self.roster.all_clear(self.label)
        members = self.members or []
        if not (found and self.site):
            if compat.is_mocked():
                return {} if self.label else await self._rehearse(self.members)
            results = await self._rehearse(self.members)
            pulumi.log.warn("The triggers are planned once the resources that their settings name exist.", self.root)
            standstill.keep(self.root, self.guard, standstill.undeclared(state, self.members))
            return results
        await self.guard.locate(one.parent for one in members if one.parent)
        self._tell(found.project)
        hooks = Hooks(found, watched(found.stack, found.project.secrets, self.site.finisher.send), self.guard)
        self.guard.judge_destroy = self.roster.judge_destroy
        async with self.roster.turn:
            place = await self._declare_place(found.project, self.site, state, found.surroundings)
            if not self._waits:
                await declare_owed_starts(self.root, self.guard, found.project, None, state)
            registration = Registration(self.root, found, hooks, place, members)
            results = await registration.declare(self._deferred)
            if self._deferred:
                standstill.keep(self.root, self.guard, standstill.leaving_by(found))
        if not pulumi.runtime.is_dry_run():  # The SDK waits for outputs, and the engine deletes only after that.
            pulumi.Output.all(start(registration.await_starts))
        await registration.conclude()
        return results

    def _tell(self, project: Project) -> None:
        # A pattern of `remove` that is idle here may serve another factory.
        said = (one for one in self.findings if one.rule != removals.RULE or self.roster.is_said_by_all(one))
        about = self.root if self.label else None
        for finding in fold(said):
            pulumi.log.warn(project.mask(str(finding).replace("warning: ", "", 1)), about)  # Pulumi says that itself.
        if self._forecast.frozen:
            pulumi.log.warn(self._forecast.frozen, about)
        if lines := self._forecast.lines():
            heading = [f"In {self.title}:"] * bool(self.roster.factories[1:])
            pulumi.log.info("\n".join([*heading, *(label + text for label, text in lines)]), about)
        if self._deferred:
            names = removals.some_of(one.name for one in self._deferred)
            pulumi.log.warn(f"These are checked and planned once their inputs are known: {names}.", about)


async def _resolve(members: list[Member] | None, state: State | None) -> tuple[list[Member] | None, list[Member]]:
    """Gives those that can be planned, and those that are deferred."""
    if members is None:
        return None, []
    names = removals.some_of(one.name for one in members if one.waits)
    hint = f"Still waiting for the inputs of {names}. None may come from a trigger's `id`, which waits for them."
    reminder = asyncio.get_running_loop().call_later(_LONG_WAIT, pulumi.log.info, hint)
    try:
        for member in members:
            await member.resolve(is_new=bool(state and member.name not in state.triggers))
    finally:
        reminder.cancel()
    deferred = deferred_among(members)
    left_out = {one.name for one in deferred}
    return [one for one in members if one.name not in left_out], deferred
