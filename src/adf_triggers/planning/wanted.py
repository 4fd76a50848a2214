"""From a project to the specs and policies that it stands for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime

from adf_triggers.catchup.firings import with_its_call
from adf_triggers.kinds.after import AfterSpec
from adf_triggers.kinds.body import bindings
from adf_triggers.kinds.specs import HttpSpec, ScheduleSpec, Spec, spec_of
from adf_triggers.kinds.tumbling import default_start
from adf_triggers.ledger.format import digest
from adf_triggers.ledger.format_1 import Context
from adf_triggers.ledger.record import Policy, Record
from adf_triggers.model.declared import Declared, Project
from adf_triggers.model.definitions import Expect, Trigger
from adf_triggers.model.findings import Finding, Severity, UserError
from adf_triggers.model.names import ByName
from adf_triggers.model.settings import Resource, StackSettings
from adf_triggers.planning.fingerprints import fingerprints
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.wrapper.binding import is_wrapper
from adf_triggers.runtimes.wrapper.check import Check
from adf_triggers.runtimes.wrapper.pipeline import Wrapper, wrap


@dataclass(frozen=True)
class Wanted:
    """A declared trigger with its spec. A tumbling trigger's start and its upstreams' names are still to be settled."""

    declared: Declared
    spec: Spec
    wrapper: Wrapper | Check | None = None
    expect: Expect | None = None
    awaited_by: Sequence[str] = ()
    """The triggers that run `after` it, in lower case."""

    @property
    def secret(self) -> bool:
        return bool(self.declared.secrets)

    @property
    def title(self) -> str:
        return self.declared.name

    @property
    def key(self) -> str:
        return self.title.lower()

    @property
    def trigger(self) -> Trigger:
        return self.declared.trigger

    @property
    def stops(self) -> list[str]:
        return stopped_by(self.declared)

    def finding(self, rule: str, message: str, *path: str, severity: Severity = "error") -> Finding:
        return Finding(rule, severity, message, self.title, self.declared.locate(*path))


def stopped_by(declared: Declared) -> list[str]:
    """The triggers, in lower case, that a failed run of this one stops."""
    named = declared.trigger.stop_on_failure
    return [name.lower() for name in (named if isinstance(named, list) else [declared.name] * named)]


def target(settings: StackSettings) -> Resource:
    if not (found := settings.host):
        raise UserError("The stack names no factory. Set adf-triggers:factory, :workspace or :fabric.")
    return found


def wanted(project: Project, subscription: str, now: datetime) -> list[Wanted]:
    pipelines = {name: pipeline.properties for name, pipeline in (project.pipelines or {}).items()}
    found, awaited = [], project.awaited()
    for declared in project.triggers.values():
        trigger = declared.trigger
        expect = trigger.expect and trigger.expect.resolved(project.settings.calendars)
        if project.settings.in_logic_app(trigger):
            found.append(Wanted(declared, HttpSpec.of(trigger, project.scope(trigger, subscription)), expect=expect))
            continue
        start = default_start(trigger.tumbling, now) if trigger.tumbling and not trigger.tumbling.start else None
        spec = spec_of(trigger, scope=project.scope(trigger, subscription), start=start)
        if isinstance(spec, AfterSpec):
            spec = spec.listening(container=project.markers_id.rpartition("/")[2])
        waiting = awaited.get(declared.name, [])
        if not project.settings.has_wrappers:
            found.append(Wanted(declared, spec.holding_its_gate(now.year) if isinstance(spec, ScheduleSpec) else spec))
            continue
        # In lower case, so that recasing a trigger's name does not rename its wrapper.
        wrapper = wrap(
            declared.name.lower(), trigger, spec.body, pipelines, declared.secrets, today=now.date(), awaited_by=waiting
        )
        spec = replace(spec, body=wrapper.trigger_properties) if wrapper else spec
        found.append(Wanted(declared, spec, wrapper, expect, waiting))
    return found


def policy_of(spec: Spec, trigger: Trigger | None, stops: list[str], expect: Expect | None = None) -> Policy:
    """A Logic App has no runs that we could make in its stead."""
    return Policy(
        kind=spec.kind,
        source=spec.source and digest(spec.source.lower())[:8],
        catch_up="none" if isinstance(spec, HttpSpec) else trigger.catch_up if trigger else "all",
        once=bool(trigger and trigger.once),
        other_gate=trigger.gate if trigger and not trigger.once else None,
        stops=stops,
        expect=expect,
    )


def with_timetable(policy: Policy, spec: Spec, today: date) -> Policy:
    if not (timetable := spec.timetable if isinstance(spec, ScheduleSpec) else None):
        return policy
    return policy.model_copy(update={"schedule": timetable.schedule, "horizon": timetable.horizon(today)})


def from_files(project: Project, live: ByName[Live]) -> Context:
    """For a record that no deploy of this release has written: its policy, as near as Azure and the files tell it."""
    declared = ByName((one.trigger.renamed_from or "", one) for one in project.triggers.values())
    declared |= ByName(project.triggers)
    guarded = {name for one in declared.values() for name in stopped_by(one)}
    has_wrappers = any(is_wrapper(pipeline) for one in live.values() for pipeline, _ in bindings(one.spec.body))

    def complete(record: Record) -> Record:
        head, own = record.head or record.generations[-1], declared.get(record.title)
        spec = HttpSpec({}) if head.runtime == "logic" else live[head.key].spec if head.key in live else Spec({})
        policy = policy_of(spec, own.trigger if own else None, stopped_by(own) if own else [])
        if record.journal and policy.catch_up == "none":  # It holds events, so these files are not its own.
            policy.catch_up = "all"
        is_off = head.key in live and not live[head.key].running
        may_have_tripped = "tripped" in record.halts or (is_off and has_wrappers)
        whole, timing = fingerprints(live[head.key].spec) if head.key in live else ("", "")
        is_guarded = may_have_tripped or record.title.lower() in guarded
        known = {"policy": policy, "guarded": is_guarded, "digest": whole, "timing": timing}
        return record.model_copy(update=known | {"sent": [with_its_call(one, spec) for one in record.sent]})

    return complete
