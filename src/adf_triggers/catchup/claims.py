"""The records of the runs that we make. Those for events lie in the journal, so that the ledger stays small."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Protocol

from adf_triggers.azure.errors import or_else
from adf_triggers.azure.together import each
from adf_triggers.catchup.likeness import parameter_prints
from adf_triggers.kinds.base import Runs
from adf_triggers.kinds.body import bindings
from adf_triggers.kinds.specs import Spec
from adf_triggers.ledger.events import Swapped
from adf_triggers.ledger.record import Record, Sent
from adf_triggers.model.fields import Json
from adf_triggers.model.names import same_name
from adf_triggers.runtimes.stack import Stack
from adf_triggers.runtimes.wrapper.binding import is_wrapper, user_bindings

if TYPE_CHECKING:
    from adf_triggers.azure.storage import Blob, Storage

FOLDER = "runs/"


class Claims(Protocol):
    async def take(self, claim: Sent) -> Sent:
        """Record it, unless its firing has a record. Give the one that stands."""

    async def current(self, claim: Sent) -> Sent | None: ...

    async def swap(self, old: Sent, new: Sent | None) -> None:
        """Unless it has changed meanwhile. A run that is known is always recorded."""


class InLedger:
    def __init__(self, stack: Stack, record_id: str) -> None:
        self._store, self._id = stack.store, record_id

    def _find(self, claim: Sent) -> Sent | None:
        sent = self._store.record(self._id).sent
        return next((one for one in sent if (one.key, one.slot) == (claim.key, claim.slot)), None)

    async def take(self, claim: Sent) -> Sent:
        try:
            await self._store.commit(self._id, Swapped(claim.at, None, claim))
        except Exception:
            self._store.defer(self._id, Swapped(claim.at, claim, None))
            raise
        return self._find(claim) or await self.take(claim)

    async def current(self, claim: Sent) -> Sent | None:
        await self._store.refresh(1)
        return self._find(claim)

    async def swap(self, old: Sent, new: Sent | None) -> None:
        await self._store.commit(self._id, Swapped(old.at, old, new))


class Unwritten(InLedger):
    """For a caller who only looks. What it finds rides on the next write, if there is one."""

    async def swap(self, old: Sent, new: Sent | None) -> None:
        self._store.defer(self._id, Swapped(old.at, old, new))


class InJournal:
    """One blob for each run. It holds the event, and its metadata is the record."""

    def __init__(self, storage: "Storage", key: str, event: Json) -> None:
        self._storage, self._key, self._event = storage, key, event

    async def take(self, claim: Sent) -> Sent:
        if await self._storage.create(self._key, blob_name(claim), self._event, _metadata(claim)):
            return claim
        return await self.current(claim) or await self.take(claim)

    async def current(self, claim: Sent) -> Sent | None:
        found = await self._storage.describe(self._key, blob_name(claim))
        return _claim(found) if found else None

    async def swap(self, old: Sent, new: Sent | None) -> None:
        storage, name = self._storage, blob_name(old)
        if new and new.run:
            await storage.label(self._key, name, _metadata(new))
        elif (found := await storage.describe(self._key, name)) and _claim(found) == old:
            if new:
                await storage.label(self._key, name, _metadata(new), found.etag)
            else:
                await storage.discard(self._key, name, found.etag)


def blob_name(claim: Sent) -> str:
    return f"{FOLDER}{claim.key}.{claim.slot}"


def _metadata(claim: Sent) -> dict[str, str]:
    """It travels in a header, so it is ASCII."""
    return {"sent": json.dumps(claim.model_dump(mode="json", exclude_defaults=True), separators=(",", ":"))}


def _claim(blob: "Blob") -> Sent:
    return Sent.model_validate_json(blob.metadata["sent"])


def among(blobs: "Iterable[Blob]") -> list[Sent]:
    return [_claim(blob) for blob in blobs if blob.name.startswith(FOLDER)]


def left_after(sent: Sent, left: Runs, unwrapped: Callable[[], Runs]) -> Runs:
    """Which of a firing's calls are still to be made after this one, which may be of an earlier definition."""
    if not sent.pipeline:
        return left[1:]
    if not sent.rest:
        return []
    if any(is_wrapper(name) for name, _ in left):  # It would run this one's pipeline again.
        left = unwrapped()
    same = {at: parameter_prints(given) for at, (name, given) in enumerate(left) if same_name(name, sent.pipeline)}
    are_all_owed = len(same) <= sum(same_name(name, sent.pipeline) for name in sent.rest)
    if are_all_owed and sent.given not in same.values():
        return left
    made = max(same, key=lambda at: len(same[at].items() & sent.given.items()))
    return left[:made] + left[made + 1 :]


def finished(sent: Iterable[Sent], spec: Spec) -> set[str]:
    """The keys of the firings that have all their runs."""
    left, unsure, calls = dict[str, Runs](), set[str](), bindings(spec.body)
    for claim in sorted(sent, key=lambda one: one.slot):
        left[claim.key] = left_after(claim, left.get(claim.key, calls), partial(user_bindings, spec.body))
        unsure |= set() if claim.run else {claim.key}
    return {key for key, rest in left.items() if not rest} - unsure


async def of_records(stack: Stack, records: Iterable[Record]) -> dict[str, list[Sent]]:
    """All that we have sent for each, by id. A journal that the caller may not read adds nothing."""
    by_id = {record.id: record for record in records}

    async def sent(record_id: str) -> list[Sent]:
        record = by_id[record_id]
        key = record.journal.key if record.journal else ""
        storage = await or_else(stack.storage(), {403: None}) if key else None
        blobs = await or_else(storage.listing(key), {403: None}) if storage else None
        return record.sent + among(blobs or [])

    return await each(by_id, sent)


async def event_of(stack: Stack, record: Record, sent: Sent) -> Json | None:
    """The event for which we made a run, where the journal has it."""
    storage = await stack.storage() if record.journal and record.journal.key and sent not in record.sent else None
    event: Json | None = (
        await storage.download(record.journal.key, blob_name(sent)) if storage and record.journal else None
    )
    return event
