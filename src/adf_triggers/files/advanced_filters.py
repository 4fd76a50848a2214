"""Event Grid's advanced filters as `where` conditions that pass the same events.

The provider drops `advancedFilters`, so this is how an imported trigger keeps them.
"""

import re
from typing import Any

from adf_triggers.files.yaml_reader import scalar
from adf_triggers.model.fields import Json, RuleError, suggestion
from adf_triggers.model.names import same_name

_PATTERNS = {"In": "{}", "Contains": "*{}*", "BeginsWith": "{}*", "EndsWith": "*{}"}
_COMPARISONS = {
    "NumberLessThan": "$lt",
    "NumberLessThanOrEquals": "$lte",
    "NumberGreaterThan": "$gt",
    "NumberGreaterThanOrEquals": "$gte",
}
_PRESENCE = {"IsNotNull": True, "IsNullOrUndefined": False}
OPERATORS = (
    *(f"String{negation}{test}" for test in _PATTERNS for negation in ("", "Not")),
    *_COMPARISONS,
    *_PRESENCE,
    "NumberIn",
    "NumberNotIn",
    "BoolEquals",
)


def to_where(key: str, operator: str, values: list[Any]) -> Json:
    name = next((name for name in OPERATORS if same_name(name, operator)), None)
    if name is None:
        raise RuleError(f"{operator!r} is no operator of Data Factory's; {suggestion(operator, OPERATORS)}")
    if name in _PRESENCE:
        return {key: {"$exists": _PRESENCE[name]}}
    if not values:
        raise RuleError(f"{name} needs one or more values", "values")
    if name.startswith("String"):
        pattern = _PATTERNS[name.removeprefix("String").removeprefix("Not")]
        texts = [pattern.format(re.sub(r"[\\*]", r"\\\g<0>", str(value))) for value in values]
        test = {"$nin" if "Not" in name else "$in": texts, "$ignoreCase": True}
        # Of the negated string tests, only StringNotIn passes an event that lacks the key.
        return {key: test | {"$exists": True} if "Not" in name and name != "StringNotIn" else test}
    # Studio saves every value as text.
    plain = [scalar(value.strip()) if isinstance(value, str) else value for value in values]
    if any(type(value) not in ((bool,) if name == "BoolEquals" else (int, float)) for value in plain):
        raise RuleError(f"{name} cannot compare with {values!r}", "values")
    if name in _COMPARISONS:
        # Any one value may match, so the loosest bound decides.
        return {key: {_COMPARISONS[name]: max(plain) if "Less" in name else min(plain)}}
    return {key: {"$nin" if name == "NumberNotIn" else "$in": plain}}
