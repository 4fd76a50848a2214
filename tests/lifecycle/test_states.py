"""Every halt, phase, observation, command and crash point, over the pure functions and a tiny model of Azure.

The model keeps its own account of what people have decided and of what the trigger has missed. Each step is checked
against that, and so is the state in which a last deploy leaves it.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import pytest

from adf_triggers.catchup.journal import Route
from adf_triggers.kinds.specs import parse
from adf_triggers.ledger import events as e
from adf_triggers.ledger.record import Generation, Halt, Policy, Record
from adf_triggers.ledger.transitions import apply
from adf_triggers.lifecycle import decisions as d
from adf_triggers.runtimes.interface import Live
from tests.lifecycle.world import NOW

TICK = timedelta(minutes=2)
MOST_STEPS = 30
_RECURRENCE = {"frequency": "Minute", "interval": 1, "startTime": "2027-01-01T00:00:00Z", "timeZone": "UTC"}
_BLOBS = {"scope": "/lake", "events": ["Microsoft.Storage.BlobCreated"], "blobPathBeginsWith": "/raw/blobs/"}
_RUNS = [{"pipelineReference": {"referenceName": "p", "type": "PipelineReference"}}]
SPECS = {
    "schedule": parse({"type": "ScheduleTrigger", "typeProperties": {"recurrence": _RECURRENCE}, "pipelines": _RUNS}),
    "blob": parse({"type": "BlobEventsTrigger", "typeProperties": _BLOBS, "pipelines": _RUNS}),
}


@dataclass(frozen=True)
class State:
    kind: str
    record: Record = field(compare=False)
    now: datetime = NOW
    # Azure
    there: frozenset[str] = frozenset()
    running: frozenset[str] = frozenset()
    route: Route | None = field(default=None, compare=False)
    trip: Halt | None = field(default=None, compare=False)
    # The truth
    name: str = "x"
    halts: frozenset[str] = frozenset()
    cut_off: bool = False
    """We have turned it off, and owe it what it misses."""
    missed: frozenset[datetime] = frozenset()
    story: tuple[str, ...] = field(default=(), compare=False)

    @property
    def is_owed(self):
        return self.halts <= ({"paused", "tripped"} if self.kind == "blob" else {"tripped"})

    def after(self, *events):
        return replace(self, record=apply(self.record, *events))

    def decide(self, halts):
        decided = replace(self, halts=frozenset(halts))
        return replace(decided, cut_off=self.cut_off and decided.is_owed and not self.halts - decided.halts)

    def tick(self, what):
        missed = self.missed | ({self.now + TICK / 2} if self.cut_off else set())
        return replace(self, now=self.now + TICK, missed=missed, story=(*self.story, what))


def distinct(states):
    found = {(one, one.record.model_dump_json(exclude={"version"}), str(one.route)): one for one in states}
    return list(found.values())


def look(state, seen):
    seen.live = {name: Live(name, SPECS[state.kind], name in state.running) for name in state.there}
    seen.routes = {"/lake": state.route} if state.route else {}
    seen.journal, seen.trips = state.record.journal, [state.trip] if state.trip else []
    return seen


def switch(state, name, on):
    if on:
        assert not state.halts, ("a halt is undone", state.story)
        assert state.running <= {name}, ("two generations fire", state.story)
        return replace(state, running=frozenset([name]), cut_off=False)
    if is_cut := name in state.running and state.is_owed:
        assert state.kind != "blob" or (state.route and state.route.held), ("events are not held", state.story)
    return replace(state, running=state.running - {name}, cut_off=state.cut_off or is_cut)


def perform(state, action, seen):
    """Azure after an action, and the events by which the reconciler then records it."""
    now, record = state.now, state.record
    match action:
        case d.Note(event=event):
            return state, [event]
        case d.Switch(name=name, on=on):
            generation = record.generation(name)
            mark = generation.starting if on else generation.stopping
            return switch(state, name, on), [e.Switched(now, name, on, mark or now, generation.contrary_to(on=on))]
        case d.Outwait(name=name):
            seen.outwaited.add(record.generation(name).starting)
        case d.Subscribe(name=name, on=on):
            seen.subscribed[name] = on
        case d.Point(route=route):
            assert route.held or not state.cut_off, ("events are let go while it is off", state.story)
            state = replace(state, route=route)
        case d.Delete(name=name):
            assert name not in state.running, ("deleted while it runs", state.story)
            return replace(state, there=state.there - {name}), [e.Deleted(now, name)]
        case d.Watch():
            seen.watched = True
        case d.CatchUp():
            seen.caught_up, spans = True, [one.span for one in record.backlog]
            missed = frozenset(at for at in state.missed if not any(at in span for span in spans))
            return replace(state, missed=missed), [e.Looked(now, [one.start for one in spans])]
        case _:
            pytest.fail(f"{action} after {state.story}")
    return state, []


def reconcile(state, *events, halts=None, **wishes):
    """Each state in which a crash could leave it, and last that in which it settles."""
    seen = d.Seen(state.now, journal_key="key", **wishes)
    state = replace(state, record=d.noted(state.record, look(state, seen))).after(*events)
    states = [state := state if halts is None else state.decide(halts)]
    for _ in range(MOST_STEPS):
        if not (action := d.next_action(state.record, look(state, seen))):
            is_clear = not any(one.starting for one in state.record.generations if one.phase in ("steady", "writing"))
            assert is_clear or not state.halts or seen.write_follows, ("a start would be taken for ours", state.story)
            return states
        done, notes = perform(state, action, seen)
        states += [done, state := done.after(*notes)]
    pytest.fail(f"It never settles: {action} after {state.story}")


def declared(state, name):
    return e.Declared(state.now, name, True, Policy(kind=state.kind), guarded=True)


def write(state, how):
    """As the hooks do it. Gives each state up to the end of the provider's write."""
    name, now = "y" if how == "rename" else state.name, state.now
    claim = [] if state.record.generation(name) else [e.Claimed(now, Generation(name=name))]
    begun = e.WriteBegun(now, name, in_place=how == "edit in place", remakes="etag" if how == "remake" else None)
    states = reconcile(replace(state, name=name), *claim, begun, becoming=SPECS[state.kind], write_follows=True)
    assert how == "edit in place" or name not in states[-1].running, ("written while it runs", state.story)
    return [*states, replace(states[-1], there=states[-1].there | {name})]


def finish(state, *, wrote):
    name = state.name
    written = e.Written(state.now, name, running=name in state.running if wrote else None)
    state = state.after(declared(state, name), written) if wrote else state
    return reconcile(state, *[] if wrote else [declared(state, name), written], doomed=state.there - {name})


def deploy(state, how):
    states = write(state, how)
    return [*states, *finish(states[-1], wrote=True)]


def command(state, verb):
    now, trips = state.now, {state.trip.run: state.trip.since} if state.trip else {}
    giving_up = [e.Abandoned(now, one.name) for one in state.record.generations if one.phase == "writing"]
    if verb == "start":
        return reconcile(state, *giving_up, e.Started(now, trips), halts=())
    if verb == "resume":
        is_stopped = state.halts - {"paused", "tripped"}
        return [] if is_stopped else reconcile(state, *giving_up, e.Resumed(now, trips=trips), halts=())
    return reconcile(state, e.Halted(now, verb, Halt(since=now)), halts={*state.halts, verb})


def portal(state):
    """A person flips it, unless a call of ours in that direction is on its way: nothing could tell those apart."""
    head = state.record.head
    on = head.name not in state.running
    if head.on == on or (head.starting if on else head.stopping) or (on and (state.running or state.trip)):
        return []
    flipped = replace(state, running=frozenset([head.name] if on else []), cut_off=False)
    return [flipped.decide(() if on else {*state.halts, "outside"})]


def breaker(state):
    """It holds the events and stops the trigger, and cannot write the ledger."""
    if state.trip or not state.running:
        return []
    route = state.route and replace(state.route, held=True)
    tripped = replace(state, trip=Halt(since=state.now, run="run"), running=frozenset(), route=route)
    return [replace(tripped.decide({*state.halts, "tripped"}), cut_off=False)]


def then(states, moves):
    return distinct(after for state in states for what, move in moves.items() for after in move(state.tick(what)))


def each(function, *arguments):
    return {argument: lambda state, argument=argument: function(state, argument) for argument in arguments}


COMMANDS = each(command, "stopped", "paused", "start", "resume")
DEPLOYS = each(deploy, "edit", "edit in place", "remake", "rename")
OTHERS = {"portal": portal, "breaker": breaker}
NOTHING = {"nothing": lambda state: [state]}
HALTS = NOTHING | OTHERS | {verb: lambda state, verb=verb: command(state, verb)[-1:] for verb in ("stopped", "paused")}


ORDERS = {
    "deploy first": (DEPLOYS, NOTHING | OTHERS, NOTHING | COMMANDS),
    "command first": (COMMANDS, NOTHING | OTHERS, each(deploy, "edit", "rename")),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("halt", HALTS)
@pytest.mark.parametrize("kind", SPECS)
def test_each_state_settles_and_keeps_the_promises(kind, halt, order):
    states = [deploy(State(kind, Record(id="x", title="x")), "edit")[-1]]
    for moves in ({halt: HALTS[halt]}, *ORDERS[order]):
        states = then(states, moves)
    assert {one.phase for state in states for one in state.record.generations} >= {"making", "writing", "retiring"}
    for state in (one.tick("last deploy") for one in states):
        end = (finish(state, wrote=False) if state.name in state.there else deploy(state, "rename"))[-1]
        assert end.there == {state.name}, end.story
        assert end.running == (set() if end.halts else end.there), end.story
        assert end.halts or not end.missed, ("what it missed is not made up", end.story)
        owed = [one for one in end.record.outages if one.owed]
        assert all(any(one.start < at <= (one.end or at) for one in owed) for at in end.missed), end.story
        assert d.next_action(end.record, look(end, d.Seen(end.now, subscribed={end.name: bool(end.running)}))) is None
