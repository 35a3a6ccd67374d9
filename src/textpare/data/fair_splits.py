"""Drawing validation and test rows where a model chose or labelled some rows: only the fair ones are drawn."""

from collections.abc import Sequence
from itertools import compress

from textpare.data.example import Example
from textpare.data.provenance import fair_rows, has_marked_rows
from textpare.notices import inform, warn

_MOST_DRAWN_SHARE = 0.8  # of the random rows among chosen ones; the rest calibrate the linear model


def split_off_training_only(rows: list[Example]) -> tuple[list[Example], list[Example]]:
    """Return the rows that may be held out, and the rest: those that are not fair to score on, with their groups."""
    if not has_marked_rows(rows):
        return rows, []
    is_fair = fair_rows(rows)
    _report_marks(rows, int(is_fair.sum()))
    unfair_groups = {row.group_key for row in compress(rows, ~is_fair)}
    drawable_rows = [row for row in rows if row.group_key not in unfair_groups]
    return drawable_rows, [row for row in rows if row.group_key in unfair_groups]


def shares_of_drawable(shares: dict[str, float], drawable_share: float) -> dict[str, float]:
    """Turn shares of all the rows into shares of those that may be held out, as far as those go."""
    divisor = max(drawable_share, sum(shares.values()) / _MOST_DRAWN_SHARE) or 1.0
    return {name: share / divisor for name, share in shares.items()}


def _report_marks(rows: Sequence[Example], fair_count: int) -> None:
    chosen_count = sum(row.is_chosen for row in rows)
    model_labelled_count = sum(row.is_model_labelled for row in rows)
    counts = f"A model chose {chosen_count:,} of the rows"
    counts += f", and {model_labelled_count:,} are model-labelled." if model_labelled_count else "."
    if fair_count < len(rows):
        inform(f"{counts} Every row trains, and only {fair_count:,} random ones are scored.")
    elif chosen_count:
        warn(f"{counts} Too few are random to score the model fairly. Label some from `suggest --random_share 1`.")
