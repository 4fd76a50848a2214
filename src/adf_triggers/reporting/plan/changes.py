"""One change for each trigger that a deploy touches."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from adf_triggers.catchup.schedules import as_deployed
from adf_triggers.kinds.specs import EventSpec, HttpSpec, ScheduleSpec, TumblingSpec
from adf_triggers.kinds.words import listed
from adf_triggers.ledger import secret_uses
from adf_triggers.ledger.record import Policy, Record
from adf_triggers.ledger.transitions import apply
from adf_triggers.lifecycle.decisions import head_of
from adf_triggers.model.fields import Json
from adf_triggers.model.names import same_name
from adf_triggers.planning import repairs
from adf_triggers.planning.cutover import same_boundaries
from adf_triggers.planning.fingerprints import fingerprints
from adf_triggers.planning.rehearsal import Outcome, is_written, rehearse
from adf_triggers.planning.steps import Repair
from adf_triggers.planning.whole import Whole
from adf_triggers.reporting.plan import periods, wrappers
from adf_triggers.reporting.plan.dates import differing_days
from adf_triggers.reporting.plan.differences import Teller, Version, readable
from adf_triggers.reporting.plan.periods import day_in_words, moment_in_words
from adf_triggers.runtimes.windows_run import History

Action = Literal["create", "update", "rename", "cut-over", "remove", "adopt", "restore", "start", "stop"]
OVERWRITES = "it was edited outside adf-triggers, and this overwrites that edit"


@dataclass(frozen=True)
class Change:
    name: str
    action: Action
    summary: str
    warnings: list[str] = field(default_factory=list)
    outcome: Outcome | None = None
    interrupts: bool = False
    """Whether the deploy stops it while it runs, for a moment or for good."""


def trigger_changes(whole: Whole, service_id: str, generated: Mapping[str, Json]) -> list[Change]:
    """`generated` has the wrappers as the deploy leaves them, by name in lower case."""
    plan, observed = whole.plan, whole.observed
    records = observed.records | {key: steps[-1].record for key, steps in plan.by_record.items()}
    unread = {name.lower() for name in whole.project.unreadable}
    mends = {repair.record_id: repair for repair in plan.repairs}
    found = (
        _Trigger(record, whole, service_id, generated, mends.get(key)).change()
        for key, record in records.items()
        if record.title.lower() not in unread
    )
    return sorted(filter(None, found), key=lambda change: change.name.lower())


class _Trigger:
    def __init__(
        self,
        record: Record,
        whole: Whole,
        service_id: str,
        generated: Mapping[str, Json],
        repair: Repair | None,
    ) -> None:
        self._record, self._whole, self._plan, self._observed = record, whole, whole.plan, whole.observed
        self._service_id, self._generated, self._repair = service_id, generated, repair
        self._steps = self._plan.by_record.get(record.id, [])
        self._interrupts = False
        self._title = self._steps[-1].wanted.title if self._steps else record.title
        self._live = head_of(record, seen.live) if (seen := self._observed.seen.get(record.id)) else None

    def change(self) -> Change | None:
        record, steps = self._record, self._steps
        if any(one.key in self._plan.released for one in record.generations):
            return Change(self._title, "update", "leaves the stack, and stays in Azure as it is")
        goes = any(one.key not in self._plan.steps for one in record.generations)
        if not (goes or self._repair or self._rewrites_wrapper() or any(is_written(one, self._plan) for one in steps)):
            return None
        outcome, teller = rehearse(record, self._plan, self._observed), self._teller()
        # An earlier generation that is stopped only to be deleted has no windows left.
        is_on = bool(self._live and self._live.running)
        self._interrupts = any(
            name not in outcome.deletes or (is_on and self._live and name == self._live.name) for name in outcome.stops
        )
        if not steps:
            what = (
                f"{teller.describe(readable(as_deployed(record, self._live.spec), self._observed.now))}; "
                if self._live
                else ""
            )
            fate = "is stopped and deleted" if self._interrupts else "is deleted" if self._live else "is gone already"
            return (
                Change(self._title, "remove", what + fate, [], outcome, self._interrupts) if outcome.deletes else None
            )
        edits, chores = list(self._edits(teller, outcome)), self._repair.chores if self._repair else []
        if not (action := self._action(outcome, is_edited=bool(edits), has_chores=bool(chores))):
            return None
        parts = [*self._opening(action, teller), *edits, *self._windows(outcome), *self._run_state(action, outcome)]
        summary = "; ".join([*parts, *(f"will {chore}" for chore in chores)])
        return Change(self._title, action, summary, list(self._warnings(teller, outcome)), outcome, self._interrupts)

    def _teller(self) -> Teller:
        project, ledger = self._whole.project, self._observed.ledger
        declared = self._steps[-1].wanted.declared if self._steps else None
        uses = {*((ledger and ledger.secrets) or ()), *(secret_uses.uses_of(declared) if declared else ())}
        is_discreet = bool(uses & {*map(secret_uses.of_trigger, (self._title, self._record.title))})
        is_discreet |= bool(project.secrets and self._live and not ledger)  # Nothing says where secrets were.
        return Teller(declared.trigger if declared else None, self._service_id, project.mask, uses, is_discreet)

    def _versions(self) -> tuple[Version | None, Version]:
        now, live = self._observed.now, self._live
        new = readable(self._steps[-1].spec, now)
        found = self._observed.pipelines.get(wrappers.wrapper_name(live.spec)) if live else None
        old = (
            Version(readable(as_deployed(self._record, live.spec), now), found["properties"] if found else None)
            if live
            else None
        )
        return old, Version(new, self._generated.get(wrappers.wrapper_name(new)))

    def _rewrites_wrapper(self) -> bool:
        if not (self._steps and self._steps[-1].wanted.wrapper):
            return False
        old, new = self._versions()
        return bool(old and new.wrapper and (not old.wrapper or wrappers.is_rewritten(old.wrapper, new.wrapper)))

    def _is_edited_outside(self) -> bool:
        record, head, live = self._record, self._record.head, self._live
        is_settled = head and head.phase == "steady" and not head.until and record.digest
        return bool(is_settled and live and fingerprints(live.spec)[0] != record.digest)

    def _action(self, outcome: Outcome, *, is_edited: bool, has_chores: bool) -> Action | None:
        record, last, ledger = self._record, self._steps[-1], self._observed.ledger
        if not record.head:
            return "create"
        if not (ledger and record.id in ledger.records) and record.head.key not in self._observed.managed:
            return "adopt"
        if not same_name(record.title, self._title):
            return "rename"
        if last.after and any(one.is_old and one.key == record.head.key for one in self._steps):
            return "cut-over"
        is_as_deployed = last.writes and record.digest == last.fingerprints[0]
        if not self._live or (is_as_deployed and self._is_edited_outside()):
            return "restore"
        if outcome.writes or is_edited:
            return "update"
        if outcome.starts or self._interrupts:
            return "start" if outcome.starts else "stop"
        return "update" if outcome.deletes else "restore" if has_chores else None

    def _opening(self, action: Action, teller: Teller) -> Iterator[str]:
        record = self._record
        if action == "create" or not self._live:
            yield teller.describe(self._versions()[1].spec)
        if action == "create" and record.removed and record.last:
            yield f"comes back after its removal on {day_in_words(record.removed)}"
        elif action == "adopt":
            yield "joins the stack"
        elif action == "rename":
            yield f"{record.title} -> {self._title}"
        if record.head and not self._live:
            yield "was deleted outside adf-triggers, and is made again"

    def _edits(self, teller: Teller, outcome: Outcome) -> Iterator[str]:
        (old, new), last, rewrites = self._versions(), self._steps[-1], self._rewrites_wrapper()
        if not old:
            return
        found = teller.differences(old, new) if last.writes or (rewrites and old.wrapper) else []
        found += self._policy(outcome.record.policy)
        was, will = old.spec, new.spec
        if isinstance(was, TumblingSpec) and isinstance(will, TumblingSpec) and was.every == will.every:
            is_moved = not same_boundaries(was.grid, will.grid) or (last.name in outcome.deletes)
            moments = " -> ".join(moment_in_words(one.grid.start) for one in (was, will))
            found += [f"its windows are counted from {moments} UTC"] if is_moved and not teller.is_discreet else []
        if self._record.title != self._title and same_name(self._record.title, self._title):
            found.append(f"{self._record.title} -> {self._title}")
        found += [] if teller.is_discreet else differing_days(old, new, self._observed.now)
        if isinstance(was, ScheduleSpec) and isinstance(will, ScheduleSpec) and outcome.record.should_run:
            found += [] if teller.is_discreet else filter(None, [periods.next_run(was, will, self._observed.now)])
        yield from found
        if found or self._record.title != self._title:
            return
        if last.name in outcome.writes:
            yield self._other_edit()
        elif rewrites:
            gate = outcome.record.policy.gate
            yield "the pipeline generated for it is written again" + f", with its `{gate}`" * bool(gate)

    def _other_edit(self) -> str:
        last = self._steps[-1]
        if not last.writes:
            return "is written again, although Azure has the change already"
        if isinstance(last.spec, HttpSpec):
            return f"its {'callers' if last.spec.form == 'request' else 'connection'} or secrets change"
        if self._live and self._live.spec.upstreams != last.spec.upstreams:
            return "follows the triggers that it depends on"
        return "is written again"

    def _policy(self, new: Policy) -> Iterator[str]:
        old, records = self._record.policy, (*self._observed.records.values(), *self._plan.records.values())
        if old.catch_up != new.catch_up and "http" not in (old.kind, new.kind):
            yield f"catchUp: {old.catch_up} -> {new.catch_up}"
        if old.gate != new.gate:
            gates = ((old.gate, "is taken out"), (new.gate, "is added"))
            yield from (f"{gate} {verb}" for gate, verb in gates if gate not in (None, "after"))
        if old.awaited != new.awaited:
            yield f"{'other triggers now run' if new.awaited else 'no trigger runs any more'} after it"
        if old.stops != new.stops:
            titles = {one.id: one.title for one in records}
            titles |= {key: one.title for key, one in self._plan.declarations.items()}
            yield "stopOnFailure: " + " -> ".join(
                listed(titles.get(key, key) for key in one.stops) for one in (old, new)
            )
        if old.horizon and new.horizon and old.horizon != new.horizon:
            yield f"its calendar now reaches to {new.horizon}"
        if old.expect != new.expect:
            yield f"expect {'is added' if not old.expect else 'changes' if new.expect else 'is taken out'}"

    def _windows(self, outcome: Outcome) -> Iterator[str]:
        now, past = self._observed.now, 0
        for step in (one for one in self._steps if one.writes and isinstance(one.spec, TumblingSpec)):
            assert isinstance(step.spec, TumblingSpec)
            start = step.spec.grid.start
            if step.is_old and step.until:
                yield f"the old windows end at {moment_in_words(step.until)} UTC"
            elif step.until:
                count = "one window" if step.spec.grid.boundary(1) == step.until else "windows"
                yield f"{count} from {moment_in_words(start)} to {moment_in_words(step.until)} UTC in between"
            if step.key not in self._observed.live or step.name in outcome.deletes:
                past += step.spec.count_due(start, now) if step.name in outcome.starts else 0
        if past:
            yield f"runs {past:,} past window{'s' * (past > 1)}"
        head = self._record.head
        for name in outcome.deletes:
            if name not in outcome.writes and not (head and same_name(head.name, name)):
                yield f"deletes its earlier version {name}, which has nothing left to run"

    def _run_state(self, action: Action, outcome: Outcome) -> Iterator[str]:
        after, last, was_on = outcome.record, self._steps[-1], bool(self._live and self._live.running)
        if self._interrupts and outcome.starts and was_on:
            yield self._interruption(outcome)
        elif action in ("start", "stop"):
            yield repairs.why_switched(self._record, after)
        elif outcome.starts:
            yield f"starts ({repairs.why_switched(self._record, after)})" if self._live else "starts"
        elif was_on and not after.should_run:
            yield f"stops ({repairs.why_switched(self._record, after)})"
        elif was_on:
            yield "keeps running"
        elif not last.wanted.trigger.enabled:
            yield "stays off (enabled: false)"
        else:
            yield (
                "stays off (the stack is frozen)" if self._observed.freeze and "paused" in after.halts else "stays off"
            )

    def _interruption(self, outcome: Outcome) -> str:
        last, joint = self._steps[-1], self._whole.joint
        if last.key in joint.written:
            length = f"stops until the pipeline {listed(sorted(joint.pipelines))} is published"
        else:
            length = "stops briefly" if isinstance(last.spec, EventSpec) else "stops for seconds"
        return length + ", and its events are kept" * outcome.record.keeps_events

    def _warnings(self, teller: Teller, outcome: Outcome) -> Iterator[str]:
        upstreams = (self._plan.steps.get(key) for key in self._steps[-1].spec.upstreams if outcome.starts)
        for step in filter(None, upstreams):
            if not apply(step.record, *self._plan.declared(step, self._observed.now, self._observed.freeze)).should_run:
                yield f"it may fail to start, since {step.wanted.title}, which it depends on, is off"
        if not (live := self._live):
            return
        first, last, now, after = self._steps[0], self._steps[-1], self._observed.now, outcome.record
        old, new = readable(as_deployed(self._record, live.spec), now), readable(last.spec, now)
        if last.writes and self._is_edited_outside():
            yield OVERWRITES
        goes_on = live.running and after.should_run
        if goes_on and isinstance(old, ScheduleSpec) and isinstance(new, ScheduleSpec):
            odd = periods.irregularity(old, new, now, (teller.zone(old), teller.zone(new)))
            yield from ["a period gets no run, or an extra one" if teller.is_discreet else odd] if odd else []
        if goes_on and live.name in outcome.stops and after.policy.catch_up == "none":
            yield "what comes while it is stopped gets no run"
        if isinstance(old, TumblingSpec) and isinstance(first.spec, TumblingSpec) and live.name in outcome.deletes:
            past = (gone := first.record.generation(live.name)) and self._observed.histories.get(gone.runner)
            reached = (past or History()).resume_at(old.grid.start)
            if not first.is_old and reached < min(start := first.spec.grid.start, now):
                yield f"no run for the windows from {moment_in_words(reached)} to {moment_in_words(start)} UTC"
