"""What blob triggers and custom event triggers share: Event Grid delivers to both."""

import os
from abc import abstractmethod
from datetime import datetime
from functools import cached_property
from typing import ClassVar

from adf_triggers.kinds.base import NativeSpec, Runs, trigger_context
from adf_triggers.model.fields import Json, filled
from adf_triggers.model.names import ByName, is_among


class EventSpec(NativeSpec):
    filter_keys: ClassVar[tuple[str, str]]
    """The service's names for the prefix and the suffix."""
    subject_root: ClassVar[str] = ""
    """What an event's subject has before the prefix."""
    subject_noun: ClassVar[str] = "subject"

    @property
    def source(self) -> str:
        return str(self.settings.get("scope") or "")

    @property
    def subscribes(self) -> bool:
        return True

    @property
    def events(self) -> list[str]:
        return list(self.settings.get("events") or [])

    @property
    def prefix(self) -> str:
        return self.settings.get(self.filter_keys[0]) or ""

    @property
    def written_prefix(self) -> str:
        """As users write it."""
        return self.prefix

    @property
    def suffix(self) -> str:
        return self.settings.get(self.filter_keys[1]) or ""

    @cached_property
    def filter(self) -> Json:
        """An Event Grid filter that lets through all that the trigger takes. `matches` has the last word."""
        return _filter(self.events, self.prefix and self.subject_root + self.prefix, self.suffix)

    @property
    def exact_filter(self) -> Json:
        """One that lets through only what the trigger takes."""
        return self.filter

    def matches(self, event: Json) -> bool:
        """Whether the service's own filter takes an event from the trigger's source. It knows nothing of `where`."""
        return self.rejection(event) is None

    def rejection(self, event: Json) -> str | None:
        """The first test of that filter which the event fails, in words."""
        subject = str(event.get("subject") or "").lower()
        if not is_among(str(event.get("eventType")), self.events):
            return f"its type is {event.get('eventType')}, not {' or '.join(self.events)}"
        if not subject.startswith(self.filter.get("subjectBeginsWith", "").lower()):
            return f"its {self.subject_noun} does not begin with {self.written_prefix!r}"
        if not subject.endswith(self.suffix.lower()):
            return f"its {self.subject_noun} does not end with {self.suffix!r}"
        return None

    @abstractmethod
    def trigger_body(self, event: Json) -> Json:
        """What `triggerBody()` gives for an event."""

    def parameters(self, event: Json, at: datetime) -> Runs:
        return self._runs(trigger_context(at, outputs={"body": self.trigger_body(event)}))


def covering(first: Json, second: Json) -> Json:
    """The narrowest single filter that lets through all that either does."""

    def shared(key: str, direction: int) -> str:
        texts = [(one.get(key) or "")[::direction] for one in (first, second)]
        return texts[0][: len(os.path.commonprefix([text.lower() for text in texts]))][::direction]  # noqa: RUF071

    types = [one.get("includedEventTypes") for one in (first, second)]
    merged = ByName((name, name) for names in types for name in names or []) if all(types) else {}
    return _filter(sorted(merged.values()), shared("subjectBeginsWith", 1), shared("subjectEndsWith", -1))


def _filter(types: list[str], prefix: str, suffix: str) -> Json:
    return filled({"includedEventTypes": types, "subjectBeginsWith": prefix, "subjectEndsWith": suffix})
