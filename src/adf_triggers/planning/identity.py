"""Which objects in Azure are the stack's own, and which record each definition continues."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from itertools import count

from adf_triggers.kinds.specs import HttpSpec, TumblingSpec
from adf_triggers.ledger.events import Abandoned
from adf_triggers.ledger.format import CLAIM_LIFE, StackName, owner, unpack
from adf_triggers.ledger.format_1 import Context
from adf_triggers.ledger.record import Generation, Halt, Ledger, Outage, Record, Span, Windows, without_succeeded
from adf_triggers.ledger.transitions import apply
from adf_triggers.model.names import ByName, is_named
from adf_triggers.model.settings import LEDGER_PREFIX, StackSettings
from adf_triggers.model.times import EPOCH
from adf_triggers.planning.lineage import recall
from adf_triggers.planning.steps import Observed
from adf_triggers.planning.wanted import Wanted, policy_of
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.logic_apps.runtime import title_of


def family(name: str) -> str:
    """A trigger's name without its generation, in lower case."""
    return re.sub(r"--\d+$", "", name).lower()


def other_ledgers(live: Iterable[Live], own: StackName, now: datetime) -> Iterator[tuple[StackName, Ledger]]:
    for one in live:
        stack = one.name.startswith(LEDGER_PREFIX) and owner(one.resource)
        if stack and stack != own and (ledger := unpack(one.resource, now)):
            ledger.claims = {name: at for name, at in ledger.claims.items() if at > now - CLAIM_LIFE}
            yield stack, ledger


def neighbours_of(definitions: list[Wanted], observed: Observed, own: StackName) -> dict[str, StackName]:
    """Which other stack owns a trigger. Their ledgers are read only where we might take one."""
    ours = observed.ledger.owners() if observed.ledger else {}
    names = {name.lower() for one in definitions for name in (one.title, one.trigger.renamed_from) if name}
    if not {*names, *observed.managed} & observed.live.keys() - ours.keys():
        return {}
    ledgers = other_ledgers(observed.live.values(), own, observed.now)
    return {key: stack for stack, ledger in ledgers for key in ledger.owners() if key not in ours}


def _new_id(title: str, used: Collection[str]) -> str:
    ids = (title.lower() if number == 1 else f"{title.lower()}~{number}" for number in count(1))
    return next(one for one in ids if one not in used)


def _used_ids(records: Collection[str], observed: Observed) -> set[str]:
    return {*records, *(observed.ledger.spent_ids if observed.ledger else ())}


def owned(
    definitions: list[Wanted], observed: Observed, settings: StackSettings, taken: Collection[str], complete: Context
) -> dict[str, Record]:
    """The ledger's records, and new ones for live triggers that are adopted or that only Pulumi's state knows."""
    records = dict(observed.ledger.records) if observed.ledger else {}
    known = {one.key for record in records.values() for one in record.generations}
    claims = ByName((old, wanted) for wanted in definitions if (old := wanted.trigger.renamed_from))
    claims |= {wanted.key: wanted for wanted in definitions}
    found: dict[str, list[Live]] = defaultdict(list)
    for key, live in observed.live.items():
        if key in known or key in taken or key.startswith(LEDGER_PREFIX):
            continue
        if isinstance(live.spec, HttpSpec):
            found[title_of(live) or live.name].append(live)
        elif key in observed.managed or (key in claims and is_named(key, settings.adopt)):
            kin = family(key) if key not in claims and family(key) in claims else key
            found[claims[kin].title if kin in claims and claims[kin].key == kin else live.name].append(live)
    for title, kept in () if observed.ledger else observed.lineages.items():  # A rename may be a cut-over under way.
        if title in claims and (heir := claims[title].title) in found:
            for name in (name for name in kept["former_names"] if name in found and name != heir):
                if name not in claims or claims[name].key == title:
                    found[heir] += found.pop(name)
    recalled = {} if observed.ledger else recall(observed.lineages, found)
    used = _used_ids(records, observed) | {one.id for one in recalled.values()}
    for title, lives in found.items():
        lineage = recalled.get(title)
        used.add(record_id := lineage.id if lineage else _new_id(title, used))
        record = _as_found(record_id, title, lives, claims.get(title), observed.now)
        names = lineage.former_names if lineage else {}
        record.former_names = {name: went for name, went in names.items() if not record.generation(name)}
        record.former_titles = list(dict.fromkeys(family(name) for name in names if family(name) != title.lower()))
        records[record_id] = complete(record)
    return records


def _as_found(record_id: str, title: str, lives: list[Live], wanted: Wanted | None, now: datetime) -> Record:
    """A record that changes nothing: `enabled` counts as applied, whatever state the trigger is in."""
    starts = {live.spec.grid.start for live in lives if isinstance(live.spec, TumblingSpec)}

    def generation(live: Live) -> Generation:
        spec, windows = live.spec, None
        if isinstance(spec, TumblingSpec):
            is_followed = spec.end in starts or any(not isinstance(one.spec, TumblingSpec) for one in lives)
            windows = Windows(start=spec.grid.start, until=spec.end if is_followed else None, pinned=True)
        runtime = "logic" if isinstance(spec, HttpSpec) else "factory"
        started = now if live.running else None
        fields = {"runtime": runtime, "on": live.running, "started": started, "verbatim": runtime == "factory"}
        return Generation.model_validate({"name": live.name, "windows": windows, **fields})

    generations = sorted(map(generation, lives), key=lambda one: (one.until is None, one.until or now))
    on = generations[-1].on
    enabled = wanted.trigger.enabled if wanted else on
    record = Record(id=record_id, title=title, enabled=enabled, overridden=on and not enabled, generations=generations)
    record.halts = {"outside": Halt(since=now)} if enabled and not on else {}
    record.outages = [] if on else [Outage(cause="outside" if enabled else "stopped", start=now)]
    return record


def assign(definitions: list[Wanted], records: Collection[Record], observed: Observed) -> ByName[Record]:
    """For each definition, the record that it continues or a new one."""
    serving, dormant = ByName[Record](), ByName[Record]()
    # Of those that had a title, the last to go has it. One whose removal was cut short is going now.
    for record in sorted(without_succeeded(records), key=lambda one: (not one.tentative, one.removed or observed.now)):
        if record.head:
            serving.setdefault(record.title, record)
        else:
            dormant[record.title] = record
    result = ByName((wanted.key, serving.pop(wanted.key)) for wanted in definitions if wanted.key in serving)
    # A title that is no longer declared passes to whoever names it, or back to a name that it has had.
    heirs = {
        name: title
        for title, record in sorted(serving.items())
        for name in (*record.former_titles, *(family(one.name) for one in record.generations))
    }
    renames = {one.key: (one.trigger.renamed_from or "").lower() for one in definitions}
    for named in (renames, heirs, {key: heirs.get(old, "") for key, old in renames.items()}):
        for wanted in definitions:
            if wanted.key not in result and named.get(wanted.key) in serving:
                result[wanted.key] = serving.pop(named[wanted.key])
    used = _used_ids(observed.records, observed)
    returning = {one.key: dormant.pop(one.key) for one in definitions if one.key in dormant}
    for wanted in (one for one in definitions if one.key not in result):
        names = (wanted.key, renames[wanted.key])
        kin = (title for title, one in dormant.items() if {title, *one.former_titles}.intersection(names))
        back = returning.get(wanted.key) or dormant.pop(next(kin, ""), None)
        policy = policy_of(wanted.spec, wanted.trigger, [])
        if back and (back.generations or (back.policy.kind, back.policy.source) == (policy.kind, policy.source)):
            result[wanted.key] = apply(back, *(Abandoned(observed.now, one.name) for one in reversed(back.generations)))
        else:
            used.add(record_id := _new_id(wanted.title, used))
            # A breaker that stopped this name before now meant another trigger.
            new = Record(id=record_id, title=wanted.title, tentative=True, made=observed.now, trips_after=observed.now)
            result[wanted.key] = _with_past(new, back, policy.kind, observed.now) if back else new
    return result


def _with_past(new: Record, back: Record, kind: str, now: datetime) -> Record:
    """For one that returns as another kind or on another source. Its markers and backlog do not fit; the rest does."""
    past = back.model_copy(deep=True)
    earlier = past.as_another_kind.start if past.as_another_kind else EPOCH
    has_changed = past.has_run and past.policy.kind != kind
    kept = ("made", "halts", "guarded", "trips_after", "known_trips", "former_names")
    return new.model_copy(
        update={key: getattr(past, key) for key in kept}
        | {
            "succeeds": past.id,
            "former_titles": [one for one in (*past.former_titles, past.title.lower()) if one != new.title.lower()],
            "tumbled_until": past.removed if has_changed and past.policy.kind == "tumbling" else past.tumbled_until,
            "enabled": bool(past.halts and past.enabled),
            "as_another_kind": Span(start=earlier, end=now) if has_changed else past.as_another_kind,
        }
    )
