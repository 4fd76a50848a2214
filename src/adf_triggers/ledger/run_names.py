"""Whose runs are whose. Azure records a run under a name, which may since have gone or passed to another trigger."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cached_property

from adf_triggers.ledger.record import Ledger, Record, without_succeeded
from adf_triggers.model.names import ByName

_NEVER = datetime.max.replace(tzinfo=UTC)
_LAST_RUNS = timedelta(minutes=15)
"""A time that is recalled from Pulumi's state is that of the plan, which comes before the stop."""


class RunNames:
    """For a ledger as it is now. One serves all its records."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    @cached_property
    def _in_use(self) -> ByName[Record]:
        return self._ledger.owners()

    def of(self, record: Record) -> dict[str, datetime | None]:
        """Each name under which a trigger's runs are recorded, with the time after which they are another's."""
        former = {
            name: went - timedelta(microseconds=1) if name in self._in_use else went + _LAST_RUNS
            for name, went in record.former_names.items()
        }
        return former | dict.fromkeys(one.name for one in record.generations)

    def holder(self, is_name: Callable[[str], bool], at: datetime) -> Record | None:
        """Whose run it is, of those that have had such a name: the first to give the name up after that time."""
        held = [
            (until or _NEVER, bool(record.removed), record.id)
            for record in without_succeeded(self._ledger.of_users())
            for name, until in ({record.title: record.removed} | self.of(record)).items()
            if is_name(name) and at <= (until or at)
        ]
        return self._ledger.records[min(held)[-1]] if held else None
