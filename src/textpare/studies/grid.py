"""The grid that `compare` runs, from a file and from flags."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import yaml

from textpare.errors import TextpareError, require, suggestion
from textpare.presets import find_config, read_yaml
from textpare.studies.recipe_lists import LISTS
from textpare.studies.trials import SharedSettings, as_flag, plain_key

SEED = "seed_everything"
_KEYS = ("config", "set", "grid", "seeds")
_MOST_TRIALS = 100_000


@dataclass(frozen=True)
class Grid:
    """Each axis has its steps, and a step has the flags that it sets: the axis's own and, in a file, any others."""

    shared: SharedSettings
    axes: dict[str, list[dict[str, str]]]

    @classmethod
    def read(
        cls, file: str | None, configs: Sequence[str], axes: Sequence[str], seeds: str | None, overrides: Sequence[str]
    ) -> "Grid":
        """Flags win over the file, and a flag that sets one of its axes leaves only the steps with that value."""
        saved = _read_file(file) if file else {}
        fixed = SharedSettings([], overrides).flags
        flagged = _flagged_axes([*axes, *([f"{SEED}={seeds}"] if seeds else [])], fixed)
        require(flagged or file, "Name what to compare, as in --grid data.recipe=head,rake:20 --seeds 1,2,3.")
        in_file = saved.get("grid", {}) | ({SEED: saved["seeds"]} if "seeds" in saved else {})
        values = {plain_key(key): _listed(listed) for key, listed in in_file.items()} | flagged
        found = {key: steps for key in values if (steps := _axis(key, values, fixed))}
        require(math.prod(map(len, found.values())) <= _MOST_TRIALS, f"The grid has over {_MOST_TRIALS:,} trials.")
        settings = {plain_key(key): as_flag(value) for key, value in saved.get("set", {}).items()}
        if "data.llm" in settings and "data.llm" in {*fixed, *flagged}:  # the file's server is for the file's model
            settings.pop("data.base_url", None)
        flags = [f"--{key}={value}" for key, value in settings.items()]
        return cls(SharedSettings([*map(str, _listed(saved.get("config", []))), *configs], [*flags, *overrides]), found)

    def __iter__(self) -> Iterator[dict[str, str]]:
        """Seeds change slowest, so that an unfinished grid has tried every setting."""
        order = sorted(self.axes, key=lambda key: key != SEED)
        for values in product(*(self.axes[key] for key in order)):
            chosen = dict(zip(order, values, strict=True))
            yield {flag: value for key in self.axes for flag, value in chosen[key].items()}


def _flagged_axes(axes: Sequence[str], fixed: Mapping[str, str]) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for axis in axes:
        key, equals, values = axis.partition("=")
        require(equals and values, f"--grid {axis} has no values. Write it as --grid data.recipe=head,rake:20.")
        require(plain_key(key) not in fixed, f"--{plain_key(key)} is set, and is in the grid too. Leave one out.")
        require(plain_key(key) not in found, f"--grid has {key} twice. Put its values together: {key}=a,b.")
        found[plain_key(key)] = _parse_values(values)
    return found


def _axis(key: str, values: Mapping[str, list[Any]], fixed: Mapping[str, str]) -> list[dict[str, str]]:
    """Of an axis that a flag fixes, only the steps remain that have its value and set further flags."""
    steps = dict.fromkeys(step for value in values[key] for step in _steps(key, value, {*fixed, *values} - {key}))
    if key in fixed:
        return [dict(step) for step in steps if step[0][1] == fixed[key] and step[1:]]
    require(steps, f"The grid has no values for {key}.")
    require(
        key != SEED or all(step[0][1].isdecimal() for step in steps), "Seeds are whole numbers, as in --seeds 1,2,3."
    )
    return list(map(dict, steps))


def _read_file(name: str) -> dict[str, Any]:
    saved = read_yaml(find_config(name))
    for key, value in saved.items():
        require(
            key in _KEYS,
            f"{name} has the key {key!r}.{suggestion(str(key), _KEYS)} A grid file has {', '.join(_KEYS)}; a config "
            "for `fit` goes after --config.",
        )
        mapping = isinstance(value, dict) and all(isinstance(flag, str) for flag in value)
        require(
            mapping or key not in ("set", "grid"), f"In {name}, {key} must map flags such as data.recipe to values."
        )
    return saved


def _listed(values: Any) -> list[Any]:
    return values if isinstance(values, list) else [values]


def _parse_values(text: str) -> list[Any]:
    if not text.startswith("["):
        return [value.strip() for value in text.split(",") if value.strip()]
    try:
        return _listed(yaml.safe_load(text))
    except yaml.YAMLError as error:
        raise TextpareError(f"The grid's values {text} are no YAML list.") from error


def _steps(key: str, value: Any, set_elsewhere: set[str]) -> list[tuple[tuple[str, str], ...]]:
    """A value that is a mapping with the axis's own key sets several flags at once."""
    flags = {plain_key(str(flag)): one for flag, one in value.items()} if isinstance(value, dict) else {}
    flags = flags if key in flags else {key: value}
    own = as_flag(flags.pop(key))
    others = [(flag, as_flag(one)) for flag, one in flags.items() if flag not in set_elsewhere]
    return [((key, name), *others) for name in (LISTS.get(own, [own]) if key == "data.recipe" else [own])]
