"""Two ways to see what `fit` makes of a file without training."""

import pytest


@pytest.fixture
def dry_run(fit):
    """Run `fit --dry_run` on a file, with the tiny backbone."""
    return lambda name, *flags, ok=True: fit(f"--data.train={name}", *flags, "--dry_run", ok=ok)


@pytest.fixture
def check(cli):
    """What `fit` makes of a file before any model loads: its backbone does not exist."""
    return lambda source, *flags, ok=True: cli(
        "fit", f"--data.train={source}", "--model.backbone=/nowhere", *flags, *["--dry_run"] * ok, ok=ok
    )
