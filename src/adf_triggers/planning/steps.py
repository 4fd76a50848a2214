"""What a plan is made from, and what it says."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from adf_triggers.azure.service import Abilities
from adf_triggers.kinds.specs import Spec
from adf_triggers.ledger import events as e
from adf_triggers.ledger.record import Halt, Ledger, Record, Runner, RuntimeName, Windows, owners_among
from adf_triggers.lifecycle.decisions import Seen
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import Finding, UserError
from adf_triggers.model.names import ByName
from adf_triggers.model.times import as_utc
from adf_triggers.planning.fingerprints import fingerprints
from adf_triggers.planning.wanted import Wanted
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.windows_run import History


@dataclass
class Observed:
    """Azure and Pulumi's state, as the program found them."""

    now: datetime
    live: ByName[Live] = field(default_factory=ByName)
    """The factory's triggers, and the stack's own Logic Apps."""
    ledger: Ledger | None = None
    managed: Collection[str] = ()
    """Those in Pulumi's state."""
    lineages: Mapping[str, Json] = field(default_factory=dict)
    """What that state keeps in case the ledger is lost."""
    can: Abilities = field(default_factory=Abilities, kw_only=True)
    records: dict[str, Record] = field(default_factory=dict)
    """By id: the ledger's and those of adopted triggers, with what others have done to them."""
    seen: dict[str, Seen] = field(default_factory=dict)
    pipelines: ByName[Json] = field(default_factory=ByName)
    histories: dict[Runner, History] = field(default_factory=dict)
    sourceless: Collection[str] = ()
    """Running event triggers whose account or topic is gone."""
    hand_edits: ByName[str] = field(default_factory=ByName)
    """What people have changed in triggers' own event subscriptions."""
    leftovers: dict[str, list[str]] = field(default_factory=dict)
    """By id, in words: the events in its journal that wait for a person."""

    @property
    def freeze(self) -> Halt | None:
        return self.ledger.freeze if self.ledger else None

    def owners(self) -> ByName[Record]:
        return owners_among(self.records.values())

    def is_running(self, name: str) -> bool:
        return name in self.live and self.live[name].running


@dataclass
class Step:
    """One object in Azure, as this deploy leaves it."""

    name: str
    wanted: Wanted
    record: Record
    spec: Spec
    windows: Windows | None = None
    after: str | None = None
    """The generation that it succeeds. That one goes on to its `until`, or else is stopped and deleted."""
    displaces: bool = False
    """That one has yet to run a window. It is stopped first, so that it never does."""
    is_old: bool = False
    """It only finishes its windows, as it was defined when they began."""
    waits: bool = False
    """The windows that it gives up or takes over cannot have run, since they wait for an upstream that has ended."""
    held: Halt | None = None
    """Why it is made and not started."""
    runtime: RuntimeName = "factory"
    in_place: bool = False
    """Its write leaves it running."""
    writes: bool = False
    """Azure lacks it, or has it otherwise."""
    imports: bool = False
    """Azure has it, and Pulumi's state does not."""
    verbatim: bool = False
    """Azure has it as it should be, and Pulumi's state is to keep the spelling that it has."""
    respelled: bool = False
    """It is verbatim only for this deploy, since the files spell otherwise what was last deployed."""

    @property
    def key(self) -> str:
        return self.name.lower()

    @property
    def until(self) -> datetime | None:
        return self.windows.until if self.windows else None

    @property
    def undeclared_start(self) -> datetime | None:
        """Where its windows begin, unless that is where its file says. The rules have seen to that case."""
        tumbling, start = self.wanted.trigger.tumbling, self.windows and self.windows.start
        return None if not start or (tumbling and tumbling.start and as_utc(tumbling.start) == start) else start

    @cached_property
    def fingerprints(self) -> tuple[str, str]:
        """Not to be asked for before the plan is made."""
        return fingerprints(self.spec)


@dataclass(frozen=True)
class Repair:
    """Work that is no change to a resource."""

    record_id: str
    title: str
    what: str
    early: bool
    """Something is off or unfinished, so it waits for no resource."""
    late: bool
    """It needs the stack's storage account, or an upstream that this deploy writes."""
    chores: list[str]
    """In words, what it does in Azure besides starts, stops and deletions."""


@dataclass
class Plan:
    steps: ByName[Step] = field(default_factory=ByName)
    by_record: dict[str, list[Step]] = field(default_factory=dict)
    """By id. The last is the trigger as declared."""
    records: ByName[Record] = field(default_factory=ByName)
    """For each definition."""
    declarations: dict[str, e.Declared] = field(default_factory=dict)
    repairs: list[Repair] = field(default_factory=list)
    released: set[str] = field(default_factory=set)
    """Names in Azure."""
    findings: list[Finding] = field(default_factory=list)
    questions: set[Runner] = field(default_factory=set)
    """Tumbling triggers whose history the plan lacked. Fetch those, and plan again."""

    def add(self, steps: list[Step]) -> None:
        self.steps |= {step.key: step for step in steps}
        self.by_record[steps[-1].record.id] = steps

    def history(self, runner: Runner, observed: Observed) -> History:
        if runner not in observed.histories:
            self.questions.add(runner)
        return observed.histories.get(runner, History())

    def of_title(self, title: str) -> list[Step]:
        record = self.records.get(title)
        return self.by_record.get(record.id, []) if record else []

    def in_order(self) -> list[tuple[str, set[str]]]:
        """The factory's steps, each after those that it must wait for and with them: upstreams and its predecessor."""
        steps = {key: step for key, step in self.steps.items() if step.runtime == "factory"}
        needs = {key: {*step.spec.upstreams, (step.after or "").lower()} & steps.keys() for key, step in steps.items()}
        return in_dependency_order(needs)

    def declared(self, step: Step, now: datetime, freeze: Halt | None) -> list[e.Event]:
        held = [e.Halted(now, "stopped", step.held)] if step.held else []
        digest, timing = self.by_record[step.record.id][-1].fingerprints
        return [replace(self.declarations[step.record.id], at=now, freeze=freeze, digest=digest, timing=timing), *held]

    def written(self, step: Step, now: datetime, freeze: Halt | None, running: bool | None = None) -> list[e.Event]:
        """What the record is told once Azure has a step. Only the last turns it on: an earlier one may run nothing."""
        declared = self.declared(step, now, freeze) if step is self.by_record[step.record.id][-1] else []
        stays_verbatim = step.verbatim and not step.respelled and step.until is None
        return [*declared, e.Written(now, step.name, step.windows, stays_verbatim, running, step.is_old)]


def in_dependency_order(needs: dict[str, set[str]]) -> list[tuple[str, set[str]]]:
    try:
        return [(key, needs[key]) for key in TopologicalSorter(needs).static_order()]
    except CycleError as error:  # A rule finds this first, unless the stack has switched it off.
        raise UserError(f"These depend on each other in a circle: {' -> '.join(error.args[1])}") from None
