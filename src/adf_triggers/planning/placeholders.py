"""Planning with secrets that only the engine can decrypt. Each is taken to be what Azure has in its place."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from adf_triggers.expressions import syntax
from adf_triggers.ledger.record import Ledger, Record
from adf_triggers.model.declared import Project
from adf_triggers.model.names import ByName
from adf_triggers.model.secrecy import MASK
from adf_triggers.planning.fingerprints import fingerprints
from adf_triggers.planning.wanted import Wanted, wanted
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.wrapper.binding import CONDITION, user_bindings


def filled_in(written: Any, found: Any, key: str = "") -> Any:
    """`written`, with the parts of `found` that differ from it only where it has the mask."""
    if isinstance(written, dict) and isinstance(found, dict):
        return {name: filled_in(item, found.get(name), name) for name, item in written.items()}
    if isinstance(written, list) and isinstance(found, list):
        return [*map(filled_in, written, found), *written[len(found) :]]
    if not isinstance(written, str) or MASK not in written or found is None:
        return written
    # How a `where` is compiled depends on the letters of its values.
    if written == MASK or key == CONDITION or _fits(written, str(found)):
        return found
    with suppress(syntax.ExpressionError):  # Text is respelled as an expression where its secret looks like one.
        if _fits(*(syntax.unparse(syntax.parse(text)) for text in (written, str(found)))):
            return found
    return written


def _fits(written: str, found: str) -> bool:
    first, *between, last = written.split(MASK)
    rest = found.removeprefix(first)
    for piece in filter(None, between):
        if piece not in rest:
            return False
        rest = rest.partition(piece)[2]
    return found.startswith(first) and rest.endswith(last)


def with_deployed_secrets(
    project: Project, subscription: str, now: datetime, ledger: Ledger, live: ByName[Live]
) -> list[Wanted]:
    """The project's definitions."""
    records = ByName((record.title, record) for record in ledger.records.values() if record.head)

    deployed: dict[str, tuple[Record | None, Live]] = {}
    triggers = dict(project.triggers)
    for name, declared in project.triggers.items():
        trigger = declared.trigger
        record = records.get(name) or records.get(trigger.renamed_from or "")
        found = live.get(record.head.key if record and record.head else name)
        if found and declared.secrets and not project.settings.in_logic_app(trigger):
            # The parameters come first, since a wrapper's name and shape depend on them.
            run = filled_in(trigger.run, [{pipeline: given} for pipeline, given in user_bindings(found.spec.body)])
            triggers[name] = replace(declared, trigger=trigger.model_copy(update={"run": run}))
            deployed[name] = record, found

    def choose(written: Wanted, filled: Wanted) -> Wanted:
        if written.title not in deployed:
            return written
        record, found = deployed[written.title]
        spec = replace(filled.spec, body=filled_in(filled.spec.body, found.spec.body))
        is_edited = record and record.digest and record.digest != fingerprints(found.spec)[0]
        # If nothing else explains an edit in Azure, it was the secret that someone changed.
        return written if is_edited and spec.means_the_same(found.spec) else replace(filled, spec=spec)

    return list(
        map(choose, *(wanted(one, subscription, now) for one in (project, replace(project, triggers=triggers))))
    )
