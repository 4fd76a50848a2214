"""What `all`, `after` and `overlap` can be given."""

from adf_triggers.expressions.where import accepts
from adf_triggers.kinds.specs import BlobSpec
from adf_triggers.model.names import is_named, same_name
from adf_triggers.rules.registry import FactoryProblems, Problem, Problems, factory_rule, rule
from adf_triggers.rules.subjects import Factory, Subject


@rule("all-name", "error", "blob")
def names(trigger: Subject[BlobSpec], _: Factory) -> Problems:
    """Each name under `all` is a file's own name, and one that the trigger's filters let through.

    Otherwise no set could ever be complete. Names are matched with their case, and take no wildcards.
    """
    if not (definition := trigger.definition):
        return
    by_name = {key: test for key, test in trigger.where.items() if key.lower() == "filename"}
    for index, name in enumerate(definition.all):
        if "/" in name or "*" in name or not name:
            advice = "give each file's exact name, and put the folder in prefix"
            yield Problem(f"{name!r} is not a file's name; {advice}", "all", index)
        elif not f"/{name}".lower().endswith(suffix := "".join(trigger.spec.suffix.lower().rpartition("/")[1:])):
            yield Problem(f"{name!r} does not end with {suffix!r}, so it never comes; change suffix", "all", index)
        elif "," in name and len(definition.all) == 1:
            yield Problem(f"{name!r} is read as one name; write several as [{name}]", "all", index)
        elif by_name and not accepts(by_name, {"fileName": name}):
            yield Problem(f"where turns {name!r} away, so it never comes; leave fileName to all", "all", index)


@factory_rule("after-target", "error")
def targets(factory: Factory) -> FactoryProblems:
    """`after` names triggers of this stack that run a pipeline, and that are no Logic Apps.

    Each of them gets a generated pipeline, which tells of its successes. It is a warning if one is not enabled.
    """
    project = factory.project
    for trigger in factory.triggers:
        for index, name in enumerate(trigger.definition.awaits if trigger.definition else ()):
            path, other = ("after", "triggers", index), factory.by_name.get(name)
            if name.lower() in factory.unreadable:
                continue
            if not (other and other.definition):
                yield trigger, Problem(f"{name!r} is no trigger of this stack; {_meant(name, trigger, factory)}", *path)
            elif project and is_named(name, project.settings.release):
                yield trigger, Problem(f"the stack releases {name!r}; take it off this list", *path)
            elif other.is_workflow:
                advice = "let its pipeline write a blob, and use a blob trigger"
                yield trigger, Problem(f"{name!r} is a Logic App, which cannot tell of its success; {advice}", *path)
            elif not other.runs:
                yield trigger, Problem(f"{name!r} runs no pipeline, so it never succeeds; give it a run", *path)
            elif trigger.enabled and other.enabled is False:
                message = f"it is enabled but {name!r}, which it waits for, is not; enable both or neither"
                yield trigger, Problem(message, *path, unsure=True)


def _meant(name: str, trigger: Subject, factory: Factory) -> str:
    for other in factory.triggers:
        if other.definition and same_name(other.definition.renamed_from or "", name):
            return f"write its new name, {other.name!r}, and what it has done still counts"
    return factory.nearest(name, (other.name for other in factory.triggers if other is not trigger))
