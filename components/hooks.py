"""The engine's hooks, as thin callers of the lifecycle. Their names are kept in Pulumi's state: never change one."""

from contextlib import suppress

import pulumi

from adf_triggers.azure import resources
from adf_triggers.azure.errors import AzureError
from adf_triggers.azure.subscriptions import subscriptions_of
from adf_triggers.deploy.publisher import Publisher
from adf_triggers.deploy.repair import wind_up
from adf_triggers.deploy.undo import Unfinished
from adf_triggers.deploy.writes import Deploy
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName
from adf_triggers.runtimes.wrapper.binding import is_wrapper

from . import compat
from .guard import Args, Guard, nothing
from .state import FACTORY, STASH, SYSTEM_TOPIC, name_in
from .survey import Survey
from .threads import in_hook


class Hooks:
    """All are registered on every run, since a resource that has left the code still needs its delete hooks."""

    def __init__(self, survey: Survey, unfinished: Unfinished, guard: Guard) -> None:
        self._survey, self.unfinished, self.guard = survey, unfinished, guard
        self._deploy = deploy = Deploy(survey.stack, survey.plan, survey.observed, unfinished)
        self.publisher = Publisher(deploy, survey.publishing, survey.joint)
        self.starts = deploy.starts
        self.wrappers: ByName[tuple[str, pulumi.Output[Json]]] = ByName()
        """The name and body of each wrapper that no provider writes."""
        written = guard.hook("after-write", self._after_write)
        self.trigger = pulumi.ResourceHookBinding(
            before_create=[guard.hook("before-create", lambda args: self._before_write(args, creating=True))],
            before_update=[guard.hook("before-update", lambda args: self._before_write(args, creating=False))],
            after_create=[written],
            after_update=[written],
            before_delete=[guard.hook("before-delete", self._before_delete)],
            after_delete=[guard.hook("after-delete", self._after_delete)],
            on_error=[guard.error_hook("on-error", self._on_error)],
        )
        mend = guard.hook("repair", lambda _: deploy.repair(late=False))
        # Not an after-hook: the engine begins no other step while one of those runs.
        self.repairs = pulumi.ResourceHookBinding(before_create=[mend], before_update=[mend])
        mend = guard.hook("late-repair", lambda _: deploy.repair(late=True))
        self.late_repairs = pulumi.ResourceHookBinding(before_create=[mend], before_update=[mend])
        note = guard.hook("note", lambda _: survey.stack.store.change(lambda ledger: vars(ledger).update(survey.notes)))
        self.ledger = pulumi.ResourceHookBinding(
            before_create=[note], before_update=[note], before_delete=[guard.hook("wind-up", self._wind_up)]
        )
        publish, delete = guard.hook("publish-pipeline", self._publish), guard.hook("delete-pipeline", self._unpublish)
        self.pipeline = pulumi.ResourceHookBinding(
            before_create=[publish], before_update=[publish], before_delete=[delete]
        )
        self.system_topic = pulumi.ResourceHookBinding(after_delete=[guard.hook("leave-topic", self._leave_topic)])
        before = guard.hook("workflow-before-write", lambda args: deploy.before_write(args.name, creating=False))
        self.app = pulumi.ResourceHookBinding(
            before_create=[before],
            before_update=[before],
            before_delete=[guard.hook("workflow-before-delete", nothing)],
            after_delete=[guard.hook("workflow-forget", self._after_delete)],
            on_error=[guard.error_hook("workflow-on-error", self._on_error)],
        )
        finish = guard.hook("workflow-finish", lambda args: deploy.finish(args.name))
        self.app_state = pulumi.ResourceHookBinding(
            after_create=[finish],
            after_update=[finish],
            before_delete=[guard.hook("workflow-retire", self._retire_app)],
        )
        # Release 0.1 stored these, and they have nothing left to do.
        guard.hook("workflow-sweep", nothing)
        guard.hook("leave-account", nothing)
        guard.error_hook("clear-deployment", lambda _: False)

    async def _before_write(self, args: Args, *, creating: bool) -> None:
        name, service = name_in(args.name), self._survey.stack.service
        step = self._survey.plan.steps[name]
        if creating and step.imports and not step.writes:  # With no provider to import it, it is only recorded.
            return
        async with self.starts.before_failing():
            await self._deploy.before_write(name, creating=creating and not step.imports)
            if args.type == STASH:
                await self._deploy.attempt(name, lambda: service.put("triggers", name, step.spec.body))

    async def _after_write(self, args: Args) -> None:
        async with self.starts.before_failing():
            await self._deploy.after_write(name_in(args.name))
        await self.publisher.trigger_written(name_in(args.name))

    async def _before_delete(self, args: Args) -> None:
        name = name_in(args.name)
        await self._deploy.before_delete(name, replacing=self.guard.replacing(args))
        if args.type == STASH:
            await self._deploy.attempt(name, lambda: self._survey.stack.service.delete("triggers", name))

    async def _retire_app(self, args: Args) -> None:
        """Its grant goes first, and from then on it would take in what it cannot run."""
        if not self.guard.replacing(args):
            await self._deploy.before_delete(args.name, replacing=False)

    async def _after_delete(self, args: Args) -> None:
        await self._deploy.after_delete(name_in(args.name), replacing=self.guard.replacing(args))

    async def _on_error(self, args: pulumi.ErrorHookArgs) -> bool:
        in_hook.set(True)
        mask = self._survey.project.mask
        try:
            async with self.starts.before_failing():
                retry = await self._deploy.failed(name_in(args.name), mask(args.errors[0] if args.errors else ""))
        except UserError as error:
            raise UserError(mask(str(error))) from None
        if not retry:
            await self.starts.wait()
        return retry

    async def _wind_up(self, args: Args) -> None:
        if not self.guard.replacing(args):
            survey = self._survey
            # An interrupted create may have left pipelines that the engine does not know.
            wrappers = (step.wanted.wrapper.name.lower() for step in survey.plan.steps.values() if step.wanted.wrapper)
            left = [*wrappers, *sorted(survey.publishing.owned - survey.state.pipelines)]
            live = survey.observed.pipelines
            await wind_up(survey.stack, survey.plan.released, [live[key]["name"] for key in left if key in live])

    async def _publish(self, args: Args) -> None:
        if (key := name_in(args.name)) in self.wrappers:
            name, body = self.wrappers[key]
            await self._survey.stack.service.put("pipelines", name, (await compat.settle(body)).value or {})
        else:
            await self.publisher.publish(key)

    async def _unpublish(self, args: Args) -> None:
        """Turning `publish` off leaves the pipelines, as no longer the stack's."""
        key, survey = name_in(args.name), self._survey
        goes = (
            self.guard.destroying(args) or self.guard.in_destroy or is_wrapper(key) or key in survey.publishing.dropped
        )
        if goes and not self.guard.replacing(args) and (live := survey.observed.pipelines.get(key)):
            # Someone's trigger may still name it, if both are to go with the factory.
            with suppress(*[AzureError] if self.guard.in_destroy and survey.state.all(FACTORY) else []):
                await survey.stack.service.delete("pipelines", live["name"])
        if not self.guard.in_destroy and key not in survey.publishing.pipelines:
            await survey.stack.store.change(lambda ledger: ledger.pipelines.pop(key, None))

    async def _leave_topic(self, args: Args) -> None:
        """On an account that is not ours, others may have come to subscribe through our topic. Then it stays."""
        client = self._survey.stack.client
        topic = client.url(args.id, resources.EVENT_GRID_VERSION)
        found = await client.find(topic)
        is_declared = found and self._survey.state.others_hold(SYSTEM_TOPIC, found["name"])  # By a `SystemTopic`.
        if found and not is_declared and not await subscriptions_of(client, found["properties"]["source"]):
            await client.finish(await client.send("DELETE", topic))
