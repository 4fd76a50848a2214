"""Calendars: which days are open. The `holidays` package is loaded only for one that names a code."""

import re
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, time, timedelta
from functools import cache
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, SerializationInfo, model_validator

from adf_triggers.model.fields import Model, RuleError, Text, Weekdays, as_list, suggestion
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import same_name
from adf_triggers.model.spelling import closest
from adf_triggers.model.times import EPOCH, WEEKDAYS, TimeError, parse_moment

YEARS_AHEAD = 5
"""How far a list of open days reaches when it goes to Azure."""
WEEKEND = "weekend"
_CODE = re.compile(r"([A-Za-z0-9 ]{2,40})(?:[-_](\w[\w -]{0,40}))?")
_RANGE = re.compile(r"\s*(?:\.\.|[\u2013\u2014]| - | to )\s*")


class CalendarError(UserError, ValueError):
    """A calendar that is unknown, or that cannot say whether a day is open."""


@dataclass(frozen=True, slots=True)
class Days:
    """From the first to the last, with both."""

    first: date
    last: date

    def __contains__(self, day: date) -> bool:
        return self.first <= day <= self.last

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first}..{self.last}"


def _days(value: object) -> Days:
    if isinstance(value, Days):
        return value
    try:
        ends = [parse_moment(end) for end in _RANGE.split(str(value)[:200], maxsplit=1)]
    except TimeError as error:
        if "write it as" not in str(error):
            raise
        fix = "give each with its year, as 2027-12-24 or 2027-12-24..2028-01-03"
        raise ValueError(f"{str(value)[:200]!r} is not a day or a range of days; {fix}") from None
    if any(end.time() != time() for end in ends):
        raise ValueError(f"{str(value)!r} has a time of day; a calendar takes whole days, such as 2027-12-24")
    if ends[0].date() > ends[-1].date():
        raise ValueError(f"the range {value} runs backwards; put the earlier day first")
    return Days(ends[0].date(), ends[-1].date())


_SomeDays = Annotated[
    list[Annotated[Days, PlainValidator(_days, json_schema_input_type=str), PlainSerializer(str)]],
    BeforeValidator(as_list, json_schema_input_type=str | list[str]),
]


class Calendar(Model):
    """Its weekend, holidays and `closed` days are closed. `open` beats all three."""

    holidays: Text | None = Field(None, description="A country, region or market, such as US, GB-ENG or NYSE.")
    weekend: Weekdays = Field(["Saturday", "Sunday"], description="The days that are closed each week.")
    closed: _SomeDays = Field([], description="Days, or ranges such as 2027-12-24..2028-01-03.")
    open: _SomeDays = Field([], description="Days that are open whatever else is said.")

    @model_validator(mode="after")
    def _has_open_days(self) -> Self:
        if len(set(self.weekend)) == len(WEEKDAYS) and not self.open:
            raise RuleError("with all seven days as its weekend it is never open; list fewer", "weekend")
        return self

    def is_open(self, day: date) -> bool:
        """Raises CalendarError for a year whose holidays are not known."""
        return self.why_closed(day) is None

    def why_closed(self, day: date) -> str | None:
        """In a few words, or None for an open day."""
        if self.open and any(day in days for days in self.open):
            return None
        if WEEKDAYS[day.weekday()] in self.weekend:
            return WEEKEND
        if self.closed and any(day in days for days in self.closed):
            return "listed as closed"
        return _known_holidays(self.holidays, day.year).get(day) if self.holidays else None

    def horizon(self, today: date) -> date:
        """The last day that it is asked about. Raises CalendarError unless this year and the next are known."""
        last = today.year + YEARS_AHEAD
        if self.holidays:
            for year in (today.year, today.year + 1):
                _known_holidays(self.holidays, year)
            last = next((year - 1 for year in range(today.year, last + 1) if not _holidays(self.holidays, year)), last)
        return date(last, 12, 31)


def _name_or_map(value: object) -> str | Calendar:
    if isinstance(value, Calendar):
        return value
    if isinstance(value, dict):
        return Calendar.model_validate(value)
    if value is False:  # YAML reads Norway's code as that.
        raise ValueError("false is no calendar; for Norway, put 'NO' in quotes")
    if not isinstance(value, str) or not value.strip():
        raise ValueError("give a key of the stack's calendars, a code such as GB-ENG, or a map")
    return value.strip()


def _written(value: str | Calendar, asked: SerializationInfo) -> Any:
    """A caller who asks for all that was given gets a usual weekend too, which tells a rule that it is meant."""
    if isinstance(value, str):
        return value
    return value.model_dump(mode="json", exclude_unset=asked.exclude_unset, exclude_defaults=not asked.exclude_unset)


NamedCalendar = Annotated[
    str | Calendar, PlainValidator(_name_or_map, json_schema_input_type=str | Calendar), PlainSerializer(_written)
]


def keyed(name: str, calendars: Mapping[str, Calendar]) -> Calendar | None:
    return calendars.get(name) or next((one for key, one in calendars.items() if same_name(key, name)), None)


def calendar_of(named: str | Calendar, calendars: Mapping[str, Calendar]) -> Calendar:
    """A key of the stack's `calendars` comes before a code. Raises CalendarError for a name that is neither."""
    if isinstance(named, Calendar):
        return named
    if found := keyed(named, calendars):
        return found
    try:
        _source(named)
    except CalendarError:
        if not calendars or ((parts := _CODE.fullmatch(named)) and parts[1].upper() in _sources()):
            raise
        message = f"{named!r} is neither a key of calendars nor a holiday code; {suggestion(named, calendars)}"
        raise CalendarError(message) from None
    return _of_code(named)


@cache
def regional_holidays(code: str) -> tuple[list[str], list[str]]:
    """The holidays that over two thirds of a country's regions keep and its own list lacks, and those regions.

    They are those of a fixed year, so that the passing of time refuses nothing.
    """
    source, region = _source(code)
    regions, own = [] if region else source.subdivisions, _holidays(code, EPOCH.year)
    lists = [_holidays(f"{source.__name__}-{one}", EPOCH.year) for one in regions]
    kept = Counter(one for days in lists for one in days.items() if one[0] not in own and one[0].weekday() < 5)
    return [name for (_, name), count in sorted(kept.items()) if 3 * count > 2 * len(regions)], list(regions)


@cache
def own_week(code: str, year: int) -> tuple[list[str], list[date]]:
    """A country's weekend if that is unusual, and the days of a weekend that it works in this year and the next.

    Where the law names Sunday alone, as in Hong Kong, offices close on Saturday too. Markets work no weekends.
    """
    source, region = _source(code)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        bare, known = source(subdiv=region, expand=False), source(subdiv=region, years=(year, year + 1))
    week = (date(year, 12, 31) - timedelta(back) for back in range(7))
    weekend = sorted(day.weekday() for day in week if not bare.is_working_day(day))
    worked = [] if hasattr(source, "market") else sorted(known.weekend_workdays)
    return [] if weekend in ([5, 6], [6]) else [WEEKDAYS[number] for number in weekend], worked


@cache
def _of_code(code: str) -> Calendar:
    return Calendar(holidays=code)


@cache
def _sources() -> dict[str, str]:
    """The names of the package's classes, by code."""
    from holidays.registry import COUNTRIES, FINANCIAL

    return {name.upper(): entry[0] for entry in (*COUNTRIES.values(), *FINANCIAL.values()) for name in entry}


@cache
def _source(code: str) -> tuple[Any, str | None]:
    """The package's class for a code, and its region."""
    import holidays

    parts = _CODE.fullmatch(code.strip())
    if not parts or (known := _sources().get(parts[1].replace(" ", "").upper())) is None:
        near = closest(code, _sources()) if len(code) > 4 else None
        fix = f"did you mean {near!r}?" if near else "use a country, region or market, such as US, GB-ENG or NYSE"
        raise CalendarError(f"{code!r} is no holiday code; {fix}")
    source = getattr(holidays, known)
    spellings = source.subdivisions_aliases | {name: name for name in source.subdivisions}
    regions = {spelling.upper(): name for spelling, name in spellings.items()}
    if parts[2] and parts[2].upper() not in regions:
        raise CalendarError(f"{parts[1].upper()} has no region {parts[2]!r}; {suggestion(parts[2], regions.values())}")
    return source, regions.get((parts[2] or "").upper())


@cache
def _holidays(code: str, year: int) -> Mapping[date, str]:
    """With their names. Empty where the package has none, or warns that it has only some."""
    source, region = _source(code)
    # Some days that the law counts as holidays are listed apart, such as Christmas Eve in Sweden.
    categories = (source.default_category, *{"de_facto"}.intersection(source.supported_categories))
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        days = dict(source(subdiv=region, years=year, categories=categories))
    return {} if any(issubclass(one.category, UserWarning) for one in raised) else days


def _known_holidays(code: str, year: int) -> Mapping[date, str]:
    if not (days := _holidays(code, year)):
        raise CalendarError(
            f"the holidays of {code} in {year} are not known; upgrade the holidays package, "
            "or leave the code out and list the days under `closed`"
        )
    return days
