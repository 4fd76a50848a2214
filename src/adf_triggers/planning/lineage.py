"""What Pulumi's state keeps of a record in case the ledger is lost: all that a trigger's name does not tell.

The markers of `once` lie under a record's id, and its past runs under its former names.
"""

from collections.abc import Collection, Mapping
from datetime import datetime

from pydantic import BaseModel

from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName
from adf_triggers.planning.steps import Plan


class Lineage(BaseModel):
    id: str
    former_names: dict[str, datetime]


def lineages(plan: Plan, now: datetime) -> Json:
    """By title in lower case, as this deploy leaves them. Most triggers need none."""
    found = {}
    for key, record in plan.records.items():
        # Also the names that it is about to lose, since nothing is recorded here when they go.
        going = {one.name: now for one in record.generations if one.started and one.key != key}
        if (names := record.former_names | going) or record.id != key:
            found[key] = Lineage(id=record.id, former_names=names).model_dump(mode="json")
    return found


def recall(kept: Mapping[str, Json], titles: Collection[str]) -> dict[str, Lineage]:
    """For those of these titles that have one. After a rename that failed, it is under a title that is not there."""
    known = {key: Lineage.model_validate(one) for key, one in kept.items()}
    present = {title.lower() for title in titles}
    renamed = ByName((name, one) for key, one in known.items() if key not in present for name in one.former_names)
    found = {title: one for title in titles if (one := known.get(title.lower()) or renamed.get(title))}
    return {title: found[title] for title in {one.id: title for title, one in found.items()}.values()}
