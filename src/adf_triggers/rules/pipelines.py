"""The pipelines that triggers start, and what they are given."""

import json
from itertools import chain
from typing import Any

from adf_triggers.model.fields import Json, suggestion
from adf_triggers.model.names import ByName, is_among
from adf_triggers.model.settings import is_check
from adf_triggers.rules.registry import FactoryProblems, Problem, Problems, factory_rule, rule
from adf_triggers.rules.subjects import Factory, Subject
from adf_triggers.runtimes.wrapper.pipeline import MAX_ACTIVITIES, MAX_PARAMETERS

MAX_BYTES, MAX_ENTITIES = 200 * 1024, 5000


def declared_parameters(pipeline: str, factory: Factory) -> Json | None:
    """The parameters that a pipeline declares, if it is known and they are well formed."""
    if (properties := (factory.pipelines or ByName()).get(pipeline)) is None:
        return None
    parameters = properties.get("parameters") or {}
    is_map = isinstance(parameters, dict) and all(isinstance(entry, dict) for entry in parameters.values())
    return parameters if is_map else None


def _files_may_be_stale(factory: Factory) -> bool:
    """Whether pipelines are judged by files that this stack does not publish."""
    live = factory.facts and factory.facts.pipelines is not None
    return not live and factory.exists_already


@rule("no-pipeline", "error")
def no_pipeline(trigger: Subject, _: Factory) -> Problems:
    """An enabled trigger runs a pipeline.

    The service saves one that runs none, and refuses to start it. A bare resource gets a warning, since it may never
    be started.
    """
    hidden = {"pipeline", "pipelines", "pipelineReference", "referenceName"}.intersection(trigger.unknown)
    if not trigger.runs and trigger.enabled is not False and not hidden:
        fix = "add run, or set enabled: false" if trigger.is_yaml else "add one, or stop it"
        yield Problem(f"it runs no pipeline, so it cannot be started; {fix}", "run", unsure=trigger.enabled is None)


@rule("pipeline-missing", "error")
def missing(trigger: Subject, factory: Factory) -> Problems:
    """The pipelines that a trigger runs exist.

    `check` looks in the pipeline files, if there are any, and only warns if the factory may hold others. A preview
    looks in the factory too.
    """
    if (known := factory.pipelines) is None:
        return
    for name in dict(trigger.runs):
        if name not in known:
            spelled = chain(*(each.pipelines or () for each in (factory.project, factory.facts) if each))
            names = (other for other in spelled if other in known)
            message = f"there is no pipeline {name!r}; {factory.nearest(name, names)}"
            yield Problem(message, "run", name, unsure=_files_may_be_stale(factory))


@rule("parameter-undeclared", "error")
def undeclared(trigger: Subject, factory: Factory) -> Problems:
    """A trigger passes only the parameters that its pipeline declares.

    The service drops any other without a word, and the pipeline runs with its defaults.
    """
    for pipeline, given in trigger.runs:
        if not given or (declared := declared_parameters(pipeline, factory)) is None:
            continue
        known = {name.lower() for name in declared}
        for name in given:
            if name.lower() not in known:
                unset = [other for other in declared if not is_among(other, given)]
                fix = suggestion(name, unset) if unset else "declare it there, or remove it here"
                yield Problem(f"{pipeline!r} has no parameter {name!r}; {fix}", "run", pipeline, name)


@rule("parameter-unset", "warning")
def unset(trigger: Subject, factory: Factory) -> Problems:
    """A pipeline's parameter that has no default gets a value.

    Otherwise the pipeline runs without one.
    """
    for pipeline, given in trigger.runs:
        passed = {name.lower() for name in given}
        if names := [
            name
            for name, parameter in (declared_parameters(pipeline, factory) or {}).items()
            if "defaultValue" not in parameter and name.lower() not in passed
        ]:
            message = f"{pipeline!r} has no default for {', '.join(map(repr, names))}; pass a value, or give it one"
            yield Problem(message, "run", pipeline)


@rule("parameter-count", "error")
def parameter_count(trigger: Subject, _: Factory) -> Problems:
    """A trigger passes at most 50 parameters to a pipeline.

    No pipeline may declare more.
    """
    for pipeline, given in trigger.runs:
        if len(given) > MAX_PARAMETERS:
            message = f"{pipeline!r} is given {len(given)} parameters, and the limit is 50; put some in one object"
            yield Problem(message, "run", pipeline)


@factory_rule("pipeline-shape", "error")
def pipeline_shape(factory: Factory) -> FactoryProblems:
    """In a pipeline file, `parameters` maps each name to its type and default.

    That is how Studio saves them. What triggers pass cannot be checked against any other form.
    """
    for pipeline in (factory.project.pipelines or {}).values() if factory.project else ():
        if pipeline.name in (factory.pipelines or ()) and declared_parameters(pipeline.name, factory) is None:
            message = f'the parameters of {pipeline.name!r} are malformed; write each as "name": {{"type": "string"}}'
            yield None, Problem(message, location=pipeline.location)


def _count_activities(value: Any) -> int:
    """Count a pipeline's activities, with those inside loops and branches."""
    if isinstance(value, list):
        return sum(map(_count_activities, value))
    if not isinstance(value, dict):
        return 0
    lists = (item for key, item in value.items() if key.lower().endswith("activities") and isinstance(item, list))
    return sum(map(len, lists)) + sum(map(_count_activities, value.values()))


@factory_rule("pipeline-limit", "warning")
def pipeline_limits(factory: Factory) -> FactoryProblems:
    """A pipeline that the stack publishes has at most 50 parameters, 80 activities and 200 KB.

    These are the limits as of March 2024. Microsoft may have raised them since, so this is a warning.
    """
    project = factory.project
    for pipeline in (project.pipelines or {}).values() if project and project.settings.publishes_pipelines else ():
        for what, amount, limit in (
            ("parameters", len(declared_parameters(pipeline.name, factory) or ()), MAX_PARAMETERS),
            ("activities", _count_activities(pipeline.properties), MAX_ACTIVITIES),
            ("bytes", len(json.dumps(pipeline.properties, separators=(",", ":"))), MAX_BYTES),
        ):
            if amount > limit:
                message = f"the pipeline {pipeline.name!r} has {amount:,} {what}, and the limit is {limit:,}; split it"
                yield None, Problem(message, location=pipeline.location)


@factory_rule("factory-limit", "error")
def entities(factory: Factory) -> FactoryProblems:
    """A factory holds at most 5,000 entities.

    Triggers and pipelines are counted here; datasets and linked services count too, in Azure. For files checked with
    no project this is a warning, since they may be meant for several factories.
    """
    own = [trigger for trigger in factory.triggers if not trigger.is_workflow]
    count = len({trigger.name.lower() for trigger in own}.union(factory.live or ())) + len(factory.pipelines or ())
    # A check is a trigger and a pipeline. Those that are deployed are counted already.
    checks = sum(bool(one.enabled and one.definition and one.definition.expect) for one in factory.triggers)
    count += 2 * max(0, checks - sum(map(is_check, factory.live or ())))
    if own and count > MAX_ENTITIES:
        message = f"the factory would hold {count:,} triggers and pipelines, and the limit is 5,000; use a second one"
        yield own[-1], Problem(message, unsure=factory.project is not None and factory.project.stack is None)
