"""What the summary says of the `--min_confidence` thresholds, and of any promise that the scored rows break."""

from collections.abc import Mapping

from textpare.notices import WARNING
from textpare.reporting.runs import scored_split
from textpare.tasks.bounds import RISK

Metrics = Mapping[str, float]


def acceptance_lines(metrics: Metrics) -> list[str]:
    """Say, for each goal, which `--min_confidence` reaches it, how many rows that accepts, and what it costs."""
    keys = [key for key in metrics if key.startswith("accept/") and key.endswith("/rows")]
    lines = []
    for goal in sorted(key.split("/")[1] for key in keys):
        prefix = f"accept/{goal}"
        aim = f"For {goal}% accuracy on the accepted rows"
        if f"{prefix}/threshold" not in metrics:
            lines.append(f"{aim}, no threshold is offered: {_why_none(metrics, prefix)}.")
            continue
        flag = f"--min_confidence {metrics[f'{prefix}/threshold']:g}"
        row_count = metrics[f"{prefix}/rows"]
        if not row_count:
            lines.append(f"{aim}, {flag} accepts none of these rows.")
            continue
        accuracy = metrics[f"{prefix}/precision"]
        rows_noun = "rows" if scored_split(metrics) == "test" else "held-out rows"
        lines.append(
            f"{aim}, {flag} accepts {row_count:,.0f} {rows_noun} ({metrics[f'{prefix}/share']:.0%}), of which "
            f"{accuracy:.1%} are right."
        )
        remarks = shortfall_warning(flag, accuracy, row_count, int(goal)) + _cost_lines(metrics, prefix)
        lines += [f"  {remark}" for remark in remarks]
    return lines


def shortfall_warning(flag: str, reached: float, row_count: float, goal: int) -> list[str]:
    """Say so if a flag that promised `goal` per cent has `reached` a smaller share of so many rows."""
    from scipy.special import bdtr

    if reached >= goal / 100:
        return []
    if bdtr(round(reached * row_count), round(row_count), goal / 100) > RISK:
        return [f"That is a little short of {goal}%, within the noise of so few rows."]
    return [f"{WARNING} {flag} has failed on these rows. It gives {reached:.1%}, and not {goal}%."]


def _why_none(metrics: Metrics, prefix: str) -> str:
    if f"{prefix}/constant_accuracy" in metrics:
        return f"a constant answer is already right on {metrics[f'{prefix}/constant_accuracy']:.1%} of all rows"
    if f"{prefix}/best_accuracy" in metrics:
        accuracy = metrics[f"{prefix}/best_accuracy"]
        if round(100 * accuracy, 1) >= int(prefix.removeprefix("accept/")):
            return f"the model's surest answers on held-out rows are {accuracy:.1%} right, too close to prove it"
        return f"the model is too weak. Its surest answers on held-out rows, a tenth or more, are {accuracy:.1%} right"
    if f"{prefix}/rows_needed" in metrics:
        return (
            f"among {metrics[f'{prefix}/held_out_rows']:,.0f} held-out rows, the model's surest answers are too few "
            f"to prove it. About {metrics[f'{prefix}/rows_needed']:,.0f} rows might do"
        )
    return "the fit found none to promise"


def _cost_lines(metrics: Metrics, prefix: str) -> list[str]:
    class_prefix = f"{prefix}/class/"
    for key, wrong_share in metrics.items():
        if key.startswith(class_prefix) and key.endswith("/wrong_share"):
            label = key.removeprefix(class_prefix).removesuffix("/wrong_share")
            withheld_share = metrics[f"{class_prefix}{label}/withheld_share"]
            return [
                f"It costs {label!r} most: {wrong_share:.0%} of its rows are accepted with a wrong answer, and "
                f"{withheld_share:.0%} get none."
            ]
    return []
