"""Which files the folders of a trigger with `all` still wait for."""

from adf_triggers.azure.errors import AzureError
from adf_triggers.azure.together import each
from adf_triggers.kinds.words import listed
from adf_triggers.operations.deployed import Deployed
from adf_triggers.runtimes.wrapper.gate import folder_of
from adf_triggers.runtimes.wrapper.sets import folder_in, lacking

_MOST_READ, _MOST_NAMED = 100, 10


async def waits_for(deployed: Deployed, name: str) -> list[str]:
    """The folders that have part of a set, latest first."""
    declared, record = deployed.declared.get(name), deployed.known(name).record
    if not (declared and record and (files := declared.trigger.all)):
        return []
    try:
        if not (storage := await deployed.stack.storage()):
            return []
        container = deployed.stack.markers
        found = [(written, blob) async for blob, _, written in storage.blobs(container, [folder_of(record.id)])]
        blobs = [blob for _, blob in sorted(found, reverse=True) if folder_in(blob)]
        states = await each(blobs[:_MOST_READ], lambda blob: storage.download(container, blob))
    except AzureError as error:
        if error.status not in (403, 404):
            raise
        return ["not known: that takes your object id in adf-triggers:operators"] * (error.status == 403)
    missing = {blob: lacking(state, files) for blob, state in states.items() if state}
    lines = [f"{listed(names)} in {folder_in(blob)}" for blob, names in missing.items() if 0 < len(names) < len(files)]
    more, unread = len(lines) - _MOST_NAMED, len(blobs) - _MOST_READ
    notes = [f"files in {more:,} more folders"] * (more > 0) + [f"({unread:,} older folders not read)"] * (unread > 0)
    return lines[:_MOST_NAMED] + notes
