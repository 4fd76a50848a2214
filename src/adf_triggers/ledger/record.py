"""What a stack remembers. Never parameters or payloads: anyone who can read the factory can read it."""

from collections.abc import Collection
from datetime import date, datetime
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from adf_triggers.model.definitions import Expect, Schedule
from adf_triggers.model.names import ByName
from adf_triggers.model.settings import is_check

RuntimeName = Literal["factory", "logic"]
Phase = Literal["steady", "making", "writing", "editing", "remaking", "retiring"]
HaltKind = Literal["stopped", "outside", "tripped", "paused"]
"""`outside` is a stop by anything but our commands, such as the portal. The first of these that holds is the cause."""
HALT_KINDS: tuple[HaltKind, ...] = ("stopped", "outside", "tripped", "paused")
RESUMABLE: frozenset[HaltKind] = frozenset(("tripped", "paused"))
Cause = HaltKind | Literal["deploy"]
GONE = "gone"
"""For `Generation.replaces`, where someone else has deleted it."""
EVENT_KINDS = ("blob", "event", "after")


class Halt(BaseModel):
    """Someone's decision that a trigger stays off."""

    since: datetime
    by: str | None = None
    reason: str | None = None
    run: str | None = None
    """The failed pipeline run that tripped the breaker."""


Action = Literal[
    "create", "update", "reschedule", "rename", "enable", "disable", "remove",
    "stop", "start", "pause", "resume", "discard", "trip", "found-off", "found-on",
]  # fmt: skip


class Act(NamedTuple):
    """An entry in a trigger's history. A tuple is stored without its fields' names."""

    action: Action
    at: datetime
    by: str | None = None
    reason: str | None = None
    off: bool = False
    """Whether it was meant to be off from then on. A stop in the portal does not count."""

    def __deepcopy__(self, memo: object) -> "Act":
        return self  # Each event copies its record.


class Windows(BaseModel):
    """Where a generation of a tumbling trigger lies in time."""

    start: datetime
    until: datetime | None = None
    """The boundary at which its successor begins."""
    declared_start: datetime | None = None
    """The definition's own `start` when this generation was made."""
    pinned: bool = False
    """Adopted, so its boundaries stand unless the definition names others."""


class Runner(NamedTuple):
    """Tells the runs of one trigger from those of others that had its name, before it was `made` or past `until`."""

    name: str
    made: datetime | None = None
    until: datetime | None = None


class Generation(BaseModel):
    """One object in Azure that stands for the trigger."""

    name: str
    runtime: RuntimeName = "factory"
    phase: Phase = "steady"
    on: bool = False
    """As we last left it or found it."""
    starting: datetime | None = None
    stopping: datetime | None = None
    """Since when such a call of ours may be on its way. Any other switch is someone else's."""
    starts: int = 0
    stops: int = 0
    """Counts of our own, by which two processes can tell that a start and a stop have crossed."""
    draft: str | None = None
    """While it is being made, a digest of its body. Something else under its name is not ours."""
    replaces: str | None = None
    """The ETag of what was deleted so that it could be made again, until its windows have been seen to."""
    made: datetime | None = None
    """Runs under its name from before this were another trigger's."""
    started: datetime | None = None
    verbatim: bool = False
    """Pulumi's state spells it otherwise than we would, though it means the same."""
    windows: Windows | None = None
    next_windows: Windows | None = None
    """Those with which it is being made again. Its own stand until Azure shows these."""

    @property
    def key(self) -> str:
        return self.name.lower()

    @property
    def until(self) -> datetime | None:
        return self.windows.until if self.windows else None

    @property
    def runner(self) -> Runner:
        return Runner(self.name, self.made)

    @property
    def in_service(self) -> bool:
        return self.phase not in ("making", "retiring")

    @property
    def was_written(self) -> bool:
        """Its phase does not tell, since one that is given up while it is being made is also `retiring`."""
        return self.phase != "making" and not self.draft

    def follows(self, other: "Generation") -> bool:
        """Whether its windows begin after the other's have ended."""
        return bool(self.windows and other.until and other.until <= self.windows.start)

    def contrary_to(self, *, on: bool) -> int:
        return self.stops if on else self.starts


class Span(BaseModel):
    """The times after `start`, up to and including `end`."""

    start: datetime
    end: datetime

    def __contains__(self, moment: datetime) -> bool:
        return self.start < moment <= self.end


class Filled(Span):
    """A time whose firings are all made up."""

    at: datetime
    """When they were."""


class Outage(BaseModel):
    """A time in which the trigger was off."""

    cause: Cause
    start: datetime
    end: datetime | None = None
    owed: bool = False
    """Whether what it missed is to be run."""
    stopped: datetime | None = None
    restarting: datetime | None = None
    """Between these two it was off beyond doubt."""
    deaf_until: datetime | None = None
    """In that restart, when it was last seen not to take events yet."""
    since: datetime | None = None
    """Events published from then on may have been on their way to it when it stopped."""
    filters: list[str] = Field(default_factory=list)
    """A fingerprint of each event filter that it had meanwhile."""
    looked: bool = False
    """We have run what we could. Events may still come late, and firings may wait for a person."""

    @property
    def span(self) -> Span:
        return Span(start=self.start, end=self.end or self.start)


class Sent(BaseModel):
    """A run that we make in the service's stead. It is recorded before it is sent."""

    key: str
    """The firing: its time, or a digest of its event's id."""
    slot: int = 0
    """Counts the runs that we make for that firing."""
    pipeline: str = ""
    """Empty where ledger format 1 did not tell."""
    rest: list[str] = Field(default_factory=list)
    """The pipelines that the firing had still to run. The definition may have changed by the time it goes on."""
    given: dict[str, str] = Field(default_factory=dict)
    """Fingerprints of its parameters, for as long as it must be told from other runs of that pipeline."""
    at: datetime
    by: str | None = None
    """A mark of the sender, until the run is known."""
    run: str | None = None
    window_start: datetime | None = None
    """The key has only a window's end, and the trigger's windows may have another size by the time it is run again."""


class Journal(BaseModel):
    """The subscriptions and queues that keep a copy of each of the trigger's events."""

    key: str
    sources: list[str] = Field(default_factory=list)
    """Where it may have a subscription, in lower case."""
    holds: dict[str, str] = Field(default_factory=dict)
    """The queues of ledger format 1, each with the source of its subscription, or "" once that is deleted."""


class Keeping(BaseModel):
    """Where the stack's journals and markers lie, and how events reach them."""

    account: str = ""
    """The id of an account of the user's. Otherwise it is the stack's own."""
    by_identity: list[str] = Field(default_factory=list)
    """The sources, in lower case, whose topics deliver as themselves. The others use the account's key."""


class Policy(BaseModel):
    """What commands must know of a definition, whatever files they are run beside."""

    kind: str = "schedule"
    source: str = ""
    """A digest of its account or topic."""
    catch_up: Literal["all", "latest", "none"] = "all"
    once: bool = False
    other_gate: str | None = None
    """`all`, `after` or `overlap`."""
    awaited: bool = False
    """Whether triggers run after it."""
    stops: list[str] = Field(default_factory=list)
    """The ids of the triggers that its breaker stops."""
    expect: Expect | None = None
    """With its calendar spelled out."""
    schedule: Schedule | None = None
    """Only one that needs a gate, since the trigger in Azure then has more firings than are meant."""
    horizon: date | None = None
    """The last day that its gate knows."""

    @property
    def gate(self) -> str | None:
        return "once" if self.once else self.other_gate

    @property
    def keeps_state(self) -> bool:
        """In the stack's storage account, under its record's id."""
        return bool(self.gate) or self.awaited


class Record(BaseModel):
    """One trigger as users know it. Only `transitions.apply` changes it."""

    id: str
    """Never reused. The markers of `once` belong to it."""
    title: str
    version: int = 0
    enabled: bool = False
    """As last applied."""
    overridden: bool = False
    """Started by a person although it is not enabled."""
    halts: dict[HaltKind, Halt] = Field(default_factory=dict)
    policy: Policy = Field(default_factory=Policy)
    generations: list[Generation] = Field(default_factory=list)
    """Oldest first."""
    made: datetime | None = None
    """Runs under any of its names from before this were another trigger's. None for one that we did not make."""
    modified: datetime | None = None
    digest: str = ""
    timing: str = ""
    """Of its definition as last deployed, and of a schedule's times alone."""
    as_another_kind: Span | None = None
    """The time before its last change of kind or runtime. Its runs of then do not say which firings they stand for."""
    tumbled_until: datetime | None = None
    """When it last ceased to be a tumbling trigger."""
    history: tuple[Act, ...] = ()
    """The latest entries, oldest first."""

    outages: list[Outage] = Field(default_factory=list)
    journal: Journal | None = None
    sent: list[Sent] = Field(default_factory=list)
    filled: list[Filled] = Field(default_factory=list)

    guarded: bool = False
    """Whether a breaker has ever named it."""
    trips_after: datetime | None = None
    known_trips: dict[str, datetime] = Field(default_factory=dict)
    """Trips from before that time, and these, have been dealt with."""

    former_titles: list[str] = Field(default_factory=list)
    former_names: dict[str, datetime] = Field(default_factory=dict)
    """Of its deleted generations, with when each went."""
    removed: datetime | None = None
    succeeds: str | None = None
    """The id of the removed record whose past it took over, as it came back as another kind or on another source."""
    tentative: bool = False
    """It is new, and none of its generations has been written yet."""
    last: Generation | None = None
    """The generation that went with its removal."""
    ended: list[Generation] = Field(default_factory=list)
    """Deleted ones that were to end at a cut-over, until another generation takes over the windows that they left."""

    def generation(self, name: str) -> Generation | None:
        return next((one for one in self.generations if one.key == name.lower()), None)

    @property
    def head(self) -> Generation | None:
        """The generation that stands for its present definition."""
        return next((one for one in reversed(self.generations) if one.in_service), None)

    @property
    def has_run(self) -> bool:
        """Whether any generation was ever started, so that the windows since then are owed."""
        return bool(self.former_names) or any(one.started for one in self.generations)

    def supersedes(self, generation: Generation) -> bool:
        """Whether the windows of one that was to end belong to another, as after a cut-over that was taken back."""
        others = (one for one in self.generations if one.in_service and one.windows and one is not generation)
        return bool(generation.until) and not all(one.follows(generation) or generation.follows(one) for one in others)

    @property
    def halt(self) -> tuple[HaltKind, Halt] | None:
        return next(((kind, self.halts[kind]) for kind in HALT_KINDS if kind in self.halts), None)

    @property
    def should_run(self) -> bool:
        return (self.enabled or self.overridden) and not self.halts

    def wants_on(self, generation: Generation) -> bool:
        return self.should_run and generation.phase in ("steady", "editing")

    def is_on(self, generation: Generation) -> bool:
        """Whether it runs, and nothing of ours is about to stop it."""
        return generation.on and self.wants_on(generation) and not generation.stopping

    @property
    def resumable(self) -> bool:
        """Whether `resume` would turn it on."""
        return (self.enabled or self.overridden) and self.halts.keys() <= RESUMABLE

    @property
    def takes_events(self) -> bool:
        return self.policy.kind in EVENT_KINDS

    @property
    def keeps_events(self) -> bool:
        return self.takes_events and self.policy.catch_up != "none" and not self.removed

    @property
    def outage(self) -> Outage | None:
        """The one that is not over."""
        return self.outages[-1] if self.outages and not self.outages[-1].end else None

    @property
    def backlog(self) -> list[Outage]:
        """The outages that are over, and whose firings are not known to be all made up."""
        return [one for one in self.outages if one.owed and one.end]

    @property
    def unlooked(self) -> list[Outage]:
        return [one for one in self.backlog if not one.looked]

    @property
    def unwatched(self) -> list[Outage]:
        """The outages that we may have ended over a trip that does not show yet."""
        going = [self.outage] if self.outage and self.head and self.head.starting else []
        return [one for one in (*self.unlooked, *going) if one.cause in ("deploy", "paused")]


def owners_among(records: Collection[Record]) -> ByName[Record]:
    """By the name of each generation."""
    return ByName((one.name, record) for record in records for one in record.generations)


def without_succeeded(records: Collection[Record]) -> list[Record]:
    """Leave out the removed records whose past another has taken over."""
    succeeded = {one.succeeds for one in records if not one.tentative}
    return [one for one in records if one.id not in succeeded]


class Turn(BaseModel):
    """One process's right to a piece of work."""

    by: str
    until: datetime


class Ledger(BaseModel):
    records: dict[str, Record] = Field(default_factory=dict)
    """By id."""
    spent_ids: list[str] = Field(default_factory=list)
    """Of forgotten records whose markers may still be there."""
    claims: dict[str, datetime] = Field(default_factory=dict)
    """The names that a deploy is about to take, which tell other stacks to keep off."""
    turns: dict[str, Turn] = Field(default_factory=dict)
    keeping: Keeping = Field(default_factory=Keeping)
    freeze: Halt | None = None
    """Set by `pause --all`, for the triggers that are deployed later."""
    pipelines: dict[str, str] = Field(default_factory=dict)
    """The pipelines that the stack owns, in lower case, each with a digest of its last write, or "" during one."""
    consents: dict[str, list[str]] = Field(default_factory=dict)
    """The `remove` patterns that have been used, each with the triggers that it has still to take."""
    secrets: dict[str, datetime | None] | None = None
    """Where secrets are or were, never what they are. None until the stack has had one."""
    in_code: str = ""
    """The name of the component that gives the triggers in code, so that no file has them. Empty where files do."""
    writes: list[str] = Field(default_factory=list)
    """Marks of the latest writes, by which a writer knows its own after a lost reply."""

    def of_users(self) -> list[Record]:
        """The records without those of the checks that `expect` generates."""
        return [record for record in self.records.values() if not is_check(record.title)]

    def owners(self) -> ByName[Record]:
        return owners_among(self.records.values())
