"""Triggers that fire after others have succeeded. To the service they are blob triggers on the stack's own account."""

import hashlib
import json
from typing import Self

from adf_triggers.kinds.blob import BLOB_CREATED, BlobSpec
from adf_triggers.kinds.body import AFTER_NOTE
from adf_triggers.kinds.words import listed
from adf_triggers.model.definitions import After, Trigger
from adf_triggers.model.fields import Json, filled
from adf_triggers.model.times import period_of


def signals_of(owner: str) -> str:
    """The folder in which a trigger is told of successes, by its record's id."""
    return f"after/{hashlib.sha256(owner.encode()).hexdigest()[:16]}/"


class AfterSpec(BlobSpec):
    kind = "after"

    @classmethod
    def waiting(cls, trigger: Trigger, after: After, scope: str | None) -> Self:
        """Its folder is settled by `listening`."""
        settings = {"blobPathBeginsWith": "/once/blobs/after/", "ignoreEmptyBlobs": True, "events": [BLOB_CREATED]}
        words = [after.triggers, after.within and str(period_of(after.within))]
        noted = trigger.model_copy(update={"annotations": [*trigger.annotations, AFTER_NOTE + json.dumps(words)]})
        return cls._of(noted, settings | ({"scope": scope} if scope else {}))

    @staticmethod
    def is_one(body: Json) -> bool:
        return any(str(note).startswith(AFTER_NOTE) for note in body.get("annotations") or ())

    def listening(self, owner: str = "", container: str = "") -> Self:
        container = container or self.prefix.split("/")[1]
        path = {"blobPathBeginsWith": f"/{container}/blobs/{signals_of(owner)}"}
        return type(self)(self.body | {"typeProperties": self.settings | path})

    @property
    def _words(self) -> tuple[list[str], str | None]:
        note = next(note for note in map(str, self.body["annotations"]) if note.startswith(AFTER_NOTE))
        names, within = json.loads(note.removeprefix(AFTER_NOTE))
        return [str(name) for name in names], within

    @property
    def awaits(self) -> list[str]:
        return self._words[0]

    @property
    def within(self) -> str | None:
        return self._words[1]

    @property
    def form(self) -> Json:
        """The keys of its file that the service's form would hide."""
        notes = [note for note in self.body["annotations"] if not str(note).startswith(AFTER_NOTE)]
        return filled({"annotations": notes, "after": filled({"triggers": self.awaits, "within": self.within})})

    def is_readable(self) -> bool:
        return bool(self.awaits)

    def describe(self) -> str:
        names, within = self._words
        return f"after {listed(names)}" + (f", within {within} of each other" if within and len(names) > 1 else "")
