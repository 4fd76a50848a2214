"""The work of a deploy that is no write: what a crash left, `enabled`, journals, and the last tidying."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress

from adf_triggers.azure.together import in_order, raise_failures
from adf_triggers.deploy.claiming import claim
from adf_triggers.deploy.undo import Unfinished, Work
from adf_triggers.ledger import events as e
from adf_triggers.ledger.format import StackName
from adf_triggers.ledger.record import Record
from adf_triggers.lifecycle.reconciler import Errand, reconcile, upstreams_of
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName
from adf_triggers.planning.refusals import not_ours
from adf_triggers.planning.repairs import doomed, mending
from adf_triggers.planning.steps import Observed, Plan, Step
from adf_triggers.runtimes.stack import Stack

# Seconds to wait for a trigger's own write, which would only stop it again. It never comes if another step fails.
_PATIENCE = 5


class Repairer:
    def __init__(self, stack: Stack, plan: Plan, observed: Observed, unfinished: Unfinished) -> None:
        self.stack, self.plan, self.observed, self.unfinished = stack, plan, observed, unfinished
        self.taken: dict[str, asyncio.Event] = defaultdict(asyncio.Event)
        """Set for each record that a write has taken in hand."""
        self.withheld: Collection[str] = ()
        """The triggers that stay off until the pipelines that change with them are written."""
        self._owners = observed.owners()
        self._unmended = {one.record_id for one in plan.repairs}
        self._claiming: asyncio.Future[dict[str, StackName]] | None = None

    async def enter(self, record: Record, names: Collection[str]) -> None:
        """Put a record into the ledger, unless another stack has one of these names."""
        known = self.observed.ledger.owners() if self.observed.ledger and not self._claiming else {}
        if not self._claiming:
            steps = (key for key, step in self.plan.steps.items() if step.runtime == "factory")
            new = {key for key in (*steps, *self._owners) if key not in known}
            self._claiming = asyncio.ensure_future(claim(self.stack, new) if new else asyncio.sleep(0, {}))
        stored = self.stack.store.stored.records.get(record.id)
        names = [*names, *(one.name for one in record.generations if not stored)]  # Those that it adopts.
        for name in (name for name in names if not (stored and stored.generation(name))):
            if rival := (await asyncio.shield(self._claiming)).get(name.lower()):
                raise UserError(not_ours(name, rival))
        self.stack.store.add(record)

    async def repair(self, *, late: bool) -> None:
        stack, plan, observed = self.stack, self.plan, self.observed
        todo = {one.record_id: one for one in plan.repairs if (one.late if late else one.early)}
        writing = {step.record.id for step in plan.steps.values() if step.writes}
        if not todo:
            return
        await stack.store.refresh()
        deadline = asyncio.get_running_loop().time() + _PATIENCE

        async def mend(record_id: str) -> None:
            if record_id in writing:
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(deadline):
                        await self.taken[record_id].wait()
            for step in plan.by_record.get(record_id, []):
                await self.mend_upstreams(step)
            async with stack.lock(record_id):
                if not self.taken[record_id].is_set():
                    await self.mend(record_id)

        needs = upstreams_of([observed.records[key] for key in todo], observed.live)
        going = {key: needed for key, needed in needs.items() if key not in plan.declarations}
        failures = await in_order({key: needed for key, needed in needs.items() if key not in going}, mend)
        failures |= await in_order(going, mend, upstream_first=False)
        # Failing for these could keep the very step that mends them from running.
        for key in [key for key in failures if key in writing or (todo[key].late and not late)]:
            stack.say(observed.records[key], str(failures.pop(key)), "warning")
        raise_failures({todo[key].title: error for key, error in failures.items()})

    async def mend_upstreams(self, step: Step) -> None:
        """The service may start no trigger before those that it depends on."""
        for upstream in (self.plan.steps[key] for key in step.spec.upstreams if key in self.plan.steps):
            if (record_id := upstream.record.id) in self._unmended:
                await self.mend_upstreams(upstream)
                async with self.stack.lock(record_id):
                    if record_id in self._unmended and not self.taken[record_id].is_set():
                        with suppress(UserError):  # Its own repair reports that.
                            await self.mend(record_id)

    async def mend(self, record_id: str) -> None:
        """The caller holds the record's lock."""
        stack, plan, observed = self.stack, self.plan, self.observed
        found, seen = observed.records[record_id], observed.seen[record_id]
        is_gone = observed.ledger and record_id in observed.ledger.records.keys() - stack.store.ledger.records.keys()
        if is_gone or any(step.key in self.withheld for step in plan.by_record.get(record_id, [])):
            return
        await self.enter(found, [one.name for one in found.generations])
        record, work = stack.store.record(record_id), Work(f"{record_id}/", record_id)
        self.unfinished.note(work)
        is_deaf = False in seen.subscribed.values()
        errand = Errand(doomed=doomed(record, plan, observed), deaf=is_deaf, events_wait=seen.events_wait)
        await reconcile(
            stack, record_id, *mending(record, plan, observed, stack.now, stack.store.ledger.freeze), errand=errand
        )
        seen.subscribed, seen.events_wait = ByName(), False
        self._unmended.discard(record_id)
        self.unfinished.done(work.name)
        if any(one.key in plan.released for one in record.generations):
            await _let_go(stack, record_id)


async def _let_go(stack: Stack, record_id: str) -> None:
    """Forget a trigger and leave it as it is. Its journal goes."""
    stack.store.defer(record_id, *(e.Deleted(stack.now, one.name) for one in stack.store.record(record_id).generations))
    await reconcile(stack, record_id)


async def wind_up(stack: Stack, released: Collection[str], pipelines: Sequence[str] = ()) -> None:
    """The stack is being destroyed, and the engine has deleted the triggers that it knows. Leave nothing else."""
    await stack.store.refresh()
    records = {key: one for key, one in stack.store.ledger.records.items() if one.generations or one.journal}

    async def end(record_id: str) -> None:
        names = [one.key for one in records[record_id].generations]
        if any(name in released for name in names):
            return await _let_go(stack, record_id)
        return await reconcile(
            stack, record_id, *(e.Retired(stack.now, name) for name in names), errand=Errand(doomed=names)
        )

    needs = upstreams_of(records.values(), await stack.factory.all() if records else ByName())
    raise_failures(
        {records[key].title: error for key, error in (await in_order(needs, end, upstream_first=False)).items()}
    )
    for name in pipelines:
        await stack.service.delete("pipelines", name)
    await stack.store.delete()
