"""Publishing pipelines, and bringing back the triggers that were kept off for them."""

from adf_triggers.azure.errors import AzureError
from adf_triggers.azure.together import in_order, raise_failures
from adf_triggers.deploy.undo import Work, undo_all
from adf_triggers.deploy.writes import Deploy
from adf_triggers.model.findings import UserError
from adf_triggers.planning.callers import undeclared
from adf_triggers.planning.joint import Joint
from adf_triggers.planning.publishing import Publishing
from adf_triggers.runtimes.wrapper.binding import user_bindings


class Publisher:
    """Each part of a joint change arrives when the engine gets to it. The last to arrive completes the change."""

    def __init__(self, deploy: Deploy, publishing: Publishing, joint: Joint) -> None:
        self._deploy, self._stack, self._observed = deploy, deploy.stack, deploy.observed
        self._pipelines, self._joint = publishing.pipelines, joint
        self._awaited_pipelines, self._awaited_triggers = set(joint.pipelines), set(joint.written)
        self._begun = self._complete = False
        deploy.withheld = joint.written | joint.owed
        deploy.taken_back = joint.rebound

    async def publish(self, key: str) -> None:
        if key in self._joint.pipelines:
            self._awaited_pipelines.discard(key)
            await self._arrived()
        else:
            await self._write(key)
            await self._record({key})

    async def trigger_written(self, name: str) -> None:
        if name.lower() in self._awaited_triggers:
            self._awaited_triggers.discard(name.lower())
            await self._arrived()

    async def _write(self, key: str) -> None:
        if (one := self._pipelines[key]).changes:
            await self._stack.publish(one.file.name, one.file.properties)

    async def _record(self, keys: set[str]) -> None:
        digests = {key: self._pipelines[key].digest for key in keys}
        await self._stack.store.change(lambda ledger: ledger.pipelines.update(digests))

    async def _arrived(self) -> None:
        self._begun = True
        if self._awaited_pipelines or self._awaited_triggers:
            return
        unfinished, steps = self._deploy.unfinished, self._deploy.plan.steps
        for key, one in self._pipelines.items():
            if key in self._joint.pipelines:
                unfinished.note_pipeline(one.file.name, one.live or {})
                try:
                    await self._write(key)
                except AzureError as error:
                    unfinished.note_pipeline(one.file.name, one.live if error.maybe_done else None)
                    raise
        self._complete = True
        unfinished.go_forward()
        held, self._deploy.withheld = self._deploy.withheld, ()
        ready = {key: steps[key].spec.upstreams for key in held if key in self._joint.written or not steps[key].writes}
        try:
            raise_failures(await in_order(ready, self._deploy.finish))
        finally:
            await self._record(self._joint.pipelines)

    async def conclude(self) -> None:
        """The engine has no more to write. Take back a joint change of which a part failed or was left out."""
        if self._complete or not self._begun:
            return
        stack, left_out = self._stack, sorted(self._awaited_pipelines | self._awaited_triggers)
        deploy = self._deploy
        deploy.withheld = ()
        for key in filter(self._suits_old_pipelines, self._joint.owed - deploy.unfinished.triggers.keys()):
            deploy.unfinished.note(Work(deploy.plan.steps[key].name, deploy.plan.steps[key].record.id))
        await undo_all(stack, deploy.unfinished)
        # The engine may think that it has written them. This gives the next deploy a new revision to write.
        await stack.store.change(lambda ledger: ledger.pipelines.update(dict.fromkeys(self._joint.pipelines, "")))
        raise UserError(
            f"The pipeline {', '.join(sorted(self._joint.pipelines))} and its triggers change together or not at all, "
            f"and {', '.join(left_out) or 'the pipeline'} was not written. All of them are as they were."
        )

    def _suits_old_pipelines(self, key: str) -> bool:
        live = self._observed.pipelines
        calls = user_bindings(self._observed.live[key].spec.body)
        return not any(undeclared(given, live[name]["properties"]) for name, given in calls if name in live)
