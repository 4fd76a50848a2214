"""What a wrapper would have done had it not failed, for one whose pipelines have been mended without it."""

from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

from adf_triggers.azure.errors import AzureError
from adf_triggers.catchup.turns import turn
from adf_triggers.kinds.after import signals_of
from adf_triggers.kinds.body import bindings
from adf_triggers.ledger.record import Record
from adf_triggers.model.fields import Json
from adf_triggers.model.times import parse_time
from adf_triggers.runtimes.factory import group_of
from adf_triggers.runtimes.stack import Stack
from adf_triggers.runtimes.wrapper.binding import MAKER
from adf_triggers.runtimes.wrapper.gate import folder_of, token
from adf_triggers.runtimes.wrapper.once import MARKER_LEASE
from adf_triggers.runtimes.wrapper.successes import WINDOW


async def count_as_success(stack: Stack, record: Record, run: Json) -> None:
    if record.policy.once:
        await _close_marker(stack, record, run)
    if record.policy.awaited:
        await _announce(stack, record, run)


async def _close_marker(stack: Stack, record: Record, run: Json) -> None:
    """After a failure, the marker of `once` lets its entity through again. Give it back to the run's group."""
    own, group = f"{folder_of(record.id)}/entity-", group_of(run)
    urls = (str((one.get("input") or {}).get("url")) for one in await stack.service.activity_runs(run))
    entities = [unquote(url).partition(f"/{own}")[2] for url in urls if "?" not in url]
    if not ((entity := next(filter(None, reversed(entities)), None)) and (storage := await stack.storage())):
        return
    try:
        async with turn(stack, group):
            if "failed:" in str(await storage.download(stack.markers, own + entity)):
                await storage.delete_blob(stack.markers, own + entity, lease=MARKER_LEASE)
                await storage.create(stack.markers, own + entity, {"owner": f"group:{group};"}, {})
    except AzureError as error:
        stack.say(record, f"`once` may let the entity of run {run['runId']} through again: {error}", "warning")


async def _announce(stack: Stack, record: Record, run: Json) -> None:
    """Tell the triggers that run `after` it. Each firing counts once."""
    given, own, group = run.get("parameters") or {}, folder_of(record.id), group_of(run)
    if given.get(MAKER) in ("backfill", "repeat") or not (record.head and (storage := await stack.storage())):
        return
    head = await stack.factory.look(record.head.name)
    wrapper = str([await stack.service.get("pipelines", name) for name, _ in bindings(head.spec.body if head else {})])
    age = parse_time(given[WINDOW]) - datetime.min.replace(tzinfo=UTC) if WINDOW in given else None
    marker = f"{own}/counted-{age // timedelta(microseconds=1) * 10 if age else group}"
    version = f"{token(record.id)}={run['runId'][:13]}@{int(stack.now.timestamp())};"
    try:
        async with turn(stack, group):
            if await storage.describe(stack.markers, marker):
                return
            for signal in (signals_of(waiting) + own for waiting in stack.store.ledger.records):
                if signal in wrapper:
                    await storage.discard(stack.markers, signal)
                    await storage.create(stack.markers, signal, {}, {"success": version})
            await storage.create(stack.markers, marker, {}, {})
    except AzureError as error:
        advice = f"`adf-triggers rerun {run['runId']}` runs all of it again, and tells them."
        stack.say(record, f"the triggers that run after it were not told of its success: {error} {advice}", "warning")
