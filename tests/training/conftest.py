"""Settings for a quick fit from Python."""

import pytest


@pytest.fixture
def quick(backbone):
    return {
        "model.backbone": backbone,
        "trainer.max_epochs": 1,
        "trainer.logger": False,
        "trainer.precision": "32-true",
    }
