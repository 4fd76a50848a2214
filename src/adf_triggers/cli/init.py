"""`init`: a new project, for factories that exist, or made from the example that is installed with the package."""

import json
import re
import secrets
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from adf_triggers import system
from adf_triggers.cli.output import say, warn
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import is_among

SCHEMA_FILE = "triggers.schema.json"
PROGRAM = "from adf_triggers.components.program import main\n\nmain()\n"
PROJECT = """\
name: "{name}"
description: Azure Data Factory triggers
requiredPulumiVersion: ">=3.272.0"
stackConfigDir: stacks
# Pulumi uses uv if it finds a uv.lock, and otherwise the Python of the active environment or of `adf-triggers up`.
runtime: python
"""
PIP_RUNTIME = """\
# Here it would find the lock file of another project, in a folder above. Remove `toolchain` to use your own.
runtime: {name: python, options: {toolchain: pip}}
"""
SETTINGS_COMMENT = """\
# `name` creates a thing; `id` uses one that exists.
# The suffix keeps the names of the factory, accounts and topics unique across Azure.
# `identity` is for a web console, which the LOOM_* outputs configure. Here it may also call review-on-request.
"""
EXISTING_SETTINGS = """\
config:
  azure-native:subscriptionId: {subscription}
  adf-triggers:{noun}:
    id: {id}
  # Take over each live trigger that the files declare. The others are never touched.
  adf-triggers:adopt: ["*"]
"""
STACKS = ("dev", "prod")
"""Those of the example, and of the CI pipelines."""


class Ci(StrEnum):
    GITHUB = "github"
    AZURE_DEVOPS = "azure-devops"
    NONE = "none"


PIPELINES = {Ci.GITHUB: ".github/workflows/triggers.yml", Ci.AZURE_DEVOPS: "azure-pipelines.yml"}
"""Where each one's main file goes. The others lie beside it as they do in examples/ci."""


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", file_okay=False, help="Where to make it.")] = Path(),
    factories: Annotated[
        list[str] | None,
        typer.Option(
            "--factory",
            metavar="[STACK=]ID",
            help="A factory or Synapse workspace that exists, in place of the example. Repeat it for each stack. "
            "The default STACK is dev.",
        ),
    ] = None,
    ci: Annotated[
        Ci | None,
        typer.Option(case_sensitive=False, help="Default: github. In a project that exists, adds only these files."),
    ] = None,
) -> None:
    """Make a project with the policy pack and a CI pipeline: for your factories, or with an example in new ones.

    No file is ever overwritten.
    """
    existing = _stacks_of(factories or [])
    is_addition = ci in PIPELINES and not existing and any(folder.glob("Pulumi.y*ml"))
    ci = ci or Ci.GITHUB
    for name in _write(folder, _ci_files(ci)) if is_addition else create(folder, secrets.token_hex(3), ci, existing):
        warn(f"Kept your {name}.")
    if existing:
        _say_how_to_take_over(folder, next(iter(existing)))
    elif not is_addition:
        _say_first_steps(folder)
    if ci in PIPELINES:
        say(f"\nFor CI, the top of {PIPELINES[ci]} says what to set up.")
        if existing and existing.keys() != set(STACKS):
            warn(f"It deploys the stacks {' and '.join(STACKS)}. Edit it to fit yours: {', '.join(existing)}.")
        if b"file:" in (folder / "requirements.txt").read_bytes():
            warn("requirements.txt names a path on this machine. For CI, put `adf-triggers @ git+https://…` there.")


def _stacks_of(factories: list[str]) -> dict[str, str]:
    """The settings of each stack that `--factory` gives."""
    from adf_triggers.model.resource_id import ResourceId
    from adf_triggers.model.settings import Factory, Workspace

    stacks: dict[str, str] = {}
    ids: dict[ResourceId, str] = {}
    for given in factories:
        named, _, text = given.strip().rpartition("=")
        stack, where = named or STACKS[0], ResourceId(text.rstrip("/"))
        noun = "factory" if Factory.is_id(where.text) else "workspace" if Workspace.is_id(where.text) else None
        if not noun or re.search(r"[^\w/.()-]", where.text):
            raise typer.BadParameter(
                f"{text!r} is not of the form {Factory.id_form()}. "
                "`az resource list --resource-type Microsoft.DataFactory/factories --query '[].id'` lists yours."
            )
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,100}", stack):
            raise typer.BadParameter(f"{stack!r} is no name for a stack; use letters, digits, hyphens, _ and dots")
        if is_among(stack, stacks):
            raise typer.BadParameter(f"the stack {stack} has two factories; name each one's stack, as in prod=ID")
        if ids.setdefault(where, stack) != stack:
            raise typer.BadParameter(f"{ids[where]} and {stack} have the same {noun}, {where.name}")
        stacks[stack] = EXISTING_SETTINGS.format(subscription=where.subscription.name, noun=noun, id=where)
    return stacks


def _going_to(folder: Path) -> str:
    return "" if folder.resolve() == Path.cwd() else f"  cd {system.quoted(str(folder))}\n"


def _say_how_to_take_over(folder: Path, stack: str) -> None:
    say(f"""\
Made a project in {folder.resolve()}, with each stack's settings in stacks/. After `az login`:

{_going_to(folder)}  adf-triggers import --live --stack {stack}
  adf-triggers plan --stack {stack}

Those only read Azure. To take the triggers over, after `pulumi login`:

  pulumi stack init {stack}
  adf-triggers up --stack {stack}""")


def _say_first_steps(folder: Path) -> None:
    say(f"""\
Made a project in {folder.resolve()}. Its triggers are in stacks/triggers/, its settings in stacks/Pulumi.dev.yaml.

{_going_to(folder)}  adf-triggers check --stack dev
  adf-triggers sandbox serve        # to try it without Azure

Then, in that folder in another terminal:

  . .sandbox/{system.ENV_SCRIPT:<22} # for Azure: `az login` and `pulumi login`
  pulumi stack init dev
  adf-triggers up""")


def create(folder: Path, suffix: str, ci: Ci = Ci.GITHUB, stacks: dict[str, str] | None = None) -> list[str]:
    """Write the project, and give the files that were there and were kept.

    `stacks` has each one's settings. Without any it gets the example, with `suffix` on its names in Azure.
    """
    for name in ("Pulumi.yaml", "Pulumi.yml", "__main__.py"):
        if (folder / name).exists():
            raise UserError(f"{folder / name} exists, so nothing was written. Give a folder that holds no project.")
    own = {f"stacks/Pulumi.{stack}.yaml": settings for stack, settings in (stacks or {}).items()}
    content = own | {"stacks/triggers/.gitkeep": ""} if own else _example(suffix)
    return _write(folder, _ci_files(ci) | content | _frame(folder.resolve()))


def _ci_files(ci: Ci) -> dict[str, str]:
    source, home = _folder("examples/ci", "workflows") / ci, Path(PIPELINES.get(ci, "")).parent
    files = {(home / file.relative_to(source)).as_posix(): _read(file) for file in sorted(source.rglob("*.yml"))}
    return files | {"requirements.txt": f"{_requirement()}\n"}


def _write(folder: Path, files: dict[str, str]) -> list[str]:
    kept = []
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            with (folder / name).open("x", encoding="utf-8", newline="\n") as file:
                file.write(text)
        except FileExistsError:
            kept.append(name)
    return kept


def _example(suffix: str) -> dict[str, str]:
    example, files = _folder("stacks", "example"), {}
    for file in example.glob("pipelines/*.json"):
        files[f"stacks/pipelines/{file.name}"] = _read(file)
    for file in example.glob("triggers/*.yaml"):
        files[f"stacks/triggers/{file.name}"] = f"# yaml-language-server: $schema=../../{SCHEMA_FILE}\n{_read(file)}"
    for stack in STACKS:
        files[f"stacks/Pulumi.{stack}.yaml"] = _settings(example / f"Pulumi.{stack}.yaml", suffix)
    return files


def _frame(folder: Path) -> dict[str, str]:
    """What every project has."""
    from adf_triggers.cli.schema import trigger_schema

    policies = _folder("policies", "policies")
    files = {
        ".gitignore": ".venv/\n.sandbox/\n__pycache__/\n",
        SCHEMA_FILE: json.dumps(trigger_schema(), indent=2) + "\n",
        ".vscode/settings.json": json.dumps({"yaml.schemas": {SCHEMA_FILE: "stacks/triggers/**/*.yaml"}}) + "\n",
    }
    for file in (policies / "__main__.py", policies / "PulumiPolicy.yaml"):
        files[f"policies/{file.name}"] = _read(file)
    # Last, so that a run which fails half way can be repeated.
    project = PROJECT.format(name=re.sub(r"[^A-Za-z0-9_.-]+", "-", folder.name)[:100] or "triggers")
    files |= {"__main__.py": PROGRAM, "Pulumi.yaml": project}
    if _under_foreign_lock(folder):
        for name in ("Pulumi.yaml", "policies/PulumiPolicy.yaml"):
            files[name] = files[name].replace("runtime: python\n", PIP_RUNTIME)
    return files


def _under_foreign_lock(folder: Path) -> bool:
    """Whether Pulumi would take its Python from a project further up that does not have this package."""
    locks = (each / name for name in ("uv.lock", "poetry.lock") for each in (folder, *folder.parents))
    lock = next(filter(Path.is_file, locks), None)
    return lock is not None and lock.parent != folder and b'name = "adf-triggers"' not in lock.read_bytes()


def _settings(file: Path, suffix: str) -> str:
    import yaml

    # Only `config`, and not the keys by which a checkout encrypts its own secrets.
    [text] = re.findall(r"^config:\n(?: .*\n|\n)*", _read(file), re.M)
    config = yaml.safe_load(text)["config"]
    named = [config["adf-triggers:resourceGroup"], config["adf-triggers:factory"]]
    names = {thing["name"]: f"-{suffix}" for thing in (*named, *config["adf-triggers:topics"].values())}
    names |= {account["name"]: suffix for account in config["adf-triggers:storage"].values()}
    return SETTINGS_COMMENT + re.sub(r"(?<=name: )[\w-]+", lambda name: name[0] + names.get(name[0], ""), text)


def _requirement() -> str:
    """This package, from where it was installed."""
    from importlib.metadata import distribution

    installed = distribution("adf-triggers")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"adf-triggers @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"adf-triggers @ {origin['url']}" if origin else f"adf-triggers=={installed.version}"


def _folder(in_repository: str, in_wheel: str) -> Path:
    """pyproject.toml copies some of the repository's folders into the package. An editable install has no copies."""
    package = Path(__file__).parents[1]
    return package / in_wheel if (package / in_wheel).is_dir() else package.parents[1] / in_repository


def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8")
