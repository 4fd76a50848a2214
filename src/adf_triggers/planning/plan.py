"""The plan: from definitions, live triggers and records to what a deploy must do. It calls nothing."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from adf_triggers.kinds.after import AfterSpec
from adf_triggers.kinds.specs import HttpSpec, TumblingSpec
from adf_triggers.ledger.events import Declared
from adf_triggers.ledger.format import StackName
from adf_triggers.ledger.record import Record
from adf_triggers.model.fields import filled
from adf_triggers.model.names import is_named
from adf_triggers.model.settings import StackSettings, is_check
from adf_triggers.planning import refusals
from adf_triggers.planning.checks import checks
from adf_triggers.planning.cutover import Member
from adf_triggers.planning.fingerprints import fingerprints
from adf_triggers.planning.generations import Generations, wanted_grid
from adf_triggers.planning.identity import assign
from adf_triggers.planning.progress import Context
from adf_triggers.planning.steps import Observed, Plan, Step, in_dependency_order
from adf_triggers.planning.wanted import Wanted, policy_of, with_timetable
from adf_triggers.runtimes.interface import Live


def plan(
    definitions: list[Wanted],
    observed: Observed,
    settings: StackSettings,
    stack: str,
    neighbours: Mapping[str, StackName],
) -> Plan:
    """The records of all the definitions, and the steps of those that go into the factory."""
    own = [one for one in observed.records.values() if not is_check(one.title)]
    released = [one for one in own if is_named(one.title, settings.release)]
    result = Plan(released={one.key for record in released for one in record.generations})
    result.findings += refusals.unreleasable(released, observed)
    definitions = [wanted for wanted in definitions if not is_named(wanted.title, settings.release)]
    result.records = assign(definitions, [one for one in own if not is_named(one.title, settings.release)], observed)
    definitions = [_listening(wanted, result.records[wanted.key]) for wanted in definitions]
    _add_steps(definitions, result, observed, stack, neighbours)
    if generated := list(checks(definitions, result, observed, stack)):
        result.records |= assign(generated, [one for one in observed.records.values() if is_check(one.title)], observed)
        _add_steps(generated, result, observed, stack, neighbours)
    result.findings += refusals.unannounced_renames(result, observed)
    result.findings += refusals.stopped_upstreams(result, observed)
    result.findings += refusals.awaited_removals(result, leaving(result, observed))
    result.findings += refusals.early_ends(result, observed)
    result.findings += refusals.lost_hand_edits(result, observed)
    return result


def _listening(wanted: Wanted, record: Record) -> Wanted:
    """The folder of an `after` trigger belongs to its record, so that a rename loses nothing."""
    return replace(wanted, spec=wanted.spec.listening(record.id)) if isinstance(wanted.spec, AfterSpec) else wanted


def _add_steps(
    definitions: list[Wanted], result: Plan, observed: Observed, stack: str, neighbours: Mapping[str, StackName]
) -> None:
    _declare(definitions, result, observed)
    native = {wanted.key: wanted for wanted in definitions if not isinstance(wanted.spec, HttpSpec)}
    context = _context(native, result, observed, stack)
    current: dict[str, str] = {}
    for key, _ in in_dependency_order({key: {*one.spec.upstreams} & native.keys() for key, one in native.items()}):
        result.add(steps := Generations(native[key], result.records[key], context).steps())
        current[key] = steps[-1].name
        for step in steps:
            _link(step, current, result, observed)
            _compare(step, observed)
            if step.key in observed.live and not _is_own(step, observed):
                message = refusals.not_ours(step.name, neighbours.get(step.key))
                result.findings.append(step.wanted.finding("not-adopted", message))

    for wanted in (one for one in definitions if one.key not in native):
        Generations(wanted, result.records[wanted.key], context).guard_due_windows()


def _declare(definitions: list[Wanted], result: Plan, observed: Observed) -> None:
    guarded = {title for wanted in definitions for title in wanted.stops}
    for wanted in definitions:
        stops = [result.records[title].id for title in wanted.stops if title in result.records]
        policy, enabled = policy_of(wanted.spec, wanted.trigger, stops, wanted.expect), wanted.trigger.enabled
        policy = with_timetable(policy, wanted.spec, observed.now.date())
        policy.awaited = bool(wanted.awaited_by)
        declaration = Declared(observed.now, wanted.title, enabled, policy, wanted.key in guarded)
        result.declarations[result.records[wanted.key].id] = declaration


def _context(native: Mapping[str, Wanted], result: Plan, observed: Observed, stack: str) -> Context:
    dependents, members, owners = defaultdict(list), {}, observed.owners()
    for key, found in observed.live.items():
        for upstream in found.spec.upstreams:
            dependents[upstream].append(key)
    for title, wanted in native.items():
        head = result.records[title].head
        if (
            head
            and (live := observed.live.get(head.key))
            and isinstance(live.spec, TumblingSpec)
            and isinstance(wanted.spec, TumblingSpec)
        ):
            present = {owners[key].id: key for key in live.spec.upstreams if key in owners}
            titles = {
                key: present.get(result.records[key].id) for key in wanted.spec.upstreams if key in result.records
            }
            waits = [replace(one, upstream=titles.get(one.upstream or "")) for one in wanted.spec.dependencies]
            members[head.key] = Member(live.spec.grid, wanted_grid(wanted, head), live.spec.dependencies, waits)
    return Context(observed, result, stack, owners, dict(dependents), members)


def _link(step: Step, current: Mapping[str, str], result: Plan, observed: Observed) -> None:
    """Point dependencies at the generation that each upstream is in."""
    tumbling, record = step.wanted.trigger.tumbling, step.record
    if not isinstance(step.spec, TumblingSpec) or not step.windows or step.is_old:
        return
    step.spec = spec = step.spec.with_upstreams(current)
    before = record.head or (record.last if record.has_run else None)
    if not tumbling or tumbling.start or (before and before.windows):
        result.findings += refusals.behind_upstreams(step, before, result, observed)
    else:
        known = {key: one.spec for key in spec.upstreams if (one := result.steps.get(key) or observed.live.get(key))}
        starts = {key: found.grid.start for key, found in known.items() if isinstance(found, TumblingSpec)}
        step.windows.start = spec.start_after_upstreams(starts)
        step.spec = spec.starting(step.windows.start)


def _is_own(step: Step, observed: Observed) -> bool:
    seen = observed.seen.get(step.record.id)
    return bool(step.record.generation(step.name)) and (
        step.key in observed.managed or not seen or step.key in seen.live
    )


def _compare(step: Step, observed: Observed) -> None:
    live, generation = observed.live.get(step.key), step.record.generation(step.name)
    if live:
        step.name = live.name  # Another letter case would replace it.
    was_given_up = bool(generation and generation.phase == "retiring" and not step.until)
    step.writes = (
        not live or was_given_up or step.displaces or not live.is_whole or not live.spec.means_the_same(step.spec)
    )
    step.writes |= step.key in observed.sourceless  # Unlike a repair, its own step waits for the source to be made.
    # The provider cannot import a secret safely, so one of ours that an interrupted create left is made again.
    is_verbatim, is_unknown = bool(generation and generation.verbatim), bool(live) and step.key not in observed.managed
    step.imports = is_unknown and (not step.wanted.secret or is_verbatim)
    step.writes |= is_unknown and not step.imports
    if live and live.running and live.is_whole and step.writes and observed.can.edits_running:
        stays_on = generation and step.record.is_on(generation) and step.wanted.trigger.enabled
        step.in_place = bool(stays_on) and live.spec.fires_like(step.spec)
    step.verbatim = not step.writes and (step.imports or is_verbatim or step.until is not None)
    if live and not (step.writes or step.verbatim) and _is_respelled(step, live):
        step.verbatim = step.respelled = True


def _is_respelled(step: Step, live: Live) -> bool:
    """Pulumi would stop it to write the same in other words. A value that has become secret must reach its state."""
    was, will = (filled({key: one.body.get(key) for key in step.spec.body}) for one in (live.spec, step.spec))
    return was != will and not step.wanted.secret and step.record.digest == fingerprints(step.spec)[0]


def leaving(plan: Plan, observed: Observed) -> list[Record]:
    """The records that no definition continues."""
    return [
        record
        for record in observed.records.values()
        if record.id not in plan.declarations and not any(one.key in plan.released for one in record.generations)
    ]
