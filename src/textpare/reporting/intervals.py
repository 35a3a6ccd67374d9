"""Write a figure with its confidence interval, as in "0.912 [0.901, 0.923]".

In each function, `spec` is the format specification of every number, such as ".4f", or "+.3f" for a difference.
"""

from collections.abc import Mapping


def format_bounds(low: float, high: float, spec: str = ".3f") -> str:
    return f"[{low:{spec}}, {high:{spec}}]"


def format_interval(value: float, low: float, high: float, spec: str = ".3f") -> str:
    return f"{value:{spec}} {format_bounds(low, high, spec)}"


def format_metric(metrics: Mapping[str, float], key: str, spec: str = ".3f") -> str:
    """Format the metric `key` with its interval, whose ends are stored as `<key>_low` and `<key>_high`."""
    return format_interval(metrics[key], metrics[f"{key}_low"], metrics[f"{key}_high"], spec)
