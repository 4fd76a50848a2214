"""Whether a run could have been given certain parameters. The service shows them as text, and hides or drops some."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress

from adf_triggers.ledger.format import digest
from adf_triggers.model.fields import Json


def has_parameters(run: Json, parameters: Json) -> bool:
    return _fits(run, {name.lower(): _spelled(value) for name, value in parameters.items()}, str)


def parameter_prints(parameters: Json) -> dict[str, str]:
    """What a record keeps of them, since it may not hold the parameters themselves."""
    return {_short(name.lower()): _short(_spelled(value)) for name, value in parameters.items()}


def has_prints(run: Json, prints: dict[str, str]) -> bool:
    return _fits(run, prints, _short)


def _fits(run: Json, wanted: dict[str, str], disguise: Callable[[str], str]) -> bool:
    return all(
        wanted[key] in map(disguise, _readings(shown))
        for name, shown in (run.get("parameters") or {}).items()
        if (key := disguise(name.lower())) in wanted and set(str(shown)) != {"*"}
    )


def _short(text: str) -> str:
    return digest(text)[:8]


def _spelled(value: object) -> str:
    """Equal values are spelled alike. Text is marked, since "1.10" is not "1.1"."""
    if isinstance(value, str):
        return value.lower() if value.lower() in ("true", "false") else f"'{value}"
    return json.dumps(json.loads(json.dumps(value), parse_float=_number), sort_keys=True)


def _number(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number


def _readings(shown: object) -> Iterator[str]:
    """The values that the service could show in this way."""
    yield _spelled(shown)
    yield _spelled(str(shown))
    with suppress(ValueError):
        if not isinstance(parsed := json.loads(str(shown)), str):
            yield _spelled(parsed)
