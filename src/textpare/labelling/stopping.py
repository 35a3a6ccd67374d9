"""When a screening can stop: the hypergeometric test of Callaghan and Müller-Hansen (2020).

It takes the latest rows for a random draw from all that were unread before them. They were the likeliest, so that errs
on the side of reading on. If many of the label's rows were still unread, the draw would have found more than it did.
"""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from textpare.notices import counted

RECALL = 0.95
_RISK = 0.05
_LEAST_SHARE_TO_ESTIMATE = 0.1  # of the pile that has been read


@dataclass(frozen=True, eq=False)
class Screening:
    """How far a screening has come.

    Attributes:
        label: What is being looked for.
        is_found: Marks, among the pile's rows that have been read, in that order, those that have the label.
        is_ranked: Marks those that the model offered. The others may have been picked or sorted in any way, so they
            count as read and found, and show nothing of what is left.
        unread_count: The number of the pile's other rows.
    """

    label: str
    is_found: np.ndarray
    is_ranked: np.ndarray
    unread_count: int

    @property
    def found_count(self) -> int:
        return int(self.is_found.sum())

    @cached_property
    def most_left(self) -> int:
        """An upper bound, at 95% confidence, on how many unread rows have the label."""
        return bisect_left(range(1, self.unread_count + 1), True, key=self._rules_out)

    @property
    def expected_left(self) -> float | None:
        """A guess at that number: the finds in the later half of the reading, times the share of the pile still unread.

        In simulated screenings this rule of thumb came closer than a fitted curve, or than the model's probabilities.
        """
        is_found = self.is_found[self.is_ranked]
        row_count = len(is_found) + self.unread_count
        if len(is_found) < _LEAST_SHARE_TO_ESTIMATE * row_count:
            return None
        return float(is_found[len(is_found) // 2 :].sum() * self.unread_count / max(1, row_count))

    @property
    def looks_sorted(self) -> bool:
        """Whether the offered rows seem to have been sorted by their labels, since all that were found come first."""
        is_found = self.is_found[self.is_ranked]
        found_count = int(is_found.sum())
        return 1 < found_count < len(is_found) and bool(is_found[:found_count].all())

    @property
    def can_stop(self) -> bool:
        if not self.unread_count:
            return True
        if not self.found_count or self.looks_sorted:
            return False
        return self.found_count >= RECALL * (self.found_count + self.most_left)

    def describe(self) -> str:
        """Say what has been found, what may be left, and whether to stop."""
        row_count = len(self.is_found) + self.unread_count
        read = f"{len(self.is_found):,} of the pile's {counted(row_count, 'row')}"
        so_far = f"You have read {read}, and found {self.label!r} in {self.found_count:,}."
        if not self.unread_count:
            return f"{so_far} Every row has been read."
        if not self.found_count:
            return f"{so_far} A first example helps most: label one that you know of, or can search for."
        if not self.is_ranked.any():
            return f"{so_far} None is marked in `chosen_by` as offered by the model. Only such rows show when to stop."
        if self.looks_sorted:
            return f"{so_far} They all come first, so it cannot be told yet when to stop. Keep the rows in their order."

        most_left = self.most_left
        left = f"At 95% confidence, at most {most_left:,} are left"
        if self.expected_left is not None:
            left += f"; the rate of finds suggests about {min(most_left, round(self.expected_left)):,}"
        if self.can_stop:
            return f"You can stop: the recall is at least {RECALL:.0%}. {so_far} {left}."
        return f"{so_far} {left}. Read on: a recall of {RECALL:.0%} is not yet shown."

    def _rules_out(self, left_count: int) -> bool:
        """Test whether some stretch of the latest rows has too few finds for so many to be left."""
        from scipy.stats import hypergeom

        # For each number of finds, the longest stretch that has no more.
        latest_first = self.is_found[self.is_ranked][::-1]
        stretches = np.append(np.flatnonzero(latest_first), len(latest_first))
        finds = np.arange(len(stretches))
        probabilities = hypergeom.cdf(finds, self.unread_count + stretches, left_count + finds, stretches)
        return bool((probabilities < _RISK).any())
