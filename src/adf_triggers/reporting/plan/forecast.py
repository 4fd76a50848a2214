"""All that is said of a deploy before it is made, and its lines."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from adf_triggers.deploy.assessment import Assessment
from adf_triggers.deploy.breakers import addresses_for, guarded_by, with_storage
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import Finding
from adf_triggers.model.names import ByName
from adf_triggers.model.settings import is_check
from adf_triggers.planning.checks import check_name
from adf_triggers.planning.whole import Whole
from adf_triggers.reporting.freeze import frozen
from adf_triggers.reporting.plan.changes import Change, trigger_changes
from adf_triggers.reporting.plan.pipelines import pipeline_changes

_WIDEST_NAME = 28


@dataclass
class Forecast:
    changes: list[Change] = field(default_factory=list)
    others: list[Change] = field(default_factory=list)
    """Of pipelines, and of the checks behind `expect`."""
    findings: list[Finding] = field(default_factory=list)
    frozen: str | None = None
    notes: list[str] = field(default_factory=list)
    """What it could not know."""
    unchanged: int = 0
    is_partial: bool = False
    """Whether some of a program's triggers could not be planned."""

    @property
    def is_refused(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    @property
    def rows(self) -> list[Change]:
        return [*self.changes, *self.others]

    def lines(self) -> list[tuple[str, str]]:
        """For each change and each of its warnings, the columns of name and action, and the text that follows them."""
        rows = [
            (one.name, action, text)
            for one in self.rows
            for action, text in [(one.action, one.summary), *(("WARNING", warning) for warning in one.warnings)]
        ]
        names = max((len(name) for name, _, _ in rows if len(name) <= _WIDEST_NAME), default=0)
        actions = max((len(action) for _, action, _ in rows), default=0)
        return [(f"{name:<{names}}  {action:<{actions}}  ", text) for name, action, text in rows]


def forecast(whole: Whole, service_id: str, generated: Mapping[str, Json]) -> Forecast:
    """`generated` has the wrappers as the deploy leaves them, by name in lower case."""

    def clean(text: str) -> str:
        """Values come from Azure too, and must not reach a terminal as anything but text."""
        masked = whole.project.mask(text)
        return "".join(one if one.isprintable() else one.encode("unicode_escape").decode() for one in masked)

    def cleaned(changes: list[Change]) -> list[Change]:
        return [replace(one, summary=clean(one.summary), warnings=[*map(clean, one.warnings)]) for one in changes]

    found, freeze = cleaned(trigger_changes(whole, service_id, generated)), whole.observed.freeze
    changes, declared = [one for one in found if not is_check(one.name)], whole.plan.records.keys()
    return Forecast(
        changes,
        [*_as_checks([one for one in found if is_check(one.name)], whole), *cleaned(pipeline_changes(whole))],
        [replace(finding, message=whole.project.mask(finding.message)) for finding in whole.findings],
        clean(frozen(freeze)) if freeze else None,
        unchanged=sum(not is_check(key) for key in declared - {change.name.lower() for change in changes}),
    )


def _as_checks(changes: list[Change], whole: Whole) -> Iterator[Change]:
    """Users know a check only by the trigger that it watches."""
    titles = [*(one.title for one in whole.observed.records.values()), *whole.project.triggers] if changes else []
    watched = ByName((check_name(title, whole.project.stack or ""), title) for title in titles)
    for one in changes:
        yield Change(f"expect/{watched.get(one.name, one.name)}", one.action, "the check that it is not late")


async def forecast_of(found: Assessment) -> Forecast:
    stack, generated = found.stack, {}
    account = found.access.account
    markers = stack.markers_url(account["primaryEndpoints"]) if account else ""
    for *_, step in found.plan.by_record.values() if found.surroundings.service else ():
        if wrapper := step.wanted.wrapper:
            guarded = await guarded_by(stack, step, found.plan, found.observed)
            addresses = await addresses_for(stack, step, found.plan, guarded)
            generated[wrapper.name.lower()] = wrapper.properties(with_storage(addresses, stack, step, markers))
    return forecast(found, stack.service.id, generated)
