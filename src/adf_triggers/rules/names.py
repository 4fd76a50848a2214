"""Triggers' names, and the places where one trigger names another."""

import re

from adf_triggers.model.settings import GENERATED_PREFIX
from adf_triggers.rules.registry import FactoryProblems, Problem, Problems, factory_rule, rule
from adf_triggers.rules.subjects import Factory, Subject

MAX_LENGTH = 260
_FORBIDDEN = re.compile(r"[<>*#.%&:\\+?/\x00-\x1f]")


@rule("name-form", "error")
def form(trigger: Subject, _: Factory) -> Problems:
    r"""A trigger's name fits the service's pattern.

    It has 1 to 260 characters, starts with a letter, digit or underscore, and holds none of `< > * # . % & : \ + ? /`.
    Spaces and hyphens are fine.
    """
    name = trigger.name
    if "triggerName" in trigger.unknown:
        return
    if found := _FORBIDDEN.search(name):
        mended = re.sub(r"^[^A-Za-z0-9_]", "_", _FORBIDDEN.sub("_", name))[:MAX_LENGTH]
        yield Problem(f"a name cannot hold {found[0]!r}; write {mended!r}, for instance")
    elif not re.match(r"[A-Za-z0-9_]", name):
        yield Problem(f"a name cannot start with {name[:1]!r}; start with A to Z, a digit or an underscore")
    elif len(name) > MAX_LENGTH:
        yield Problem(f"the name has {len(name)} characters; shorten it to {MAX_LENGTH}")


@rule("name-reserved", "error")
def reserved(trigger: Subject, _: Factory) -> Problems:
    """No trigger, and no pipeline that it runs, has a name that starts with `adf-triggers-`.

    That prefix marks the ledger and the wrapper pipelines that a deploy generates.
    """
    names = {trigger.name: (), **{pipeline: ("run", pipeline) for pipeline, _ in trigger.runs}}
    for name, path in names.items() if trigger.declared else ():
        if name.lower().startswith(GENERATED_PREFIX):
            yield Problem(f"{name!r} starts with {GENERATED_PREFIX!r}, which marks what we generate; rename it", *path)


@factory_rule("name-case", "error")
def case_clash(factory: Factory) -> FactoryProblems:
    """No two triggers have names that differ only in case.

    To the service they are one trigger, and each would overwrite the other.
    """
    for trigger in factory.triggers:
        if (first := factory.by_name[trigger.name]).name != trigger.name:
            yield trigger, Problem(f"to the service this is the same name as {first.name!r}; rename one of them")


@factory_rule("renamed-from", "error")
def renamed_from(factory: Factory) -> FactoryProblems:
    """`renamedFrom` names a trigger that is no longer declared, and that no other trigger claims.

    The new trigger takes over the old one's state and unfinished work, and the old one is removed.
    """
    heirs: dict[str, Subject] = {}
    for trigger in factory.triggers:
        if not (former := trigger.definition and trigger.definition.renamed_from):
            continue
        holder, heir = factory.by_name.get(former), heirs.setdefault(former.lower(), trigger)
        if former == trigger.name:
            message = f"renamedFrom is its own name, {former!r}; give the former name, or remove it"
        elif holder and holder is not trigger:
            message = f"it is renamed from {former!r}, which is still declared; remove that trigger, or renamedFrom"
        elif heir is not trigger:
            message = (
                f"{heir.name!r} is also renamed from {former!r}; only one can take over, so remove one renamedFrom"
            )
        else:
            continue
        yield trigger, Problem(message, "renamedFrom")


@factory_rule("stop-on-failure", "error")
def stop_on_failure(factory: Factory) -> FactoryProblems:
    """`stopOnFailure` names Data Factory triggers that this stack declares.

    A stack never touches a trigger that it does not own, and the generated pipeline cannot stop a Logic App.
    """
    names = [trigger.name for trigger in factory.triggers]
    for trigger in factory.triggers:
        wanted = trigger.definition and trigger.definition.stop_on_failure
        for index, name in enumerate(wanted if isinstance(wanted, list) and not trigger.is_workflow else ()):
            if (target := factory.by_name.get(name)) and target.is_workflow:
                message = f"{name!r} is a Logic App, which stopOnFailure cannot stop; leave it out"
            elif not target and name.lower() not in factory.unreadable:
                message = f"stopOnFailure names {name!r}, which this stack lacks; {factory.nearest(name, names)}"
            else:
                continue
            yield trigger, Problem(message, "stopOnFailure", index)
