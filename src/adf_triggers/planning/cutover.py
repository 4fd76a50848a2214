"""The arithmetic of a cut-over: where old windows end and new ones begin, with nothing left out or run twice."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from adf_triggers.kinds.grid import Grid
from adf_triggers.kinds.specs import Dependency
from adf_triggers.model.findings import UserError
from adf_triggers.model.times import format_time

_SMALLEST = timedelta(minutes=5)
_MINUTE = timedelta(minutes=1)
_TRIES = 2000


@dataclass(frozen=True)
class Stretch:
    """Windows of one size from the grid's start, up to `until` or for good."""

    grid: Grid
    until: datetime | None = None


def same_boundaries(one: Grid, other: Grid) -> bool:
    return one.floor(other.start) == other.start and (one.frequency, one.interval) == (other.frequency, other.interval)


def boundary(old: Grid, new: Grid, now: datetime) -> datetime:
    """Where the old windows should end: after the one in progress, and on a new boundary too if one comes soon."""
    first = max(old.index(now) + 1, old.index(new.start), 1)
    horizon = new.boundary(new.index(old.boundary(first)) + 2)
    for number in range(first, first + _TRIES):
        end = old.boundary(number)
        if end > horizon:
            break
        if new.floor(end) == end:
            return end
    return old.boundary(first)


def stretches(new: Grid, begin: datetime) -> list[Stretch]:
    """The new windows from `begin`. Where that is off their boundaries, one window of its own size bridges the way."""
    first = new.ceil(begin)
    if first == begin:
        return [Stretch(Grid(new.frequency, new.interval, begin))]
    if first - begin < _SMALLEST:
        first = new.boundary(new.index(first) + 1)
    minutes, seconds = divmod(first - begin, _MINUTE)
    if seconds:
        raise UserError(
            f"its windows so far end at {format_time(begin)}, which no window of whole minutes can join to "
            f"{format_time(first)}. Give a `start` with the same seconds as the old one."
        )
    return [Stretch(Grid("Minute", minutes, begin), first), Stretch(Grid(new.frequency, new.interval, first))]


@dataclass(frozen=True)
class Member:
    """A tumbling trigger of the stack, before and after a deploy. Upstreams go by their present names."""

    old: Grid
    new: Grid
    waited: list[Dependency]
    waits: list[Dependency]

    @property
    def follows(self) -> set[str]:
        """The upstreams with which it must change over."""
        return {one.upstream for one in self.waited if one.upstream} & {one.upstream for one in self.waits}


def _needs(member: Member, ends: Mapping[str, datetime]) -> datetime:
    """From when its windows need none of the upstreams' old ones."""
    return max(ends[one.upstream or ""] - one.offset for one in (*member.waited, *member.waits) if one.upstream in ends)


def waits_before(member: Member, ends: Mapping[str, datetime]) -> bool:
    """Whether any of its windows needs one of the upstreams' old ones."""
    return member.old.start < _needs(member, ends)


def follow(member: Member, ends: Mapping[str, datetime]) -> datetime | None:
    """Its first boundary from which new windows need only the upstreams' new ones, if old ones need only the old."""
    until = max(member.old.ceil(_needs(member, ends)), member.old.boundary(1))
    needed = needed_until(member.old, until, member.waited)
    return until if all(needed[key] <= end for key, end in ends.items() if key in needed) else None


def needed_until(grid: Grid, until: datetime, dependencies: Iterable[Dependency]) -> dict[str, datetime]:
    """By upstream, how far its windows must go on for a dependent whose own end at `until`."""
    last = grid.boundary(grid.index(until) - 1)
    needs = ((last + one.offset + (one.size or until - last), one.upstream) for one in dependencies if one.upstream)
    return {upstream: end for end, upstream in sorted(needs)}


def _suits(key: str, until: datetime, members: Mapping[str, Member]) -> bool:
    """A dependent can wait for only one trigger's windows, so an upstream may have no bridge."""
    followers = {other: follow(one, {key: until}) for other, one in members.items() if key in one.follows}
    if followers and members[key].new.floor(until) != until:
        return False
    return all(end and _suits(other, end, members) for other, end in followers.items())


def group_boundary(
    key: str, members: Mapping[str, Member], ends: Mapping[str, datetime], now: datetime
) -> datetime | None:
    """Where a trigger's old windows should end, given its upstreams' `ends`, so that all its dependents can follow."""
    member = members[key]
    if ends:
        candidates: Iterable[datetime | None] = [follow(member, ends)]
    else:
        first = member.old.index(boundary(member.old, member.new, now))
        candidates = map(member.old.boundary, range(first, first + _TRIES))
    return next((until for until in candidates if until and _suits(key, until, members)), None)
