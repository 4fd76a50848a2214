"""What happens around the provider's writes. The engine's hooks call these, which only record and reconcile."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import takewhile
from typing import Literal

from adf_triggers.azure.budget import Allowance, Cost
from adf_triggers.azure.errors import AzureError, is_busy
from adf_triggers.deploy.look_ahead import LookAhead
from adf_triggers.deploy.repair import Repairer
from adf_triggers.deploy.starts import Starts
from adf_triggers.deploy.undo import Unfinished, Work, undo
from adf_triggers.kinds.specs import EventSpec, HttpSpec, Spec, TumblingSpec
from adf_triggers.ledger import events as e
from adf_triggers.ledger.record import GONE, Generation, Record
from adf_triggers.lifecycle import looking
from adf_triggers.lifecycle.reconciler import FRESH, Errand, reconcile
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName
from adf_triggers.planning.repairs import strays
from adf_triggers.planning.steps import Observed, Plan, Step
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.stack import Stack
from adf_triggers.runtimes.windows_run import history

_POLLS = 9
"""Of a subscription that takes some 20 s to come or go."""
_RETRIES, _BUSY_WAIT = 12, 5
_REFUSED = re.compile(r"(Status=|answered )4(?!08)|already existing")
_RUNNING = "TriggerEnabledCannotUpdate"


@dataclass
class Write:
    """A trigger that is between its hooks."""

    allowance: Allowance
    work: Work
    retries: int = 0


class Deploy(Repairer):
    def __init__(self, stack: Stack, plan: Plan, observed: Observed, unfinished: Unfinished) -> None:
        super().__init__(stack, plan, observed, unfinished)
        self.taken_back: Collection[str] = ()
        """The triggers whose new definition is undone if the deploy goes no further."""
        self.starts = Starts(plan)
        self._ahead = LookAhead(stack, plan, self.starts)
        self._writes = ByName[Write]()
        writes = (step for step in plan.steps.values() if step.writes)
        costs = (self._cost(one.spec, one.record, stops=one.key in self._owners) for one in writes)
        stack.client.budget.expected = sum(map(stack.client.budget.price, costs))

    def _cost(self, spec: Spec, record: Record, *, stops: bool) -> Cost:
        in_arm = self.stack.service.in_arm or isinstance(spec, HttpSpec)
        if not isinstance(spec, EventSpec):
            return Cost(in_arm * (2 + stops))
        stops |= bool(record.generations)
        declared = self.plan.declarations.get(record.id)
        keeps = record.keeps_events or (declared and declared.policy.catch_up != "none")
        # A stop and a start each have a call for the subscription. A new journal has two queues and a container.
        journal = 1 + stops + 3 * (not record.journal) if keeps else 0
        return Cost(in_arm * (3 + 2 * stops), journal, in_arm * _POLLS * (1 + stops))

    async def _admit(self, name: str, record: Record, spec: Spec, *, stops: bool) -> Write:
        if not (write := self._writes.get(name)):  # Otherwise this follows the delete of a replacement.
            allowance = await self.stack.client.budget.admit(self._cost(spec, record, stops=stops))
            work = Work(name, record.id, goes_back=name.lower() in self.taken_back)
            write = self._writes[name] = Write(allowance, work)
        return write

    def _note(self, work: Work, unanswered: Literal["stop", "write"] | None = None) -> None:
        work.unanswered = unanswered
        self.unfinished.note(work)

    def _errand(self, work: Work, allowance: Allowance | None) -> Errand:
        @contextmanager
        def stopping(name: str) -> Iterator[None]:
            work.stopping = name
            self._note(work, "stop")
            try:
                yield
            except AzureError as error:
                self._note(work, "stop" if error.maybe_done else None)
                raise
            self._note(work)

        return Errand(allowance=allowance, stopping=stopping)

    async def _take_off(self, write: Write, becoming: Spec | None, *events: e.Event, known: Live | None = None) -> None:
        self._note(write.work)
        errand = replace(
            self._errand(write.work, write.allowance),
            known=ByName({known.key: known}) if known else None,
            becoming=becoming,
            tentative=True,
            write_follows=True,
        )
        await reconcile(self.stack, write.work.record_id, *events, errand=errand)

    async def before_write(self, name: str, *, creating: bool) -> None:
        step = self.plan.steps[name]
        self.taken[step.record.id].set()
        self.starts.unbegun.discard(step.key)
        await self._finish_forerunners(step)
        async with self.stack.lock(step.record.id):
            await self.enter(step.record, [name])
            write = await self._admit(name, step.record, step.spec, stops=not creating)
            try:
                await self._prepare(step, write, creating=creating and step.runtime == "factory")
            except Exception as error:
                await self._undo(name, error)  # The engine calls no error hook for a hook that fails.
                raise

    async def _finish_forerunners(self, step: Step) -> None:
        """No hook comes for an upstream or an earlier generation that Azure already has as planned.

        A crash may have left it off, or its own `end` may be the boundary at which it is now to be succeeded.
        """
        own = takewhile(lambda one: one is not step, self.plan.by_record[step.record.id])
        for other in (*filter(None, map(self.plan.steps.get, step.spec.upstreams)), *own):
            record = self.stack.store.ledger.records.get(other.record.id)
            generation = record and record.generation(other.name)
            is_behind = generation and (generation.phase != "steady" or (other.until and not generation.until))
            if is_behind and not (other.writes or other.key in self.withheld):
                await self._finish_forerunners(other)
                await self.finish(other.name)

    async def _prepare(self, step: Step, write: Write, *, creating: bool) -> None:
        stack, work, store = self.stack, write.work, self.stack.store
        new = Generation(name=step.name, runtime=step.runtime, windows=step.windows, made=stack.now)
        reader = self._ahead if step.runtime == "factory" else stack.runtime(new)
        live = self.observed.live[step.key] if _leaves_state(step) else await reader.look(step.name)
        record = store.record(step.record.id)
        if live and step.key not in self.observed.managed and not looking.own(record, ByName({step.key: live})):
            raise UserError(f"Someone has just made a trigger named {step.name}. Adopt it, or choose another name.")
        seen, others = self.observed.seen.get(record.id), [one for one in record.generations if one.key != step.key]
        known = None
        staying = (one for one in others if one.phase != "retiring" or one.key in self.plan.steps)
        if seen and any(one.phase != "steady" and one.key not in self.withheld for one in staying):
            await self.mend(record.id)
        elif record.unlooked or (seen and seen.events_wait):  # What it missed is owed under its present definition.
            await reconcile(stack, record.id, errand=Errand(events_wait=True))
        else:
            known = live
        record = store.record(record.id)
        generation, events = record.generation(step.name), list[e.Event]()
        if not record.head:
            events += self.plan.declared(step, stack.now, store.ledger.freeze)
        if not generation or generation.phase == "making":
            if not live:
                new.draft = "ours" if step.runtime == "logic" else looking.draft_of(Live(step.name, step.spec, False))
            events.append(e.Claimed(stack.now, new))
        remade = bool(live and (creating or not live.spec.can_become(step.spec)))
        if live:
            work.was, work.deleted = live.spec.body, remade
            remakes = (live.etag or GONE) if remade else None
        else:
            remakes = GONE if generation and generation.in_service else None
        work.becoming = step.spec.body if step.runtime == "factory" else None
        work.written = self.plan.written(step, stack.now, store.ledger.freeze, running=False)
        trigger = step.wanted.trigger
        begun = e.WriteBegun(
            stack.now, step.name, step.in_place, remakes, windows=step.windows, title=step.wanted.title
        )
        begun = replace(begun, disables=not trigger.enabled, keeps_nothing=trigger.catch_up == "none")
        if step.displaces and step.after:
            work.displaced = step.after
            events.append(e.Displaced(stack.now, step.after))
        await self._take_off(write, step.spec, *events, begun, known=known)
        if live and generation and generation.started:
            self._check_boundary(step, live.spec, step.until)
        if work.displaced:
            self._check_untouched(step, work.displaced)
        if remade:
            await stack.service.delete("triggers", step.name)
        await write.allowance.hand_over()
        work.is_sent = True
        self._note(work, "write")
        self._ahead.advance()

    def _check_untouched(self, step: Step, name: str) -> None:
        """The plan took it to have run nothing. Its first window may have come since, or a person's start."""
        old, planned = self.observed.live[name].spec, step.record
        record = self.stack.store.record(planned.id)
        assert isinstance(old, TumblingSpec)
        was, now = planned.generation(name), record.generation(name)
        is_woken = record.should_run > planned.should_run or (was and now and was.started != now.started)
        if now and (now.started or record.should_run) and (is_woken or old.grid.start > self.observed.now):
            self._check_boundary(step, old, old.grid.start)

    def _check_boundary(self, step: Step, old: Spec, until: datetime | None) -> None:
        """A window that has fallen due since the plan was made would be run twice, or dropped."""
        now = self.stack.now
        if isinstance(old, TumblingSpec) and not step.waits:
            planned = until or (None if isinstance(step.spec, TumblingSpec) else old.grid.floor(self.observed.now))
            if planned and old.count_due(planned, now):
                raise UserError(
                    f"{step.wanted.title} has gone past the boundary planned for its cut-over. Deploy again."
                )

    async def after_write(self, name: str) -> None:
        if write := self._writes.get(name):
            self._note(write.work)
            if name.lower() in self.withheld:
                write.allowance.close()
            elif self.starts.can_outlast_hook(name.lower()) and not self.withheld:
                await self._hand_off(name)
            else:
                await self.finish(name)
        # Only a hook's failure keeps the engine from stopping more triggers, which might not start either.
        if self.starts.have_failed or not self.starts.unbegun:
            await self.starts.conclude()

    async def _hand_off(self, name: str) -> None:
        """What the engine does after an event trigger, such as taking away an old key, needs it to be listening."""
        listens = asyncio.Event()
        start = self.starts.add(self.finish(name, listens.set))
        if isinstance(self.plan.steps[name].spec, EventSpec):
            start.add_done_callback(lambda _: listens.set())
            await listens.wait()

    async def finish(self, name: str, catching_up: Callable[[], None] = lambda: None) -> None:
        """Azure has the step, whether or not this deploy wrote it."""
        stack, step = self.stack, self.plan.steps[name]
        await self.mend_upstreams(step)
        async with stack.lock(step.record.id):
            write = self._writes.pop(step.key, None)
            work = write.work if write else Work(step.name, step.record.id)
            self._note(work)
            try:
                await self.enter(step.record, [])
                await stack.store.refresh(FRESH)
                if write and step.verbatim and step.runtime == "factory":
                    await self._bring_up_to_date(step)
                record, running = stack.store.record(step.record.id), step.in_place if write else None
                # A Logic App may have been switched meanwhile, and a verbatim write sends the body in Pulumi's state.
                is_known = write and step.runtime == "factory" and not step.verbatim
                running = None if _leaves_state(step) else running
                known = ByName({step.name: Live(step.name, step.spec, step.in_place)}) if is_known else None
                is_last = step is self.plan.by_record[record.id][-1]
                doomed = strays(record, self.plan, self.observed) if is_last else []
                events = self.plan.written(step, stack.now, stack.store.ledger.freeze, running)
                errand = self._errand(work, write.allowance if write else None)
                errand = replace(errand, known=known, doomed=doomed, catching_up=catching_up)
                await reconcile(
                    stack, record.id, *events, *(e.Retired(stack.now, key) for key in doomed), errand=errand
                )
            finally:
                if write:
                    write.allowance.close()
            self.unfinished.done(name)

    async def _bring_up_to_date(self, step: Step) -> None:
        """The provider has sent the body in Pulumi's state, which lacks what a crashed deploy wrote."""
        if (live := await self.stack.factory.look(step.name)) and not live.spec.means_the_same(step.spec):
            if not live.spec.can_become(step.spec):
                await self.stack.service.delete("triggers", step.name)
            await self.stack.service.put("triggers", step.name, step.spec.body)

    async def attempt(self, name: str, call: Callable[[], Awaitable[object]]) -> None:
        """Make the write or the delete, where there is no provider to."""
        while True:
            try:
                await call()
                return
            except UserError as error:
                if not await self.failed(name, str(error)):
                    raise

    async def failed(self, name: str, message: str) -> bool:
        """The provider's write or delete failed. Say whether it should try again; if not, bring the trigger back."""
        if not (write := self._writes.get(name)):
            return False
        write.retries += 1
        if is_busy(message) and write.retries <= _RETRIES:
            await asyncio.sleep(_BUSY_WAIT)
            return True
        async with self.stack.lock(write.work.record_id):
            if write.work.unanswered == "write" and _REFUSED.search(message):
                self._note(write.work)  # Otherwise it was cancelled or lost, and may yet land.
            try:
                if _RUNNING in message and write.retries <= _RETRIES:  # Someone has started it since we stopped it.
                    step, now = self.plan.steps.get(name), self.stack.now
                    await self.stack.store.refresh()
                    await self._take_off(
                        write, step.spec if step else None, e.WriteBegun(now, name) if step else e.Retired(now, name)
                    )
                    self._note(write.work, "write" if step else None)
                    return True
            except UserError as error:
                message = f"{message}\n{error}"
            await self._undo(name, UserError(message))
        return False

    async def _undo(self, name: str, cause: Exception) -> None:
        if not (write := self._writes.pop(name, None)):
            return
        try:
            if name.lower() not in self.withheld or write.work.was is None or write.work.goes_back:
                await undo(self.stack, write.work, write.allowance, unstarted=True)
                if not write.work.is_awaited:
                    self.unfinished.done(name)
        except UserError as error:
            raise UserError(f"{cause}\n{name} could not be put back as it was: {error}") from error
        finally:
            write.allowance.close()

    async def before_delete(self, name: str, *, replacing: bool) -> None:
        stack, record = self.stack, self._owners.get(name)
        live = self.observed.live.get(name)
        if not record:
            if live:
                raise UserError(f"{name} belongs to another stack. Take it out of this one with `pulumi state delete`.")
            return
        step = self.plan.steps.get(name)
        if replacing and step and (why := await self._against_replacing(step)):
            raise UserError(f"{name} cannot be replaced: {why}. Leave it out of `--replace`.")
        self.taken[record.id].set()
        self._ahead.leave_out(name)
        async with stack.lock(record.id):
            await self.enter(record, [])
            generation = stack.store.record(record.id).generation(name)
            if not (generation and (live := await stack.runtime(generation).look(name))):
                return
            write = await self._admit(name, record, live.spec, stops=True)
            try:
                if replacing and step:
                    write.work.was, write.work.deleted = live.spec.body, True
                    await self._take_off(write, step.spec, e.WriteBegun(stack.now, name, remakes=live.etag or GONE))
                else:
                    await self._take_off(write, None, e.Retired(stack.now, name))
            except Exception as error:
                await self._undo(name, error)
                raise

    async def _against_replacing(self, step: Step) -> str | None:
        live, generation = self.observed.live, step.record.generation(step.name)
        if step.is_old and not isinstance(step.wanted.spec, TumblingSpec):
            return "it has windows to finish that the files no longer define"
        if dependent := next((one.name for one in live.values() if step.key in one.spec.upstreams), None):
            return f"{dependent} depends on it"  # The service would refuse the deletion.
        if not (generation and generation.windows and step.key in live and live[step.key].spec.upstreams):
            return None
        waits = (await history(self.stack.service, generation.runner)).has_left_behind(generation.windows.start)
        return "an earlier window still waits, and would be dropped" if waits else None

    async def after_delete(self, name: str, *, replacing: bool) -> None:
        if replacing or not (record := self._owners.get(name)):
            return
        async with self.stack.lock(record.id):
            if write := self._writes.pop(name, None):
                write.allowance.close()
                self.unfinished.done(name)
            if record.id in self.stack.store.ledger.records:
                self.stack.store.defer(record.id, e.Deleted(self.stack.now, name, record.id in self.plan.by_record))
                await reconcile(self.stack, record.id)


def _leaves_state(step: Step) -> bool:
    """Its write neither starts nor stops it, and so needs no look. A stop in the portal stands, and is noted later."""
    return step.in_place and step.runtime == "factory"
