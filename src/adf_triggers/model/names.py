"""Names of triggers, pipelines and resources, which compare without letter case, as in Azure."""

from collections.abc import ItemsView, Iterable, Iterator, Mapping, MutableMapping, ValuesView
from fnmatch import fnmatchcase
from typing import Self, TypeVar

T = TypeVar("T")


class ByName(MutableMapping[str, T]):
    """Finds a name in any letter case. It lists its keys in lower case, so their order and digests do not vary."""

    def __init__(self, given: Mapping[str, T] | Iterable[tuple[str, T]] = ()) -> None:
        pairs = given.items() if isinstance(given, Mapping) else given
        self._found: dict[str, T] = {name.lower(): value for name, value in pairs}

    def __getitem__(self, name: str) -> T:
        return self._found[name.lower()]

    def __setitem__(self, name: str, value: T) -> None:
        self._found[name.lower()] = value

    def __delitem__(self, name: str) -> None:
        del self._found[name.lower()]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name.lower() in self._found

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)

    def __or__(self, other: Mapping[str, T]) -> Self:
        return type(self)([*self.items(), *other.items()])

    def __ior__(self, other: Mapping[str, T]) -> Self:
        self.update(other)
        return self

    def __repr__(self) -> str:
        return f"ByName({self._found!r})"

    def values(self) -> ValuesView[T]:
        return self._found.values()

    def items(self) -> ItemsView[str, T]:
        return self._found.items()


def same_name(name: str, other: str) -> bool:
    return name.lower() == other.lower()


def is_among(name: str, others: Iterable[str]) -> bool:
    return name.lower() in map(str.lower, others)


def matches(name: str, pattern: str) -> bool:
    """Whether a name or glob covers a trigger."""
    return same_name(name, pattern) or fnmatchcase(name.lower(), pattern.lower())


def is_named(name: str, patterns: Iterable[str]) -> bool:
    return any(matches(name, pattern) for pattern in patterns)
