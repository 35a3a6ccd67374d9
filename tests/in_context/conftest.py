"""An in-context fit on rows of four topics."""

import pytest

from tests import tiny
from tests.tiny import FOUR_TOPICS


@pytest.fixture
def fit_four_topics(fit_icl):
    tiny.write_csv("four.csv", tiny.topic_rows(200, FOUR_TOPICS))
    return lambda *flags, **options: fit_icl("--data.train=four.csv", "--data.grouping=balanced", *flags, **options)
