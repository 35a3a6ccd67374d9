"""The grid of settings that `compare` runs, read from a file and from flags."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import yaml

from textpare.errors import TextpareError, require, suggestion
from textpare.presets import find_config, read_yaml
from textpare.studies.recipe_lists import LISTS
from textpare.studies.trials import SharedSettings, flag_name, flag_value

SEED = "seed_everything"
_FILE_KEYS = ("config", "set", "grid", "seeds")
_MAX_TRIALS = 100_000  # a larger grid is refused before its trials are listed

# One point on an axis: the flags that it sets, by name. The axis's own flag comes first, and a file may add others.
Step = dict[str, str]


@dataclass(frozen=True)
class Grid:
    """The trials of a comparison: one for each way to take a step from every axis.

    Attributes:
        shared: The settings that all trials have.
        axes: Each axis's steps, by the name of the flag that the axis varies.
    """

    shared: SharedSettings
    axes: dict[str, list[Step]]

    @classmethod
    def read(
        cls, file: str | None, configs: Sequence[str], axes: Sequence[str], seeds: str | None, overrides: Sequence[str]
    ) -> "Grid":
        """Build the grid from a file and from the command line, which wins over the file.

        Args:
            file: A grid file or preset.
            configs: The values of `--config`.
            axes: The values of `--grid` that are axes, such as `data.recipe=head,rake:20`.
            seeds: The value of `--seeds`.
            overrides: `fit`'s flags. One that sets an axis of the file leaves only the steps that have its value.
        """
        grid_file = _read_file(file) if file else {}
        fixed_flags = SharedSettings([], overrides).flags
        command_line_axes = _command_line_axes(axes, seeds, fixed_flags)
        require(command_line_axes or file, "Name what to compare, as in --grid data.recipe=head,rake:20 --seeds 1,2,3.")

        values_by_axis = _file_axes(grid_file) | command_line_axes
        steps_by_axis = {}
        for axis in values_by_axis:
            steps = _axis_steps(axis, values_by_axis, fixed_flags)
            if steps:
                steps_by_axis[axis] = steps
        trial_count = math.prod(len(steps) for steps in steps_by_axis.values())
        require(trial_count <= _MAX_TRIALS, f"The grid has over {_MAX_TRIALS:,} trials.")

        file_configs = [str(config) for config in _as_list(grid_file.get("config", []))]
        file_overrides = _file_overrides(grid_file, command_line_flags={*fixed_flags, *command_line_axes})
        shared = SharedSettings([*file_configs, *configs], [*file_overrides, *overrides])
        return cls(shared, steps_by_axis)

    def __iter__(self) -> Iterator[dict[str, str]]:
        """Yield each trial's flags. Seeds change slowest, so that an unfinished grid has tried every setting."""
        seed_first = sorted(self.axes, key=lambda axis: axis != SEED)
        for steps in product(*(self.axes[axis] for axis in seed_first)):
            step_by_axis = dict(zip(seed_first, steps, strict=True))
            flags: dict[str, str] = {}
            for axis in self.axes:
                flags |= step_by_axis[axis]
            yield flags


def _read_file(name: str) -> dict[str, Any]:
    """Read a grid file or preset, and check its keys."""
    grid_file = read_yaml(find_config(name))
    for key, value in grid_file.items():
        require(
            key in _FILE_KEYS,
            f"{name} has the key {key!r}.{suggestion(str(key), _FILE_KEYS)} A grid file has {', '.join(_FILE_KEYS)}; "
            "a config for `fit` goes after --config.",
        )
        if key in ("set", "grid"):
            maps_flags = isinstance(value, dict) and all(isinstance(flag, str) for flag in value)
            require(maps_flags, f"In {name}, {key} must map flags such as data.recipe to values.")
    return grid_file


def _file_axes(grid_file: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Return the values of each axis in a file. Its `seeds` are an axis too."""
    axes = dict(grid_file.get("grid", {}))
    if "seeds" in grid_file:
        axes[SEED] = grid_file["seeds"]
    return {flag_name(axis): _as_list(values) for axis, values in axes.items()}


def _file_overrides(grid_file: Mapping[str, Any], command_line_flags: set[str]) -> list[str]:
    """Return a file's `set` as flags for `fit`."""
    settings = {flag_name(flag): flag_value(value) for flag, value in grid_file.get("set", {}).items()}
    if "data.llm" in settings and "data.llm" in command_line_flags:  # the file's server is for the file's model
        settings.pop("data.base_url", None)
    return [f"--{flag}={value}" for flag, value in settings.items()]


def _command_line_axes(axes: Sequence[str], seeds: str | None, fixed_flags: Mapping[str, str]) -> dict[str, list[Any]]:
    """Return the values of each axis that `--grid` and `--seeds` give."""
    arguments = list(axes)
    if seeds:
        arguments.append(f"{SEED}={seeds}")
    values_by_axis: dict[str, list[Any]] = {}
    for argument in arguments:
        key, equals, values = argument.partition("=")
        axis = flag_name(key)
        require(equals and values, f"--grid {argument} has no values. Write it as --grid data.recipe=head,rake:20.")
        require(axis not in fixed_flags, f"--{axis} is set, and is in the grid too. Leave one out.")
        require(axis not in values_by_axis, f"--grid has {key} twice. Put its values together: {key}=a,b.")
        values_by_axis[axis] = _parse_values(values)
    return values_by_axis


def _parse_values(text: str) -> list[Any]:
    """Read a YAML list, or else values with commas between them."""
    if not text.startswith("["):
        return [value.strip() for value in text.split(",") if value.strip()]
    try:
        return _as_list(yaml.safe_load(text))
    except yaml.YAMLError as error:
        raise TextpareError(f"The grid's values {text} are no YAML list.") from error


def _axis_steps(axis: str, values_by_axis: Mapping[str, list[Any]], fixed_flags: Mapping[str, str]) -> list[Step]:
    """Return an axis's steps, without repeats.

    If a flag fixes the axis, only the steps remain that have its value and set further flags. That may be none.
    """
    set_elsewhere = {*fixed_flags, *values_by_axis} - {axis}
    distinct_steps = {}
    for value in values_by_axis[axis]:
        for step in _value_steps(axis, value, set_elsewhere):
            distinct_steps[tuple(step.items())] = step
    steps = list(distinct_steps.values())

    if axis in fixed_flags:
        return [step for step in steps if step[axis] == fixed_flags[axis] and len(step) > 1]
    require(steps, f"The grid has no values for {axis}.")
    if axis == SEED:
        require(all(step[SEED].isdecimal() for step in steps), "Seeds are whole numbers, as in --seeds 1,2,3.")
    return steps


def _value_steps(axis: str, value: Any, set_elsewhere: set[str]) -> list[Step]:
    """Return the steps that one value of an axis stands for: one, or one for each recipe if it names a list of them.

    A value that is a mapping, with the axis among its keys, sets several flags at once. Those of them that are
    `set_elsewhere`, by a flag or by another axis, are left out.
    """
    flags = {axis: value}
    if isinstance(value, dict):
        mapped_flags = {flag_name(str(flag)): setting for flag, setting in value.items()}
        if axis in mapped_flags:
            flags = mapped_flags
    axis_value = flag_value(flags.pop(axis))
    further_flags = {flag: flag_value(setting) for flag, setting in flags.items() if flag not in set_elsewhere}
    if axis == "data.recipe" and axis_value in LISTS:
        return [{axis: recipe, **further_flags} for recipe in LISTS[axis_value]]
    return [{axis: axis_value, **further_flags}]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
