"""Changes that someone has made to the filter of a trigger's own event subscription. A stop throws them away."""

from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from adf_triggers.kinds.blob import BLOB_CREATED
from adf_triggers.kinds.specs import BlobSpec, EventSpec
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName

_API, _LENGTH = "data.api", "data.contentlength"


def hand_edits(name: str, spec: EventSpec, subscriptions: Iterable[Json]) -> str | None:
    """In words. Only what the service surely does not set counts, since its exact filter is not documented."""
    ending = f"/{spec.arm_type}/{name}".lower()
    filters = [one["properties"].get("filter") or {} for one in subscriptions if address_of(one).endswith(ending)]
    edits = [list(_differences(found, spec)) for found in filters]
    # A trigger of this name in another factory has the same address, so one that fits is taken for ours.
    return ", ".join(edits[0]) if edits and all(edits) else None


def address_of(subscription: Json) -> str:
    destination = (subscription["properties"].get("destination") or {}).get("properties") or {}
    return unquote(destination.get("endpointBaseUrl") or "").lower()


def _differences(found: Json, spec: EventSpec) -> Iterator[str]:
    settings, made = spec.settings, spec.filter
    if {*map(str.lower, found.get("includedEventTypes") or [])} != {*map(str.lower, settings.get("events") or [])}:
        yield "other event types"
    for key in ("subjectBeginsWith", "subjectEndsWith"):
        # The service may spell the container's part of a blob's path in its own way.
        shown, meant = ((one.get(key) or "").lower().rpartition("/blobs/")[2] for one in (found, made))
        if shown != meant and not (shown and shown.endswith("/") and not meant):
            yield f"another {key}"
    tests = ByName((one["key"], one) for one in found.get("advancedFilters") or [])
    own = {one["key"].lower() for one in settings.get("advancedFilters") or []}
    is_blob = isinstance(spec, BlobSpec)
    yield from (
        f"a test of {tests[key]['key']}" for key in tests.keys() - own - ({_API, _LENGTH} if is_blob else set())
    )
    if is_blob and tests:
        yield from (api for api in tests.get(_API, {}).get("values") or [] if api.lower().startswith("sftp"))
        if settings.get("ignoreEmptyBlobs") and settings.get("events") == [BLOB_CREATED] and _LENGTH not in tests:
            yield "no test of data.contentLength"
