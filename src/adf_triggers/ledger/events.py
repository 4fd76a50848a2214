"""All that can happen to a record."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from adf_triggers.ledger.record import Filled, Generation, Halt, HaltKind, Journal, Policy, Record, Sent, Span, Windows


@dataclass(frozen=True)
class _Timed:
    at: datetime


# What deploys say


@dataclass(frozen=True)
class Declared(_Timed):
    """Azure has the definition, of which this is what the record keeps."""

    title: str
    enabled: bool
    policy: Policy
    guarded: bool = False
    freeze: Halt | None = None
    """The stack's, which holds a trigger that this would turn on."""
    digest: str = ""
    timing: str = ""


@dataclass(frozen=True)
class Claimed(_Timed):
    """A generation is about to be created."""

    generation: Generation


@dataclass(frozen=True)
class WriteBegun(_Timed):
    name: str
    in_place: bool = False
    """The runtime can make this edit while it runs."""
    remakes: str | None = None
    """The ETag of what is deleted first."""
    disables: bool = False
    keeps_nothing: bool = False
    windows: Windows | None = None
    title: str | None = None
    """What the files call it. They may go on from that name although the rename fails."""


@dataclass(frozen=True)
class Displaced(_Timed):
    """It has run no window, and stays off while the generation is written that is to run them all."""

    name: str


@dataclass(frozen=True)
class Written(_Timed):
    """A generation is as planned. Unless it is old, it takes over from the others."""

    name: str
    windows: Windows | None = None
    verbatim: bool = False
    running: bool | None = None
    """The run state that the write left. None where no write was needed."""
    is_old: bool = False
    """It only finishes windows that come before the head's."""


@dataclass(frozen=True)
class Abandoned(_Timed):
    """A write or a deletion is given up."""

    name: str


@dataclass(frozen=True)
class Retired(_Timed):
    name: str


@dataclass(frozen=True)
class Deleted(_Timed):
    name: str
    is_done: bool = False
    """It is known to have no windows left."""


# What people say


@dataclass(frozen=True)
class Halted(_Timed):
    kind: HaltKind
    halt: Halt


@dataclass(frozen=True)
class Started(_Timed):
    """`start`: it is to run, whatever kept it off."""

    trips: Mapping[str, datetime] = field(default_factory=dict)
    reason: str | None = None


@dataclass(frozen=True)
class Resumed(_Timed):
    catch_up: bool = False
    discard: bool = False
    trips: Mapping[str, datetime] = field(default_factory=dict)
    reason: str | None = None


@dataclass(frozen=True)
class Discarded(_Timed):
    """The held events that it could not run have been dropped."""

    reason: str | None = None


@dataclass(frozen=True)
class Withdrawn(_Timed):
    """A command failed. Its decision is taken back, unless someone has made another since."""

    made: Mapping[HaltKind, Halt]
    before: Record


# What the reconciler does and finds


@dataclass(frozen=True)
class Switching(_Timed):
    name: str
    on: bool


@dataclass(frozen=True)
class Switched(_Timed):
    name: str
    on: bool
    began: datetime
    after: int
    """How many calls the other way the generation had had when this one began."""
    deaf_until: datetime | None = None


@dataclass(frozen=True)
class NotSwitched(_Timed):
    """The call was refused."""

    name: str
    on: bool


@dataclass(frozen=True)
class Lapsed(_Timed):
    """The call that was announced at `since` has not landed, and no longer can."""

    name: str
    on: bool
    since: datetime


@dataclass(frozen=True)
class SwitchedOutside(_Timed):
    name: str
    on: bool
    version: int
    """Of the record when we looked. After any other change, what we saw may have been our own doing."""


@dataclass(frozen=True)
class FoundRemade(_Timed):
    """Azure has the windows with which it was to be made again, although no deploy saw that write end."""

    name: str


@dataclass(frozen=True)
class Remade(_Timed):
    name: str
    start: datetime | None = None
    """Where its windows now begin, if we had to move that."""


@dataclass(frozen=True)
class Tripped(_Timed):
    trip: Halt


@dataclass(frozen=True)
class TripsPassed(_Timed):
    """Someone has started it since these."""

    trips: Mapping[str, datetime]


@dataclass(frozen=True)
class FoundHolding(_Timed):
    """Its events are being held although it runs, as after a trip and a start that we did not see."""


@dataclass(frozen=True)
class Journaled(_Timed):
    journal: Journal | None
    found_holding: bool = False
    """The record did not know of it, and it holds events, so whatever stopped the trigger meant to keep them."""


@dataclass(frozen=True)
class Filtered(_Timed):
    filters: Collection[str]


@dataclass(frozen=True)
class Looked(_Timed):
    """At the outages that had ended by `at`."""

    settled: Collection[datetime] = ()
    """The starts of those that owe nothing more."""


@dataclass(frozen=True)
class MadeUp(_Timed):
    span: Span
    filled: Filled | None = None


@dataclass(frozen=True)
class Swapped(_Timed):
    """One record of a made-up run takes the place of another, if that is still there."""

    old: Sent | None
    new: Sent | None


Event = (
    Declared | Claimed | WriteBegun | Displaced | Written | Abandoned | Retired | Deleted
    | Halted | Started | Resumed | Discarded | Withdrawn
    | Switching | Switched | NotSwitched | Lapsed | SwitchedOutside | FoundRemade | Remade
    | Tripped | TripsPassed | FoundHolding | Journaled | Filtered | Looked | MadeUp | Swapped
)  # fmt: skip
