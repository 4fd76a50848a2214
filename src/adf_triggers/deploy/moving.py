"""A change of the journal's account, which takes nothing with it."""

from collections.abc import Mapping

from adf_triggers.catchup import journal
from adf_triggers.catchup.reading import read
from adf_triggers.catchup.verdicts import LETTERS_END
from adf_triggers.kinds.specs import EventSpec
from adf_triggers.ledger.record import Record
from adf_triggers.model.declared import Project
from adf_triggers.model.findings import Finding
from adf_triggers.model.names import ByName, same_name
from adf_triggers.planning.steps import Plan
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.stack import Stack


async def left_behind(project: Project, stack: Stack, live: ByName[Live]) -> dict[str, str] | None:
    """By title, what each trigger would lose. None if the account stays. Call it before the new one is settled."""
    if same_name(project.settings.journal.id or stack.own_account_id, stack.account_id):
        return None
    if not await stack.account():
        return None
    found = {record.title: await _loss(stack, record, live) for record in stack.store.ledger.records.values()}
    return {title: loss for title, loss in found.items() if loss}


async def _loss(stack: Stack, record: Record, live: ByName[Live]) -> str | None:
    head = live.get(record.head.key) if record.head else None
    if record.policy.once:
        return "its `once` markers are there"
    if gate := record.policy.other_gate:
        return f"what its `{gate}` remembers is there"
    may_have_tripped = record.guarded and record.keeps_events and record.should_run and not (head and head.running)
    if not (record.journal or may_have_tripped):
        return None
    if may_have_tripped or (record.outage and record.outage.owed) or await journal.pending(stack, record.journal):
        return "its events are held there. Resume it, or discard them"
    if any(not one.looked or one.span.end > stack.now - LETTERS_END for one in record.backlog):
        return "events of its last edit or pause may yet arrive there. Try again 40 hours after its end"
    if record.backlog and head and isinstance(head.spec, EventSpec):
        reading = await read(stack, record, head.spec, wait=False, hide=False)
        if reading.that_are("due", "coming", "rejected", "unknown"):
            return "events that never ran are there. Resume it, or discard them"
    return None


def refusals(project: Project, losses: Mapping[str, str] | None, plan: Plan) -> list[Finding]:
    if losses is None:
        return []
    edited = (step for step in plan.steps.values() if step.writes and step.record.journal)
    losses = {step.wanted.title: "this deploy also edits it. Deploy the two apart" for step in edited} | dict(losses)
    where = project.locate_setting("journal")
    return [
        Finding("journal-account", "error", f"the journal cannot leave its account, since {loss}.", title, where)
        for title, loss in losses.items()
    ]
