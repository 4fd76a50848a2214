"""The ledger as it lies in the factory: a trigger with no pipeline, which therefore cannot start."""

import base64
import hashlib
import zlib
from datetime import datetime, timedelta
from typing import NamedTuple

from adf_triggers.azure.service import RETENTION
from adf_triggers.ledger import format_1
from adf_triggers.ledger.record import Ledger, Record
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.settings import LEDGER_PREFIX

FORMAT = 2
MAX_BYTES = 150_000
"""The service allows 200 KB an object."""
_MAX_UNPACKED = 20_000_000
_MAX_SENT, _MAX_ACTS = 1000, 5000
JOURNAL_LIFE = timedelta(days=7)
CLAIM_LIFE = timedelta(hours=1)
_CHUNK = 4000
_OWNER = "Ledger of the Pulumi stack "
_WARNING = ". Do not edit or delete it."


class StackName(NamedTuple):
    organization: str
    project: str
    stack: str

    def __str__(self) -> str:
        return "/".join(self)

    @property
    def ledger(self) -> str:
        return LEDGER_PREFIX + digest(str(self))


def digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]


def owner(trigger: Json) -> StackName | None:
    """The stack whose ledger this trigger is, if it is one."""
    description = trigger["properties"].get("description") or ""
    parts = description.removeprefix(_OWNER).removesuffix(_WARNING).split("/")
    return StackName(*parts) if trigger["name"].startswith(LEDGER_PREFIX) and len(parts) == 3 else None


def pack(ledger: Ledger, stack: StackName) -> Json:
    """Where it would not fit, histories are shortened to make room."""
    while len(text := _as_text(ledger)) > MAX_BYTES:
        if not (longest := max((len(record.history) for record in ledger.records.values()), default=0)):
            raise UserError(
                f"The stack's records would pass their {MAX_BYTES:,} bytes. Split these triggers over two stacks."
            )
        _shorten_histories(ledger, longest // 2)
    never = {"frequency": "Month", "interval": 1, "startTime": "2024-01-01T00:00:00Z", "timeZone": "UTC"}
    return {
        "type": "ScheduleTrigger",
        "description": f"{_OWNER}{stack}{_WARNING}",
        "annotations": [f"format {FORMAT}", *(text[at : at + _CHUNK] for at in range(0, len(text), _CHUNK))],
        "typeProperties": {"recurrence": never},
    }


def _as_text(ledger: Ledger) -> str:
    return base64.b64encode(zlib.compress(ledger.model_dump_json(exclude_defaults=True).encode())).decode()


def _shorten_histories(ledger: Ledger, most: int) -> None:
    for record in [one for one in ledger.records.values() if len(one.history) > most]:
        ledger.records[record.id] = record.model_copy(update={"history": record.history[len(record.history) - most :]})


def format_of(trigger: Json | None) -> str:
    match trigger and trigger["properties"].get("annotations"):
        case [str(header), *_] if header.startswith("format "):
            return header.removeprefix("format ")
    return ""


def unpack(trigger: Json | None, now: datetime, context: format_1.Context = lambda record: record) -> Ledger | None:
    """The ledger, or None where it is gone or an editor has wiped it."""
    if not trigger or not (found := format_of(trigger)):
        return None
    if found not in ("1", str(FORMAT)):
        raise UserError(f"The stack's records have format {found}, from a later release. Upgrade adf-triggers.")
    try:
        packed = base64.b64decode("".join(trigger["properties"]["annotations"][1:]))
        content = zlib.decompressobj().decompress(packed, _MAX_UNPACKED)
        return format_1.migrate(content, now, context) if found == "1" else Ledger.model_validate_json(content)
    except (ValueError, TypeError, zlib.error):
        return None


def prune(ledger: Ledger, now: datetime) -> None:
    """Forget what the service has forgotten, the oldest made-up runs where there are many, and spent consents."""
    horizon = now - RETENTION
    runs = sorted((sent for record in ledger.records.values() for sent in record.sent), key=lambda sent: sent.at)
    kept = {id(sent) for sent in runs[-_MAX_SENT:] if sent.at > horizon}
    for record in list(ledger.records.values()):
        keeps_a_past = record.last or record.former_names or record.halts
        never_made = not keeps_a_past or (record.tentative and record.succeeds)  # Its past is still the other's.
        if record.removed and not (record.generations or record.journal) and (never_made or record.removed < horizon):
            del ledger.records[record.id]
            ledger.spent_ids = ledger.spent_ids + [record.id] * record.policy.keeps_state
        elif record.sent or record.filled or record.former_names or record.outages:
            ledger.records[record.id] = _pruned(record, kept, now)
    lengths = [len(record.history) for record in ledger.records.values()]
    if sum(lengths) > _MAX_ACTS:  # Each write sends it all.
        fitting = (most for most in range(max(lengths), -1, -1) if sum(min(one, most) for one in lengths) <= _MAX_ACTS)
        _shorten_histories(ledger, next(fitting))
    owned = ledger.owners() if ledger.claims else {}
    ledger.claims = {name: at for name, at in ledger.claims.items() if name not in owned and at > now - CLAIM_LIFE}
    titles = {record.title.lower() for record in ledger.records.values() if not record.removed}
    ledger.consents = {pattern: sorted(titles & {*names}) for pattern, names in ledger.consents.items()}


def _pruned(record: Record, runs: set[int], now: datetime) -> Record:
    return record.model_copy(
        update={
            "sent": [sent for sent in record.sent if not sent.run or id(sent) in runs],
            "filled": [span for span in record.filled if span.at > now - RETENTION],
            "former_names": {name: went for name, went in record.former_names.items() if went > now - RETENTION},
            "ended": [one for one in record.ended if one.until and one.until > now - RETENTION],
            "outages": [one for one in record.outages if one.owed or not one.end or one.end > now - JOURNAL_LIFE],
        }
    )
