"""Planning one declared trigger: which triggers in the factory stand for it, and how each gets there.

Usually that is one, under its own name. A rename makes two for a moment. A tumbling trigger whose windows change
has generations, `name`, `name--2` and so on, each of which stays until its last window is done.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import count

from adf_triggers.azure.service import RETENTION
from adf_triggers.kinds.grid import Grid
from adf_triggers.kinds.specs import TumblingSpec
from adf_triggers.kinds.tumbling import FLOOD_LIMIT, flood_refusal
from adf_triggers.ledger.record import Generation, Halt, Record, Windows
from adf_triggers.model.findings import Severity, UserError
from adf_triggers.model.times import as_utc, format_moment
from adf_triggers.planning.cutover import Stretch, group_boundary, same_boundaries, stretches, waits_before
from adf_triggers.planning.identity import family
from adf_triggers.planning.progress import Context, Progress, written_end
from adf_triggers.planning.steps import Step
from adf_triggers.planning.wanted import Wanted


def wanted_grid(wanted: Wanted, head: Generation) -> Grid:
    """An adopted trigger's boundaries stand, unless its definition names others."""
    tumbling = wanted.trigger.tumbling
    assert tumbling
    assert isinstance(wanted.spec, TumblingSpec)
    is_pinned = head.windows and head.windows.pinned and tumbling.start is None and tumbling.at is None
    return replace(wanted.spec.grid, start=head.windows.start) if is_pinned and head.windows else wanted.spec.grid


class Generations:
    def __init__(self, wanted: Wanted, record: Record, context: Context) -> None:
        self._wanted, self._record, self._context = wanted, record, context
        self._observed, self._now, self._progress = context.observed, context.observed.now, Progress(record, context)
        tumbling = wanted.trigger.tumbling
        self._declared_start = as_utc(tumbling.start) if tumbling and tumbling.start else None

    def steps(self) -> list[Step]:
        """The last of them is the trigger as declared."""
        steps = self._steps()
        present = next(step for step in steps if not step.is_old)
        for gone in self._record.ended if present.windows else ():
            if gone.until and present.windows and gone.until <= present.windows.start:
                steps[:0] = self._rest_of(gone, self._free_name([step.name for step in steps]))
        self._guard_against_flood(steps)
        self._guard_end(steps)
        return steps

    def guard_due_windows(self) -> None:
        """For one that becomes a Logic App, which takes over at once."""
        for one in self._record.generations:
            live = self._progress.tumbling(one) if one.in_service and self._record.has_run else None
            if live and self._progress.owes(one, live, self._progress.last_due(one, live)):
                advice = "Give it an `end`, let them run, and then change its type."
                self._find("cut-over", f"it has windows that are due, which a Logic App cannot run. {advice}")
                return

    def _steps(self) -> list[Step]:
        record, spec = self._record, self._wanted.spec
        head, last = record.head, record.last
        overtaken_at = self._overtaken_at(head)
        if not head or overtaken_at or (last and last.follows(head)):  # A removal was cut short, and left an older one.
            return self._without_head(overtaken_at)
        older = [one for one in record.generations if one is not head and one.until and one.was_written]
        ending = self._last_windows(older)
        live = self._progress.tumbling(head)
        if isinstance(spec, TumblingSpec) and (live or (head.windows and head.key not in self._observed.live)):
            follows_a_run = any(one.started for one in record.generations if one is not head)
            return ending + self._change_windows(head, has_past=bool(older or record.former_names) or follows_a_run)
        return self._change_otherwise(head, ending)

    def _without_head(self, overtaken_at: datetime | None) -> list[Step]:
        """It is new or it returns. Only generations that end are left of it, if any."""
        record, last = self._record, self._record.last
        ending = self._last_windows(one for one in record.generations if one.in_service)
        has_windows = isinstance(self._wanted.spec, TumblingSpec) and last and last.windows and record.has_run
        # One whose first window still lay ahead when it went has nothing to take up.
        if has_windows and last and not (record.removed and self._progress.first_unrun(last) > record.removed):
            return ending + self._restore(last, self._own_name(), None)
        return ending + self._begin_anew(ending, self._own_name(), start=overtaken_at)

    def _change_otherwise(self, head: Generation, ending: list[Step]) -> list[Step]:
        """It is no tumbling trigger before this deploy, or none after it."""
        record, live = self._record, self._progress.tumbling(head)
        until = max((step.until for step in ending if step.until), default=self._now)
        if until > self._now and record.policy.kind != self._wanted.spec.kind:
            self._find("cut-over", f"its cut-over ends at {format_moment(until)}. Change its type after that.")
        elif foreign := self._foreign_dependents(head):
            self._find("cut-over", f"its type cannot change: {foreign}.")
        elif live and record.has_run and self._progress.owes(head, live, until := self._progress.last_due(head, live)):
            return [*ending, self._ending(head, until), self._begin(self._free_name([]), head.name)]
        return ending + self._begin_anew(ending, *self._place(head, remade=True))

    def _overtaken_at(self, head: Generation | None) -> datetime | None:
        """How far a successor has got, of one that ended at a cut-over."""
        if not (head and head.until and isinstance(spec := self._wanted.spec, TumblingSpec)):
            return None
        reached = self._progress.first_free(spec.grid, head.until, but=head)
        return reached if reached > head.until else None

    def _foreign_dependents(self, head: Generation) -> str | None:
        foreign = [key for key in self._context.dependents.get(head.key, []) if key not in self._context.owners]
        return f"{', '.join(foreign)}, which is not this stack's, depends on it" if foreign else None

    def _begin_anew(
        self, ending: list[Step], name: str, after: str | None = None, start: datetime | None = None
    ) -> list[Step]:
        """The definition as it stands, less the windows of any earlier time as a tumbling trigger."""
        spec = self._wanted.spec
        if isinstance(spec, TumblingSpec):
            begin = max([start or spec.grid.start, *(step.until for step in ending if step.until)])
            if (begin := self._progress.first_free(spec.grid, begin)) != spec.grid.start:
                return self._take_up(name, spec.grid, begin, after)
        return [self._begin(name, after)]

    def _is_renamed(self, head: Generation) -> bool:
        return head.runtime != "factory" or self._wanted.key not in (head.key, family(head.name))

    def _own_name(self) -> str:
        """Its title, unless something else of the stack's still has that name."""
        owner, own = self._context.owners.get(self._wanted.key), self._record.generation(self._wanted.key)
        in_use = owner and (owner.id != self._record.id or (own and own.in_service))
        return self._free_name([]) if in_use else self._wanted.title

    def _place(self, head: Generation, *, remade: bool = False) -> tuple[str, str | None]:
        """The name for a trigger that replaces `head`, and the name that it takes over from."""
        if self._is_renamed(head):
            return self._own_name(), head.name
        if remade and head.key in self._context.dependents:  # The service deletes nothing that is depended on.
            return self._free_name([]), head.name
        return head.name, None

    def _free_name(self, taken: list[str]) -> str:
        # A name's old runs stay on record, and would be taken for the new trigger's.
        used = {*self._context.owners, *map(str.lower, [*taken, *self._record.former_names])}
        used |= {*self._observed.live, *self._observed.managed}
        used -= {one.key for one in self._record.generations if one.phase == "making"} - {*map(str.lower, taken)}
        names = (self._wanted.title if number == 1 else f"{self._wanted.title}--{number}" for number in count(1))
        return next(name for name in names if name.lower() not in used)

    def _begin(self, name: str, after: str | None = None) -> Step:
        """The definition as it stands, with no earlier windows to join."""
        spec = self._wanted.spec
        windows = (
            Windows(start=spec.grid.start, declared_start=self._declared_start)
            if isinstance(spec, TumblingSpec)
            else None
        )
        return Step(name, self._wanted, self._record, spec, windows, after)

    def _stretch(self, name: str, stretch: Stretch, after: str | None = None) -> Step:
        spec, head = self._wanted.spec, self._record.head or self._record.last
        assert isinstance(spec, TumblingSpec)
        spec = spec.on(stretch.grid)
        if stretch.until:
            spec = spec.ending(stretch.until).without_waiting_for_itself()  # A bridge has no earlier window.
        known = head and head.windows
        is_same = known and head and head.name == name and known.start == stretch.grid.start
        declared = known.declared_start if known and is_same else self._declared_start
        windows = Windows(
            start=stretch.grid.start, until=stretch.until, declared_start=declared, pinned=bool(known and known.pinned)
        )
        return Step(name, self._wanted, self._record, spec, windows, after)

    def _last_windows(self, generations: Iterable[Generation]) -> list[Step]:
        """What is left to run of those that end at a cut-over."""
        steps = []
        for old in generations:
            if old.until and not self._progress.is_done(old):
                steps.append(self._ending(old, old.until))
            elif old.key not in self._observed.live and not self._record.supersedes(old):
                steps += self._rest_of(old, old.name)
        return steps

    def _rest_of(self, gone: Generation, name: str) -> list[Step]:
        """One that was deleted too soon took its definition along, so one window of the new stands for the rest."""
        spec, until, start = self._wanted.spec, gone.until, self._declared_start
        if not (gone.windows and until and self._now < until + RETENTION and isinstance(spec, TumblingSpec)):
            return []
        is_skipped = start and start != gone.windows.declared_start and start >= until and gone in self._record.ended
        unrun = self._progress.history(gone).resume_at(gone.windows.start)
        if is_skipped or (begin := self._progress.first_free(spec.grid, unrun, until=until)) >= until:
            return []
        spec = spec.on(Grid("Minute", (until - begin) // timedelta(minutes=1), begin)).ending(until)
        windows = gone.windows.model_copy(update={"start": begin})
        return [Step(name, self._wanted, self._record, spec.without_dependencies(), windows, is_old=True)]

    def _ending(self, generation: Generation, until: datetime) -> Step:
        """An old generation finishes its windows as it was defined when they began."""
        live = self._progress.tumbling(generation)
        assert live
        windows = (generation.windows or Windows(start=live.grid.start)).model_copy(update={"until": until})
        return Step(generation.name, self._wanted, self._record, live.ending(until), windows, is_old=True)

    def _change_windows(self, head: Generation, *, has_past: bool) -> list[Step]:
        new, live, start = wanted_grid(self._wanted, head), self._progress.tumbling(head), self._declared_start
        if not live:
            return self._restore(head, *self._place(head))
        if head.until and live.end == head.until and self._wanted.spec.upstreams and not live.upstreams:
            # It runs windows that can wait for nothing, and its successor was never made.
            return [self._ending(head, head.until), *self._take_up(self._free_name([]), new, head.until, head.name)]
        old, ends = live.grid, {} if self._is_over(head, live) else self._upstream_ends(head)
        moved = start is not None and start not in (head.windows and head.windows.declared_start, old.start)
        changed = self._is_renamed(head) or not same_boundaries(old, new)
        awaits_old_windows = bool(ends) and waits_before(self._context.members[head.key], ends)
        is_followed = any(head.key in one.follows for one in self._context.members.values())
        needs_bridge = (has_past or ends) and new.floor(old.start) != old.start  # No dependent can wait for one.
        is_needed = self._progress.awaited_until(head) or (is_followed and needs_bridge)
        is_replaceable = not (awaits_old_windows or is_needed)
        disabled = not self._record.enabled and not self._observed.is_running(head.name)
        skips = disabled and moved and start and start > self._progress.history(head).resume_at(old.start)
        if (changed or moved or ends) and is_replaceable and self._progress.is_untouched(head, old):
            return self._replace(head, old, new if ends or (has_past and not skips) else None)
        if skips:
            return [self._begin(*self._place(head, remade=True))]  # That is how to do without a backlog.
        if changed or ends:
            return self._cut_over(head, live, new, ends)
        if moved:
            advice = "its windows stay as they are. To run earlier ones, use `adf-triggers backfill`."
            self._find("tumbling-start-ignored", f"`start` moved after windows had run, so {advice}", "warning")
        return [self._stretch(head.name, Stretch(old))]

    def _replace(self, head: Generation, old: Grid, joined: Grid | None) -> list[Step]:
        """It has run no window. The `joined` ones begin where it would have; with none, its definition says where."""
        (name, after), waits = self._place(head, remade=True), self._progress.is_stranded(head)
        if waits and joined and not after and joined.floor(old.start) != old.start:
            # Edited into a bridge, it would keep the windows that wait, and run those past its end too.
            name, after = self._free_name([]), head.name
        steps = self._join(name, joined, old.start, after) if joined else [self._begin(name, after)]
        steps[0].displaces, steps[0].waits = bool(after), waits
        return steps

    def _is_over(self, head: Generation, live: TumblingSpec) -> bool:
        """Whether it has run its last window, and so has none to wait for an upstream's old ones."""
        spec = self._wanted.spec
        end = spec.end if isinstance(spec, TumblingSpec) and spec.end == live.end and spec.upstreams else None
        return bool(end and end <= self._now and not self._progress.owes(head, live, end))

    def _upstream_ends(self, head: Generation) -> dict[str, datetime]:
        """When each generation ends that it waits for now, and whose successor it is to wait for."""
        member, steps = self._context.members.get(head.key), self._context.plan.steps
        return {
            key: until for key in (member.follows if member else ()) if key in steps and (until := steps[key].until)
        }

    def _restore(self, gone: Generation, name: str, after: str | None) -> list[Step]:
        """It was deleted. Made again from its old start, it would run every window again."""
        assert gone.windows
        grid, start = wanted_grid(self._wanted, gone), self._declared_start
        begin = self._progress.first_free(grid, self._progress.first_unrun(gone))
        if self._record.removed and start and start != gone.windows.declared_start:
            begin = max(begin, start)
        if self._wanted.spec.upstreams and self._progress.history(gone).unfinished:
            what = "it was deleted with earlier windows that had failed or were still waiting, and does not run those"
            self._find("unfilled-gap", f"{what}. `adf-triggers backfill --failed` does.", "warning")
        return self._take_up(name, grid, begin, after)

    def _take_up(self, name: str, new: Grid, begin: datetime, after: str | None) -> list[Step]:
        """The steps from `begin`, which may lie before the present start of an upstream."""
        steps = self._join(name, new, begin, after)
        spec = steps[-1].spec
        assert isinstance(spec, TumblingSpec)
        starts = {key: one.windows.start for key, one in self._upstream_heads().items() if one.windows}
        # Windows before those starts would wait for ones that were run by a trigger that is gone.
        *bridges, main = steps
        for bridge in bridges:
            assert isinstance(bridge.spec, TumblingSpec)
            if bridge.spec.start_after_upstreams(starts) != bridge.spec.grid.start:
                bridge.spec = bridge.spec.without_dependencies()
        if (until := spec.start_after_upstreams(starts)) == spec.grid.start:
            return steps
        behind = self._stretch(main.name, Stretch(spec.grid, until), main.after)
        behind.spec = spec.ending(until).without_dependencies()
        successor = self._free_name([step.name for step in steps])
        return [*bridges, behind, self._stretch(successor, Stretch(replace(new, start=until)), main.name)]

    def _cut_over(self, head: Generation, live: TumblingSpec, new: Grid, ends: dict[str, datetime]) -> list[Step]:
        context, spec = self._context, self._wanted.spec
        assert isinstance(spec, TumblingSpec)
        start = self._declared_start
        fresh_start = start if start and live.end and live.end <= start else None  # No window lies in between.
        until = written_end(head, live) or fresh_start
        starts = {key: start for key, one in self._upstream_heads().items() if (start := one.undeclared_start)}
        bounds = [self._progress.awaited_until(head), *spec.first_met(starts)]
        soonest = max([self._now, *(one - timedelta.resolution for one in bounds if one)])
        older = {one.key for one in self._record.generations} - {head.key}
        if behind := [key for key, one in context.members.items() if one.follows & older]:
            why = f"{', '.join(behind)} has not followed its last cut-over, which was interrupted"
            advice = "First deploy it as it was then declared."
            self._find("cut-over", f"its size, start or name cannot change yet: {why}. {advice}")
            return [self._stretch(head.name, Stretch(live.grid))]
        if foreign := self._foreign_dependents(head):
            why = foreign
        elif until := until or group_boundary(head.key, context.members, ends, soonest):
            if ends:  # Windows may have run ahead of the upstream's under another offset.
                until = self._progress.history(head).resume_at(until)
            # Its old windows go on to the boundary, also past an `end` that has since been moved.
            last = live.ending(until) if until == fresh_start else live.ending_at(until)
            ending = replace(self._ending(head, until), spec=last, waits=bool(ends))
            return [ending, *self._join(None, new, until, head.name)]
        else:
            why = "it has no boundary at which both it and the triggers that it is linked to can change over"
        self._find(
            "cut-over",
            f"its size, start or name cannot change: {why}. A window that waits for both an old and a new trigger "
            "would never run. Take the link out of `dependsOn` and deploy, change it and deploy, then put it back.",
        )
        return [self._stretch(head.name, Stretch(live.grid))]

    def _upstream_heads(self) -> dict[str, Step]:
        plan = self._context.plan
        return {key: steps[-1] for key in self._wanted.spec.upstreams if (steps := plan.of_title(key))}

    def _join(self, name: str | None, new: Grid, begin: datetime, after: str | None) -> list[Step]:
        """The steps for the new windows from `begin`. The first takes `name`, where one is given."""
        try:
            pieces = stretches(new, begin)
        except UserError as error:
            self._find("cut-over", str(error))
            pieces = [Stretch(new)]
        steps: list[Step] = []
        for piece in pieces:
            steps.append(self._stretch(name or self._free_name([step.name for step in steps]), piece, after))
            name, after = None, steps[-1].name
        return steps

    def _guard_against_flood(self, steps: list[Step]) -> None:
        tumbling, stack = self._wanted.trigger.tumbling, self._context.stack
        if not tumbling or (owed := sum(map(self._progress.made_due, steps))) <= FLOOD_LIMIT:
            return
        if self._record.removed and self._record.has_run:  # Its old consent is spent.
            for step in steps:
                step.held = Halt(since=self._now, reason=f"it came back with {owed:,} past windows")
        elif stack not in tumbling.backfill:
            self._find("tumbling-past-windows", flood_refusal(owed, stack))

    def _guard_end(self, steps: list[Step]) -> None:
        """A successor would end before it began, and the windows up to it would be lost to a later move of `end`."""
        spec, known = steps[-1].spec, self._record.generation(steps[-1].name)
        is_new = len(steps) > 1 and steps[-2].until and not (known and known.in_service)
        if is_new and isinstance(spec, TumblingSpec) and spec.end and spec.end <= spec.grid.start:
            what = f"a new size, name or upstream would apply from {format_moment(spec.grid.start)}, past its `end`"
            self._find(
                "cut-over", f"{what}. Move `end`, or leave it as it was and remove it once its windows have run."
            )

    def _find(self, rule: str, message: str, severity: Severity = "error") -> None:
        self._context.plan.findings.append(self._wanted.finding(rule, message, "tumbling", "start", severity=severity))
