"""What a plan comes to for one trigger, found by taking its record through the deploy's events. It calls nothing."""

from dataclasses import dataclass, field, replace

from adf_triggers.ledger import events as e
from adf_triggers.ledger.record import Generation, Record
from adf_triggers.ledger.transitions import apply
from adf_triggers.lifecycle import decisions as d
from adf_triggers.model.names import ByName
from adf_triggers.planning.repairs import mending
from adf_triggers.planning.steps import Observed, Plan, Step
from adf_triggers.runtimes.interface import Live


@dataclass
class Outcome:
    """The lists hold names in Azure."""

    record: Record
    """As the deploy leaves it."""
    stops: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    starts: list[str] = field(default_factory=list)
    deletes: list[str] = field(default_factory=list)


def is_written(step: Step, plan: Plan) -> bool:
    """Pulumi also writes a changed definition that someone has already put into Azure by hand."""
    if step.writes or step.verbatim or step.runtime != "factory" or step is not plan.by_record[step.record.id][-1]:
        return step.writes
    return bool(step.record.digest) and step.record.digest != step.fingerprints[0]


def rehearse(record: Record, plan: Plan, observed: Observed) -> Outcome:
    """The reconciler's own decisions choose the stops and starts."""
    now, freeze, steps = observed.now, observed.freeze, plan.by_record.get(record.id, [])
    known = observed.seen.get(record.id) or d.Seen(now)
    seen, outcome = replace(known, live=ByName(known.live)), Outcome(record)

    def tell(*events: e.Event) -> None:
        outcome.record = apply(outcome.record, *events)

    def reconcile() -> None:
        for action in list(d.actions(outcome.record, seen)):
            if isinstance(action, d.Switch) and (live := seen.live[action.name]).running != action.on:
                (outcome.starts if action.on else outcome.stops).append(live.name)
                seen.live[live.key] = replace(live, running=action.on)

    tell(*mending(record, plan, observed, now, freeze))
    for step in (step for step in steps if is_written(step, plan)):
        if any(one.phase not in ("steady", "retiring") for one in record.generations if one.key not in plan.steps):
            reconcile()  # One that a crash left off runs again until its successor is there.
        if not outcome.record.generation(step.name):
            tell(e.Claimed(now, Generation(name=step.name, runtime=step.runtime, windows=step.windows)))
        if live := seen.live.get(step.key):
            tell(e.WriteBegun(now, step.name, step.in_place, disables=not step.wanted.trigger.enabled))
            reconcile()
            outcome.deletes += [] if live.spec.can_become(step.spec) else [live.name]
        outcome.writes.append(step.name)
        seen.live[step.key] = Live(step.name, step.spec, step.in_place)
        tell(*plan.written(step, now, freeze, step.in_place))
    going = [one for one in record.generations if one.key not in plan.steps]
    tell(*(e.Retired(now, one.name) for one in going))
    reconcile()
    outcome.deletes += [one.name for one in going if one.key in seen.live or one.key in observed.managed]
    return outcome
