"""What a deploy has under way, and how to leave nothing off if it goes no further."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal

from adf_triggers.azure.budget import Allowance
from adf_triggers.azure.client import polls
from adf_triggers.azure.together import in_order, raise_failures
from adf_triggers.kinds.specs import parse
from adf_triggers.ledger import events as e
from adf_triggers.lifecycle import looking
from adf_triggers.lifecycle.reconciler import Errand, reconcile
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.stack import Stack

# Seconds to wait for a call that was never answered. A stop that lands after the start would leave the trigger off.
# A refusal may be that of a repeat, after a first call that landed.
_PATIENCE = {"stop": 90, "write": 20, "refusal": 4}


@dataclass
class Work:
    """An object in Azure that a deploy has taken in hand."""

    name: str
    record_id: str
    was: Json | None = None
    becoming: Json | None = None
    """Its bodies before and after."""
    written: list[e.Event] = field(default_factory=list)
    """What to record if the write turns out to have landed."""
    deleted: bool = False
    """Whether it is deleted in order to be made again."""
    displaced: str = ""
    """The generation that was stopped to make way for it."""
    goes_back: bool = False
    """Whether its new definition is wrong for as long as its pipeline is the old one."""
    unanswered: Literal["stop", "write"] | None = None
    stopping: str = ""
    is_sent: bool = False

    @property
    def is_awaited(self) -> bool:
        """Whether a call that lands late would leave it off or wrong. A late edit of a running trigger is refused."""
        is_risky = self.becoming is not None and (self.goes_back or self.deleted or not self.was)
        return self.unanswered == "stop" or (self.unanswered == "write" and is_risky)

    def has_landed(self, live: Live | None) -> bool:
        return bool(live and self.becoming and live.spec.means_the_same(parse(self.becoming)))


@dataclass
class Unfinished:
    """Each change is passed to `tell` before it is acted on, as a method's name and arguments."""

    tell: Callable[..., None] = lambda *_: None
    triggers: ByName[Work] = field(default_factory=ByName)
    pipelines: dict[str, Json] = field(default_factory=dict)
    """The properties that the pipelines of a joint change had."""

    def note(self, work: Work) -> None:
        self.triggers[work.name] = work
        self.tell("note", work)

    def note_pipeline(self, name: str, was: Json | None) -> None:
        """With None, its write was refused, and there is nothing to take back."""
        self.pipelines = {key: one for key, one in (self.pipelines | {name: was}).items() if one is not None}
        self.tell("note_pipeline", name, was)

    def go_forward(self) -> None:
        """A joint change is written in full, so nothing of it goes back."""
        self.pipelines.clear()
        for work in self.triggers.values():
            work.goes_back = False
        self.tell("go_forward")

    def done(self, name: str) -> None:
        self.triggers.pop(name, None)
        self.tell("done", name)


async def undo(stack: Stack, work: Work, allowance: Allowance | None = None, *, unstarted: bool = False) -> None:
    """`unstarted` says that no start of ours can be on its way."""
    if not (record := stack.store.ledger.records.get(work.record_id)):
        return
    generation, now = record.generation(work.name), stack.now
    live = None
    async for _ in polls(_PATIENCE["refusal"] if generation and generation.draft and work.is_sent else 0):
        if not generation or (live := await stack.runtime(generation).look(work.name)):
            break
    events: list[e.Event] = [e.Abandoned(now, work.name)]
    if work.was and (work.deleted if not live else work.goes_back and not live.spec.means_the_same(parse(work.was))):
        if live:
            await reconcile(stack, record.id, e.WriteBegun(now, work.name), errand=Errand(write_follows=True))
        await stack.service.put("triggers", work.name, work.was)
    elif generation and generation.phase != "steady" and not work.goes_back and work.has_landed(live):
        # What we stopped may still be running, so it is left to a look to say.
        events = [replace(one, at=now, running=None) if isinstance(one, e.Written) else one for one in work.written]
    elif (
        generation
        and generation.draft
        and not work.is_awaited
        and not (live and looking.own(record, ByName({live.key: live})))
    ):
        events = [e.Deleted(now, work.name)]  # It was not made, and someone else may yet take the name.
    events += [e.Abandoned(now, work.displaced)] if work.displaced else []
    if unstarted and generation and generation.phase != "editing":
        events.append(e.NotSwitched(now, work.name, on=True))
    await reconcile(stack, record.id, *events, errand=Errand(allowance=allowance))


async def undo_all(stack: Stack, unfinished: Unfinished) -> None:
    for name, was in unfinished.pipelines.items():
        await stack.service.put("pipelines", name, was)
    works = dict(unfinished.triggers)

    async def bring_back(key: str) -> None:
        async with stack.lock(works[key].record_id):
            with suppress(UserError):
                await _await_answer(stack, works[key])
            await undo(stack, replace(works[key], unanswered=None))
        unfinished.done(key)

    failures = await in_order(
        {key: parse(work.was or work.becoming or {}).upstreams for key, work in works.items()}, bring_back
    )
    raise_failures({works[key].name: error for key, error in failures.items()})


async def _await_answer(stack: Stack, work: Work) -> None:
    """A stop under way looks like a running trigger, and a create under way like none."""
    async for _ in polls(_PATIENCE[work.unanswered] if work.unanswered and work.is_awaited else 0):
        live = (
            await stack.factory.look(work.stopping if work.unanswered == "stop" else work.name)
            if work.is_awaited
            else None
        )
        if not (live and live.running) if work.unanswered == "stop" else work.has_landed(live):
            return
