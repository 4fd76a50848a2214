"""Which parameters file goes with which ARM template."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from adf_triggers.files.documents import Document, lowered
from adf_triggers.files.templates import holds, is_arm_template, is_template
from adf_triggers.model.fields import Json, suggestion
from adf_triggers.model.findings import Finding, FindingsError, Severity
from adf_triggers.model.names import ByName

PARAMETERS_RULE = "template-parameters"

Documents = dict[Path, Document]


def is_parameters(document: Document) -> bool:
    """Whether it is a parameters file: in ARM's form, or the bare map of `{value: …}` that the Azure CLI takes."""
    content = lowered(document.value)
    if "deploymentparameters" in str(content.get("$schema")).lower():
        return True
    if document.is_json and content.keys() - {"$schema", "contentversion", "metadata"} == {"parameters"}:
        return True
    entries = entries_of(document).values()
    return bool(entries) and not is_template(document.value) and all(map(_has_value, entries))


def with_templates(documents: Documents) -> tuple[Documents, Documents]:
    """Pick out the parameters files, and the templates."""
    return (
        {path: document for path, document in documents.items() if is_parameters(document)},
        {path: document for path, document in documents.items() if is_arm_template(document)},
    )


def entries_of(parameters: Document) -> Json:
    content = parameters.value if isinstance(parameters.value, dict) else {}
    entries = lowered(content).get("parameters", {} if "$schema" in content else content)
    return entries if isinstance(entries, dict) else {}


def _has_value(entry: object) -> bool:
    return bool(lowered(entry).keys() & {"value", "reference"})


def beside(template: Path) -> Path | None:
    """The parameters file that a template has by its name."""
    stem = template.stem.lower()
    names = (stem.replace("templatefor", "templateparametersfor"), *(f"{stem}{mark}parameters" for mark in ".-_"))
    files = ByName((file.name, file) for file in template.parent.iterdir() if file.name != template.name)
    return next((files[f"{name}.json"] for name in (*names, "parameters") if f"{name}.json" in files), None)


def _undeclared(parameters: Document, template: Document) -> list[str]:
    """The parameters that the template does not declare. ARM refuses a deployment that is given one."""
    declared = lowered(template.value.get("parameters"))
    return [name for name in entries_of(parameters) if name.lower() not in declared]


def _finding(document: Document, message: str, *name: str, severity: Severity = "error") -> Finding:
    path = ("parameters", *name) if name and "parameters" in lowered(document.value) else name
    return Finding(PARAMETERS_RULE, severity, message, None, document.locate(*path))


def pair(named: Documents, templates: Documents) -> Documents:
    """For each template that has one, its named parameters file. Raises FindingsError rather than guess."""
    chosen: Documents = {}
    errors: list[Finding] = []
    for path, parameters in named.items():
        fitting = _fitting(path, parameters, templates)
        if bare := [name for name, entry in entries_of(parameters).items() if not _has_value(entry)]:
            errors.append(_finding(parameters, f'{bare[0]!r} has no value; write it as {{"value": …}}', bare[0]))
        elif not fitting:
            errors.append(_misfit(parameters, list(templates.values())))
        elif len(fitting) > 1:
            names = " and ".join(templates[template].file for template in fitting[:5])
            errors.append(_finding(parameters, f"these parameters fit {names}; give one template at a time"))
        elif (first := chosen.setdefault(fitting[0], parameters)) is not parameters:
            message = f"this and {first.file} are both parameters of {templates[fitting[0]].file}; give only one"
            errors.append(_finding(parameters, message))
    if errors:
        raise FindingsError(errors)
    return chosen


def _fitting(path: Path, parameters: Document, templates: Documents) -> list[Path]:
    fitting = [template for template, document in templates.items() if not _undeclared(parameters, document)]
    own = [template for template in templates if (file := beside(template)) and file.samefile(path)]
    preferences: list[Callable[[Path], bool]] = [
        own.__contains__,
        lambda template: holds(templates[template].value, "triggers"),
        lambda template: template.parent.samefile(path.parent),
    ]
    for prefers in preferences:
        fitting = list(filter(prefers, fitting)) or fitting
    if any(template in own or holds(templates[template].value, "triggers") for template in fitting):
        return fitting
    # One that fits only a template with no triggers was more likely meant for one that has some.
    return [] if any(holds(template.value, "triggers") for template in templates.values()) else fitting


def _misfit(parameters: Document, templates: list[Document]) -> Finding:
    if not templates:
        return _finding(parameters, "these are the parameters of an ARM template; give that template too")
    nearest = min(templates, key=lambda each: (not holds(each.value, "triggers"), len(_undeclared(parameters, each))))
    name, declared = _undeclared(parameters, nearest)[0], nearest.value.get("parameters")
    fix = suggestion(name, declared if isinstance(declared, dict) else ())
    message = f"these parameters fit no template that was given: {nearest.file} has no parameter {name!r}; {fix}"
    return _finding(parameters, message, name)


def unused(found: Documents, templates: Documents) -> Iterator[Finding]:
    """Warn of each parameters file in a folder that fits one of these templates and is not used."""
    used = set(filter(None, map(beside, templates))) if found else set()
    for parameters in (document for path, document in found.items() if path not in used):
        fitting = (path for path, template in templates.items() if not _undeclared(parameters, template))
        if template := next((path for path in fitting if holds(templates[path].value, "triggers")), None):
            source = file.name if (file := beside(template)) else "its defaults"
            message = f"these parameters are not used: {templates[template].file} takes its values from {source}"
            yield _finding(parameters, message, severity="warning")


def withheld(strays: Iterable[Path], templates: Documents) -> list[Finding]:
    """Refuse the templates if a named file that is not understood may hold their parameters."""
    return [
        _finding(
            template, f"this template is not read, since {stray} may hold its parameters; mend that or leave it out"
        )
        for stray in list(strays)[:1]
        for template in templates.values()
        if holds(template.value, "triggers")
    ]
