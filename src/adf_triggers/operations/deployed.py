"""A stack as a command finds it: its files, its triggers in Azure, and the names that users know them by."""

from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from adf_triggers.catchup.schedules import as_deployed
from adf_triggers.kinds.specs import HttpSpec, Spec
from adf_triggers.ledger.record import Record
from adf_triggers.ledger.run_names import RunNames
from adf_triggers.model.declared import Project
from adf_triggers.model.fields import suggestion
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName
from adf_triggers.model.settings import CHECK_PREFIX, LEDGER_PREFIX
from adf_triggers.operations.connect import open_stack
from adf_triggers.operations.masking import Masker
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.logic_apps import actions
from adf_triggers.runtimes.stack import Notice, Stack
from adf_triggers.runtimes.wrapper.binding import user_bindings
from adf_triggers.runtimes.wrapper.gate import folder_of


@dataclass(frozen=True)
class Known:
    """One trigger as users see it. It has several objects in Azure while its windows are being changed."""

    title: str
    lives: list[Live]
    """The last stands for its present definition. Empty for one that is gone."""
    record: Record | None = None
    """None for a trigger that the stack does not own."""

    @property
    def name(self) -> str:
        """Its name in Azure."""
        return self.lives[-1].name

    @property
    def spec(self) -> Spec:
        return self.lives[-1].spec if self.lives else Spec({})

    @property
    def running(self) -> bool:
        return bool(self.lives) and self.lives[-1].running

    @property
    def is_app(self) -> bool:
        return isinstance(self.spec, HttpSpec)

    @property
    def pipelines(self) -> list[str]:
        if self.is_app:
            return actions.pipelines(self.spec.body)
        return list(dict.fromkeys(pipeline for pipeline, _ in user_bindings(self.spec.body)))


class Deployed:
    def __init__(self, project: Project, stack: Stack, live: ByName[Live]) -> None:
        self.project, self.stack, self.service, self.live = project, stack, stack.service, live
        stack.place(project)
        self.declared = ByName(project.triggers)
        ledger = stack.store.ledger
        self.owned, self.names = ByName[Known](), RunNames(ledger)
        for record in sorted(ledger.of_users(), key=lambda record: record.head is not None):
            serving = [one for one in record.generations if one.in_service] or record.generations[-1:]
            there = (live[one.key] for one in serving if one.key in live)
            if (lives := [replace(one, spec=as_deployed(record, one.spec)) for one in there]) or record.head:
                self.owned[record.title] = Known(record.title, lives, record)
        owners = ledger.owners()
        self.others = ByName(
            (key, Known(one.name, [one]))
            for key, one in live.items()
            if key not in owners and not key.startswith((LEDGER_PREFIX, CHECK_PREFIX))
        )
        self.mask = Masker(project, ledger.secrets or ())
        for title, known in (self.others | self.owned).items():
            for one in known.lives if (known.record or title in self.declared) and not known.is_app else []:
                self.mask.study(title, self.declared.get(title), one.spec.body)

    @property
    def titles(self) -> list[str]:
        """The stack's own triggers."""
        return sorted((one.title for one in self.owned.values()), key=str.lower)

    @cached_property
    def titles_by_folder(self) -> dict[str, str]:
        """By the name under which gates keep each one's state."""
        return {folder_of(one.record.id): one.title for one in self.owned.values() if one.record}

    def run_names(self, known: Known) -> list[str]:
        """Every name under which its runs may be recorded."""
        return list(self.names.of(known.record)) if known.record else [known.name]

    def require_ledger(self) -> None:
        if not self.stack.store.exists and self.declared:
            raise UserError(
                f"The stack {self.project.stack} is not deployed yet to the {self.service.noun} {self.service.name}, "
                "or its records there were deleted. Run `adf-triggers up`."
            )

    def known(self, name: str) -> Known:
        """A trigger of the stack or of its factory."""
        if found := self.owned.get(name) or self.others.get(name):
            return found
        raise self.unknown(name, [*self.titles, *(other.title for other in self.others.values())])

    def own(self, name: str) -> tuple[Known, Record]:
        """One of the stack's triggers in the factory."""
        if not (found := self.owned.get(name)) or not found.record:
            raise self.unknown(name, self.titles)
        if found.is_app or not found.lives:
            what = (
                "a Logic App, and this command does not apply to one" if found.lives else "gone. Run `adf-triggers up`"
            )
            raise UserError(f"{name} is {what}.")
        return found, found.record

    def unknown(self, name: str, choices: Sequence[str]) -> UserError:
        """Why a name is not among the choices."""
        self.require_ledger()
        if name in self.others:
            return UserError(f"{name} does not belong to this stack, so it is left alone. `adopt` takes it over.")
        if name in self.declared:
            return UserError(f"{name} is declared, but not deployed yet. Run `adf-triggers up`.")
        return UserError(f"There is no trigger {name!r}; {suggestion(name, choices)}")


@asynccontextmanager
async def open_deployed(
    project: Project, report: Callable[[Notice], None], about: Collection[str] | None = None
) -> AsyncIterator[Deployed]:
    async with open_stack(project, report, about) as (stack, live):
        yield Deployed(project, stack, live)
