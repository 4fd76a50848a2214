"""Triggers that fire when a blob is created or deleted."""

import uuid
from datetime import UTC, datetime
from typing import Self

from adf_triggers.kinds.event_grid import EventSpec
from adf_triggers.kinds.words import listed
from adf_triggers.model.definitions import BLOB_EVENTS, Blob, Trigger
from adf_triggers.model.fields import Json, filled
from adf_triggers.model.names import is_among
from adf_triggers.model.times import format_time

BLOB_CREATED = BLOB_EVENTS["created"]
_CONTAINERS = "/blobServices/default/containers"
# The writes that the service listens for, which leave out SFTP's.
_APIS = ["CopyBlob", "CreateFile", "DeleteBlob", "DeleteFile", "FlushWithClose", "PutBlob", "PutBlockList"]


class BlobSpec(EventSpec):
    kind = "blob"
    arm_type = "BlobEventsTrigger"
    filter_keys = ("blobPathBeginsWith", "blobPathEndsWith")
    subject_root = _CONTAINERS
    subject_noun = "path"

    @classmethod
    def of(cls, trigger: Trigger, blob: Blob, scope: str | None = None) -> Self:
        begins = f"/{blob.container}/blobs/{blob.prefix}" if blob.container else blob.path_begins_with
        paths = filled({"blobPathBeginsWith": begins, "blobPathEndsWith": blob.suffix})
        events = [BLOB_EVENTS[event] for event in dict.fromkeys(blob.events)]
        rest = {"ignoreEmptyBlobs": blob.ignore_empty, "scope": scope or blob.storage, "events": events}
        return cls._of(trigger, paths | rest)

    @property
    def written_prefix(self) -> str:
        return self.prefix.replace("/blobs/", "/", 1).lstrip("/")

    @property
    def ignores_empty(self) -> bool:
        return bool(self.settings.get("ignoreEmptyBlobs", True))

    @property
    def takes_new_blobs(self) -> bool:
        return is_among(BLOB_CREATED, self.events)

    @property
    def exact_filter(self) -> Json:
        """A deletion has no length, and passes a test that it is not 0."""
        tests: list[Json] = [{"operatorType": "StringIn", "key": "data.api", "values": _APIS}]
        if self.ignores_empty:
            tests.append({"operatorType": "NumberNotIn", "key": "data.contentLength", "values": [0]})
        return self.filter | {"advancedFilters": tests}

    def describe(self) -> str:
        events = listed((name.rpartition(".Blob")[2].lower() for name in self.events), "or")
        return f"when a blob {self.written_prefix}*{self.suffix} is {events}"

    def rejection(self, event: Json) -> str | None:
        data = event["data"] if isinstance(event.get("data"), dict) else {}
        if reason := super().rejection(event):
            return reason
        if data.get("api", "PutBlob") not in _APIS:
            return f"it comes from {data['api']}, for which the service does not listen"
        return "it is empty, and ignoreEmpty is true" if self.ignores_empty and data.get("contentLength") == 0 else None

    def trigger_body(self, event: Json) -> Json:
        container, _, name = event["subject"][len(_CONTAINERS) + 1 :].partition("/blobs/")
        folder, _, file = f"{container}/{name}".rpartition("/")
        return {"fileName": file, "folderPath": folder}


def blob_event(
    account_id: str, container: str, name: str, *, deleted: bool = False, size: int = 1, now: datetime | None = None
) -> Json:
    """The event that a storage account raises for a blob."""
    data: Json = {"api": "DeleteBlob"} if deleted else {"api": "PutBlob", "contentLength": size}
    return {
        "id": str(uuid.uuid4()),
        "topic": account_id,
        "subject": f"{_CONTAINERS}/{container}/blobs/{name}",
        "eventType": BLOB_EVENTS["deleted" if deleted else "created"],
        "eventTime": format_time(now or datetime.now(UTC)),
        "data": {**data, "blobType": "BlockBlob"},
        "dataVersion": "",
    }
