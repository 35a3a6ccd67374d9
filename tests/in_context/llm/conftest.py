"""A flat in-context model behind the scripted server."""

import pytest

from tests import tiny


@pytest.fixture
def flat(fit_icl, server):
    """A flat model that has asked nothing yet, and eight new rows."""
    fit_icl("--data.policy=flat", "--data.test_share=0", "--data.timeout=1", "--data.concurrency=3")
    tiny.write_csv("new.csv", [{"text": f"row{n} soup"} for n in range(1, 9)])
    assert not server.asked
