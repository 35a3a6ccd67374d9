import numpy as np
import pytest
from scipy.stats import beta

from textpare.tasks.bounds import lowest_to_keep, rows_needed


@pytest.mark.parametrize(("share", "rows"), [(0.8, 17), (0.9, 36), (0.95, 72)])
def test_the_lowest_score_is_the_bound_from_the_needed_rows_on(share, rows):
    assert rows_needed(share) == rows
    assert lowest_to_keep(np.arange(rows - 1.0), share) is None
    assert lowest_to_keep(np.arange(float(rows)), share) == 0


@pytest.mark.parametrize("rows", [80, 500, 20_000])
@pytest.mark.parametrize("share", [0.3, 0.8, 0.95])
def test_it_loses_as_many_rows_as_scipys_clopper_pearson_bound_allows(rows, share):
    lost = np.arange(rows)
    allowed = lost[beta.ppf(0.025, rows - lost, lost + 1) >= share].max()
    assert lowest_to_keep(np.random.default_rng(0).permutation(rows), share) == allowed
