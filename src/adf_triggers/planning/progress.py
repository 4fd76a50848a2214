"""How far the windows of a trigger's generations have got, and which they still owe."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from adf_triggers.azure.service import RETENTION
from adf_triggers.kinds.grid import Grid
from adf_triggers.kinds.specs import TumblingSpec
from adf_triggers.ledger.record import Generation, Record, Runner
from adf_triggers.planning.cutover import Member, needed_until
from adf_triggers.planning.steps import Observed, Plan, Step
from adf_triggers.runtimes.windows_run import History


@dataclass(frozen=True)
class Context:
    """What the plans of all the stack's triggers share. Names are in lower case."""

    observed: Observed
    plan: Plan
    stack: str
    owners: Mapping[str, Record]
    dependents: Mapping[str, list[str]]
    """The live triggers that depend on each."""
    members: Mapping[str, Member]
    """The stack's tumbling triggers that stay tumbling, by their present names."""


def written_end(generation: Generation, live: TumblingSpec) -> datetime | None:
    """A boundary is recorded before its write. If that failed, the windows have gone on past it."""
    return generation.until if generation.until and live.end and live.end <= generation.until else None


class Progress:
    def __init__(self, record: Record, context: Context) -> None:
        self._record, self._context = record, context
        self._observed, self._now = context.observed, context.observed.now

    def tumbling(self, generation: Generation) -> TumblingSpec | None:
        live = self._observed.live.get(generation.key)
        return live.spec if live and isinstance(live.spec, TumblingSpec) else None

    def history(self, generation: Generation) -> History:
        """A window past its end was begun before that was written, and is its successor's to run."""
        live, is_gone = self.tumbling(generation), any(one is generation for one in self._record.ended)
        has_ended = is_gone or (live and written_end(generation, live))
        runner = generation.runner._replace(until=generation.until if has_ended else None)
        return self._context.plan.history(runner, self._observed)

    def last_due(self, generation: Generation, live: TumblingSpec) -> datetime:
        """The end of the last window that it owes if its type changes now."""
        return written_end(generation, live) or live.grid.floor(min(live.end or self._now, self._now))

    def owes(self, generation: Generation, live: TumblingSpec, until: datetime) -> bool:
        """Whether a window that ends by then has still to be run."""
        history = self.history(generation)
        if history.reached is None and self._observed.is_running(generation.name) and self._now > until + RETENTION:
            return False
        unrun = live.ending(until).count_due(history.resume_at(live.grid.start), until + RETENTION)
        return bool(unrun) or history.has_left_behind(live.grid.start)

    def is_done(self, generation: Generation) -> bool:
        live, until = self.tumbling(generation), generation.until
        if not live or (generation.phase == "retiring" and (not until or self._record.supersedes(generation))):
            return True
        if not until or self._now < until:
            return False
        owners = self._context.owners
        ending = (
            owners[key].generation(key) if key in owners else None
            for key in self._context.dependents.get(generation.key, [])
        )
        is_awaited = not all(one and one is not owners[one.key].head and self.is_done(one) for one in ending)
        return not (is_awaited or self.owes(generation, live, until) or self.history(generation).unfinished)

    def awaited_until(self, head: Generation) -> datetime | None:
        """How far its windows must go on for the old generations that depend on it."""
        context, ends = self._context, []
        for key in context.dependents.get(head.key, []):
            ending = context.plan.steps.get(key) or (key in context.owners and context.owners[key].generation(key))
            if ending and ending.until and isinstance(spec := self._observed.live[key].spec, TumblingSpec):
                ends.append(needed_until(spec.grid, ending.until, spec.dependencies)[head.key])
        return max(ends, default=None)

    def is_stranded(self, head: Generation) -> bool:
        """Whether it waits for a trigger that is replaced, having never run."""
        owners, plan = self._context.owners, self._context.plan
        upstreams = (key for key in self._observed.live[head.key].spec.upstreams if key in owners)
        return any(owners[key].id in plan.by_record and key not in plan.steps for key in upstreams)

    def is_untouched(self, head: Generation, old: Grid) -> bool:
        """Whether it has run no window and is not about to, so that it can simply be replaced."""
        if old.start > self._now:
            return True
        if self.is_stranded(head):
            return not self.history(head).reached
        is_on = self._observed.is_running(head.name) or self._record.should_run
        return not (is_on or head.started or self.history(head).reached)

    def first_unrun(self, gone: Generation) -> datetime:
        """One that was removed during a cut-over takes up the old windows that it had left."""
        assert gone.windows
        reached = self.history(gone)
        before = next((one for one in self._record.ended if one.until == gone.windows.start), None)
        if not reached.reached and before and before.windows:
            is_remembered = self.history(before).reached or before.windows.start > self._now - RETENTION
            if is_remembered:
                return self.first_unrun(before)
        return reached.resume_at(gone.windows.start)

    def first_free(
        self, grid: Grid, begin: datetime, *, until: datetime | None = None, but: Generation | None = None
    ) -> datetime:
        """Where windows from `begin` to `until` must begin instead, so as to repeat none that ran under any name.

        The runs tell, whatever deploys were cut short.
        """
        record, ceased = self._record, self._record.tumbled_until
        if ceased and ceased < self._now - RETENTION:  # The service has forgotten those runs.
            begin = max(begin, grid.floor(ceased))
        runners = [Runner(name, record.made, min(went, until or went)) for name, went in record.former_names.items()]
        runners += [one.runner._replace(until=until) for one in record.generations if one is not but]
        return max([begin, *(self._context.plan.history(one, self._observed).resume_at(begin) for one in runners)])

    def made_due(self, step: Step) -> int:
        """The past windows that would run because of this deploy, whatever in it makes them due."""
        record, spec, live = self._record, step.spec, self._observed.live.get(step.key)
        if not isinstance(spec, TumblingSpec) or not (step.wanted.trigger.enabled or record.overridden):
            return 0
        owed, generation = spec.count_due(spec.grid.start, self._now), record.generation(step.name)
        if not live:
            return 0 if record.halts and record.enabled else owed  # `start` and `resume` ask for themselves.
        if not (
            generation and generation.in_service and isinstance(live.spec, TumblingSpec) and live.spec.can_become(spec)
        ):
            return owed
        if record.enabled or record.overridden:
            return owed - live.spec.count_due(spec.grid.start, self._now)
        return owed and spec.count_due(self.history(generation).resume_at(spec.grid.start), self._now)
