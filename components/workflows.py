"""One component for each kind of trigger that becomes a Logic App: the workflow, its grant, and then its start."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pulumi

from adf_triggers.azure import logic
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.planning.logic_apps import App, Apps, secrets_digest, source_of
from adf_triggers.runtimes.logic_apps.definition import access_control
from adf_triggers.runtimes.logic_apps.runtime import principal_of, tags_of
from adf_triggers.runtimes.logic_apps.starters import ITEMS
from adf_triggers.runtimes.logic_apps.values import SECRETS
from adf_triggers.runtimes.services import starter_for

from .given import Member
from .grants import Principal
from .hooks import Hooks
from .hosts import Host
from .native import Native, Registrar
from .pipelines import Pipelines
from .place import Place
from .sources import Sources
from .state import WORKFLOW
from .survey import Survey

_TYPES = {"poll": "PollTrigger", "webhook": "WebhookTrigger", "request": "RequestTrigger"}
_TYPES |= {"schedule": "RecurrenceTrigger", "blob": "EventGridTrigger", "event": "EventGridTrigger"}


@dataclass
class _Setting:
    """What all the Logic Apps of a deploy share."""

    survey: Survey
    plan: Apps
    registrar: Registrar
    factory: Place
    host: Host
    hooks: Hooks


class WorkflowTrigger(pulumi.ComponentResource):
    """Its resources go by the Logic App's name in Azure, which a rename does not change."""

    def __init__(self, app: App, setting: _Setting, opts: pulumi.ResourceOptions) -> None:
        self._app, self._step, self._setting = app, app.step, setting
        step = app.step
        recorded = setting.survey.state.get(WORKFLOW, step.name)
        former = recorded.urn.split("::")[2].split("$")[-2] if recorded else None
        token = f"adf-triggers:index:{_TYPES[step.wanted.trigger.kind]}"
        aliases = [pulumi.Alias(type_=former)] if former and former != token else None
        super().__init__(token, step.name, None, opts.merge(pulumi.ResourceOptions(aliases=aliases)))

    async def deploy(self, after: Sequence[pulumi.Resource]) -> pulumi.Resource:
        step, setting = self._step, self._setting
        made = await self._workflow(after)
        # Where it is known, not the output: an update would make that unknown, and replace the grant.
        identity = Principal(step.name, principal_of(self._app.live) or made.principal())
        granted = await setting.host.let_run(identity, made)
        self._run_state([made, *granted])
        self.register_outputs({})
        return made

    async def _workflow(self, after: Sequence[pulumi.Resource]) -> Native:
        app, step, survey = self._app, self._step, self._setting.survey
        name = step.name
        inputs: Json = {
            "resourceGroupName": ResourceId(survey.stack.service.id).group.name,
            "workflowName": name,
            "identity": {"type": "SystemAssigned"},
            "tags": tags_of(app.live) | self._setting.registrar.tags | app.tags,
            "state": "Enabled" if step.in_place else "Disabled",
            "definition": app.built.definition,
            "parameters": (parameters := self._parameters(after)),
        }
        if app.live:
            inputs["location"] = app.live.resource["location"]
        if app.built.secrets:
            inputs["parameters"] = pulumi.Output.secret(parameters | {SECRETS: {"value": app.built.secrets}})
        if step.wanted.declared.secrets:  # In a name, a schema or a description.
            inputs["definition"] = pulumi.Output.secret(app.built.definition)
        if request := step.wanted.declared.trigger.request:
            inputs["accessControl"] = self._access(request.callers)
        opts = pulumi.ResourceOptions(parent=self, depends_on=list(after), hooks=self._setting.hooks.app)
        if not survey.state.get(WORKFLOW, name) and not app.live:  # We start it later, which is no drift.
            opts.ignore_changes = ["state"]
        at = survey.stack.logic_apps.calls.id(name), logic.VERSION
        return await self._setting.registrar.declare(WORKFLOW, name, at, inputs, opts, rewritten=step.writes)

    def _parameters(self, after: Sequence[pulumi.Resource]) -> Json:
        """A pipeline that this deploy makes in Fabric gets its id only then."""
        parameters, names = self._app.parameters, [name for name, _ in self._step.wanted.trigger.runs]
        if ITEMS not in parameters or all(parameters[ITEMS]["value"].values()):
            return parameters

        async def ids(_: object) -> Any:
            return (await starter_for(self._setting.survey.stack.service)).parameters(names)[ITEMS]

        found: pulumi.Output[Any] = pulumi.Output.all(*(one.urn for one in after)).apply(ids)
        return parameters | {ITEMS: found}

    def _access(self, named: list[str]) -> pulumi.Output[Json]:
        scene, console = self._setting.plan.scene, self._setting.factory.console
        callers: Sequence[pulumi.Input[str]] = [console.principal_id] if console and not named else named
        access = pulumi.Output.all(*callers).apply(
            lambda found: access_control(found, scene.issuer, scene.cloud.audience)
        )
        return (
            pulumi.Output.secret(access) if self._step.wanted.declared.secrets.within("request", "callers") else access
        )

    def _run_state(self, after: list[pulumi.Resource]) -> None:
        """A resource that exists for its hooks. Coming last, it also proves which secrets were written."""
        step = self._step
        generation = step.record.generation(step.name)
        # Its own step alone knows that it has its grant.
        todo = "finish its write" if step.writes or not generation or generation.phase == "making" else ""
        work: Json = {"trigger": step.wanted.title, "work": todo, "attempt": self._setting.plan.scene.mark}
        if written := secrets_digest(self._app.built, self._app.tags):
            work["secrets"] = pulumi.Output.secret(written)
        opts = pulumi.ResourceOptions(parent=self, depends_on=after, hooks=self._setting.hooks.app_state)
        opts.ignore_changes = None if todo else ["input"]
        pulumi.Stash(step.name, input=work, opts=opts)


async def declare_workflows(
    parent: pulumi.Resource,
    survey: Survey,
    plan: Apps,
    registrar: Registrar,
    factory: Place,
    host: Host,
    sources: Sources,
    pipelines: Pipelines,
    hooks: Hooks,
    ledger: pulumi.Resource,
    members: list[Member],
) -> dict[str, pulumi.Resource]:
    """Gives the workflows, by name."""
    setting, made = _Setting(survey, plan, registrar, factory, host, hooks), {}
    given = ByName((one.name, one) for one in members)
    for app in plan.by_name.values():
        trigger, member = app.step.wanted.trigger, given.get(app.step.wanted.key)
        opts = member.options_under(parent) if member else pulumi.ResourceOptions(parent=parent)
        bound = pipelines.written([name for name, _ in trigger.runs])
        bound += sources.ready.get(source_of(app.step.spec).lower(), [])
        made[app.step.key] = await WorkflowTrigger(app, setting, opts).deploy(
            [*factory.ready, ledger, *bound, *(member.given.resources if member else ())]
        )
    return made
