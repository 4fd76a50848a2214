"""The changes that a plan refuses, since they would break a promise."""

import json
from collections.abc import Iterator
from datetime import datetime

from adf_triggers import system
from adf_triggers.catchup.schedules import as_deployed
from adf_triggers.kinds.body import bindings, canonical
from adf_triggers.kinds.specs import Spec, TumblingSpec
from adf_triggers.ledger.format import StackName
from adf_triggers.ledger.record import Generation, Record
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import Finding
from adf_triggers.model.times import format_moment, format_time
from adf_triggers.planning.cutover import needed_until
from adf_triggers.planning.fingerprints import fingerprints
from adf_triggers.planning.steps import Observed, Plan, Step
from adf_triggers.runtimes.wrapper.binding import is_wrapper, user_bindings

NOT_OURS = "the factory has a trigger of this name, which this stack does not own."


def not_ours(name: str, neighbour: StackName | None) -> str:
    if neighbour:
        return f"the stack {neighbour} owns a trigger of this name. First `release` it there, or choose another name."
    return (
        f"{NOT_OURS} To take it over as it runs, "
        f"set `adf-triggers:adopt: {json.dumps([name])}` in the stack's settings. Or choose another name."
    )


def unreleasable(records: list[Record], observed: Observed) -> list[Finding]:
    def obstacle(record: Record) -> str | None:
        lives = observed.seen[record.id].live.values()
        if any(one.runtime == "logic" for one in record.generations):
            return "it is a Logic App, whose right to start pipelines belongs to this stack."
        if any(is_wrapper(pipeline) for live in lives for pipeline, _ in bindings(live.spec.body)):
            return "it runs through a pipeline of ours. First deploy it with only what the service can say."
        holds = record.halts and record.outage and record.outage.owed
        if holds or record.id in observed.leftovers or (not record.takes_events and record.backlog != record.unlooked):
            return "it has missed firings that wait to be run. First run `adf-triggers resume` or `backfill`."
        return None

    return [
        Finding("release", "error", f"cannot be released: {why}", one.title)
        for one in records
        if (why := obstacle(one))
    ]


def _essence(spec: Spec) -> str:
    """What a trigger does, apart from its name: a wrapper's name holds that, and a default start moves with time."""
    meaning: Json = canonical(spec.body) | {"pipelines": user_bindings(spec.body)}
    if isinstance(spec, TumblingSpec):
        meaning["typeProperties"].pop("startTime", None)
    return json.dumps([meaning, fingerprints(spec)[1]], sort_keys=True)


def unannounced_renames(result: Plan, observed: Observed) -> Iterator[Finding]:
    """A definition that passes from one name to another would leave its run state, windows and markers behind."""
    changing = [steps[-1] for steps in result.by_record.values() if steps[-1].writes]
    rewritten, given_up = {step.record.id: step for step in changing}, {}
    for record in observed.records.values() if changing else ():
        step, head = rewritten.get(record.id), record.head
        if head and head.key in observed.live and head.key in observed.managed and head.key not in result.released:
            was = as_deployed(record, observed.live[head.key].spec)
            if record.id not in result.declarations:
                given_up[_essence(was)] = record
            elif step and (essence := _essence(was)) != _essence(step.spec):
                given_up.setdefault(essence, record)
    for step in changing if given_up else ():
        old, own = given_up.get(_essence(step.spec)), step.record
        if not old or old.id == own.id:
            continue
        if old.id not in result.declarations and not own.head:
            advice = f"Both would fire for a moment, and its run state would be lost. Add `renamedFrom: {old.title}`."
            yield step.wanted.finding("unannounced-rename", f"this is {old.title} under a new name. {advice}")
        elif old.halts.keys() != own.halts.keys() and (old.halts or old.id in result.declarations) and own.head:
            yield step.wanted.finding(
                "unannounced-rename",
                f"this is what {old.title} was, but a stop or a pause stays with the name. To move a trigger to a name "
                "that is in use, first deploy the other under a free name, with `renamedFrom`. "
                "If it is no rename, change one of the two at a time.",
            )


def stopped_upstreams(result: Plan, observed: Observed) -> list[Finding]:
    """The service may refuse to start a trigger before its upstream, so do not stop one that it might not restart."""

    def is_held(key: str) -> bool:
        if not (step := result.steps.get(key)):
            return key in observed.live and not observed.is_running(key)
        halts = step.record.halts.keys() - ({"outside"} if not step.record.enabled else set())
        return bool(halts) or not (step.wanted.trigger.enabled or step.record.overridden)

    blocked: dict[str, list[str]] = {}  # Those that would have to be started, with their upstreams that stay off.
    for key, _ in result.in_order():
        upstreams = result.steps[key].spec.upstreams if result.steps[key].writes or not observed.is_running(key) else ()
        if off := [one for one in upstreams if one in blocked or is_held(one)]:
            blocked[key] = off
    refused = {
        (step.wanted.title, upstream): step.wanted
        for key, upstreams in blocked.items()
        if (step := result.steps[key]).writes and step.wanted.trigger.enabled
        if any(observed.is_running(one.name) for one in step.record.generations)
        for upstream in upstreams
    }

    def message(title: str, upstream: str) -> str:
        is_on = observed.is_running(upstream)
        ways = f"start {upstream}, or stop {title}" if upstream in observed.live and not is_on else f"stop {title}"
        return (
            f"it runs, but {upstream}, which it depends on, is {'to be ' * is_on}stopped, so it might not start again "
            f"after this change. First {ways}."
        )

    return [one.finding("stopped-upstream", message(*names), "tumbling", "dependsOn") for names, one in refused.items()]


def awaited_removals(result: Plan, going: list[Record]) -> list[Finding]:
    """The service deletes nothing that is depended on, and old windows keep the dependencies that they had."""
    changes = {
        one.key: (record.title, "Remove that trigger once they have run")
        for record in going
        for one in record.generations
    }
    changes |= {
        record.head.key: (record.title, "Leave that a tumbling trigger until they have run")
        for record in result.records.values()
        if record.head and not record.head.until and result.declarations[record.id].policy.kind != "tumbling"
    }
    return [
        step.wanted.finding(
            "cut-over",
            f"its windows up to {format_moment(step.until)} still wait for {'. '.join(changes[upstream])}.",
        )
        for step in result.steps.values()
        if step.is_old and step.until
        for upstream in step.spec.upstreams
        if upstream in changes
    ]


def early_ends(result: Plan, observed: Observed) -> Iterator[Finding]:
    """A dependent's old windows keep their upstream, which must neither end nor be replaced before they have run."""

    def is_new(step: Step) -> bool:
        return not ((generation := step.record.generation(step.name)) and generation.until == step.until)

    def falls_short(key: str, needed: datetime, step: Step) -> bool:
        if not (upstream := result.steps.get(key)):
            return is_new(step) and result.declarations[owners[key].id].policy.kind == "tumbling"
        return bool(upstream.until and upstream.until < needed) and (is_new(step) or is_new(upstream))

    def has_run_all(step: Step) -> bool:
        generation = step.record.generation(step.name)
        reached = result.history(generation.runner, observed).reached if generation else None
        return bool(reached and step.until and reached >= step.until)

    owners = observed.owners()
    for step in result.steps.values():
        if step.is_old and step.until and isinstance(step.spec, TumblingSpec):
            for key, needed in needed_until(step.spec.grid, step.until, step.spec.dependencies).items():
                is_ours = key in owners and owners[key].id in result.declarations
                if is_ours and falls_short(key, needed, step) and not has_run_all(step):
                    yield step.wanted.finding(
                        "cut-over",
                        f"its windows up to {format_moment(step.until)} wait for windows of {owners[key].title} that "
                        "would now never run. First take only that out of `dependsOn`.",
                    )


def lost_hand_edits(result: Plan, observed: Observed) -> list[Finding]:
    return [
        step.wanted.finding(
            "subscription-edited",
            f"someone has edited the filter of its event subscription ({edits}), and this change would stop the "
            f"trigger and so lose that. Run `adf-triggers pause {system.quoted(step.record.title)}`, deploy, "
            "resume it, and make the edit again.",
        )
        for step in result.steps.values()
        if step.writes and (edits := observed.hand_edits.get(step.after or step.name))
    ]


def _unmet_until(spec: TumblingSpec, starts: dict[str, datetime]) -> datetime:
    """The end of its last window that needs time before these upstreams' starts."""
    needed = spec.start_after_upstreams(starts)
    return min(needed, spec.grid.floor(spec.end)) if spec.end else needed


def behind_upstreams(step: Step, before: Generation | None, plan: Plan, observed: Observed) -> Iterator[Finding]:
    """Windows can wait only for an upstream's present generation, which may start later than its file says."""
    spec, live = step.spec, observed.live.get(step.key)
    assert isinstance(spec, TumblingSpec)
    is_begun = bool(before and before.windows and before.windows.start <= spec.grid.start)
    edited = live.spec if live and isinstance(live.spec, TumblingSpec) and live.spec.can_become(spec) else None
    for upstream in filter(None, map(plan.steps.get, spec.upstreams)):
        if not ((start := upstream.undeclared_start) and (is_begun or upstream.record.has_run)):
            continue
        needed, unrun = _unmet_until(spec, {upstream.key: start}), spec.grid.start
        advice = f"Set `start: {format_time(needed)}`, deploy, and run the earlier ones with `adf-triggers backfill`."
        if is_begun and before and needed > unrun:
            if edited and _unmet_until(edited, {one.key: start for one in upstream.record.generations}) >= needed:
                continue  # They wait no more in vain than they did.
            unrun = plan.history(before.runner, observed).resume_at(unrun) if edited else unrun
            advice = "Let them run without this dependency or offset, and then add it."
        if needed > unrun:
            message = (
                f"its windows before {format_time(needed)} would wait in vain: in Azure, {upstream.wanted.title} now "
                f"has no windows before {format_time(start)}. {advice}"
            )
            yield step.wanted.finding("dependency-unmet", message, "tumbling", "dependsOn")
