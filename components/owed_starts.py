"""Starting what a crashed deploy left off, while the plan still waits for inputs that may be slow or never come."""

import secrets

import pulumi

from adf_triggers.azure.together import in_order
from adf_triggers.ledger import events as e
from adf_triggers.ledger.record import Record
from adf_triggers.lifecycle.reconciler import reconcile, upstreams_of
from adf_triggers.model.declared import Project
from adf_triggers.model.names import ByName

from .guard import Args, Guard
from .state import STASH, State
from .survey import Site

_NAME = "owed-starts"


def _is_owed(record: Record) -> bool:
    """A rename, a cut-over or a remake is left to the plan, which alone knows how it should end."""
    if not (record.should_run and record.head and len(record.generations) == 1):
        return False
    return record.head.phase in ("steady", "writing") and (record.head.phase == "writing" or not record.head.on)


async def declare_owed_starts(
    parent: pulumi.Resource, guard: Guard, project: Project, site: Site | None, state: State
) -> list[pulumi.Resource]:
    """A stash that exists for its hook. Once made it stays. With no `site`, the plan's own repairs do the work."""
    looks = site and state.deployed_as and not site.destroying
    stack = (
        site.open(project, state, await site.service.get("triggers", state.stack.ledger), ByName())
        if site and looks
        else None
    )
    owed = {one.id: one for one in stack.store.ledger.records.values() if _is_owed(one)} if stack else {}
    if not (owed or state.get(STASH, _NAME)):
        return []

    async def start(record_id: str) -> None:
        assert stack
        async with stack.lock(record_id):
            await reconcile(stack, record_id, e.Abandoned(stack.now, owed[record_id].generations[0].name))

    async def start_all(_: Args) -> None:
        if stack and owed:
            failures = await in_order(upstreams_of(owed.values(), await stack.factory.all()), start)
            for key, error in failures.items():  # To fail could keep the very write that mends it from being made.
                stack.say(owed[key], str(error), "warning")

    hook = guard.hook("start-owed", start_all)
    hooks = pulumi.ResourceHookBinding(before_create=[hook], before_update=[hook])
    opts = pulumi.ResourceOptions(parent=parent, hooks=hooks, ignore_changes=None if owed else ["input"])
    work = {"start": sorted(one.title for one in owed.values()), "attempt": secrets.token_hex(4)}
    return [pulumi.Stash(_NAME, input=work, opts=opts)]
