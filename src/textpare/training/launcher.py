"""Who started this process: the user, or SLURM's srun as one task of several."""

import os
from typing import Any

from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment

from textpare.errors import require
from textpare.notices import srun_tasks


def cluster_plugins(settings: dict[str, Any]) -> Any:
    """Lightning takes any SLURM job for one that srun spread out, though a batch script runs only once."""
    if settings.get("plugins") or not SLURMEnvironment.detect() or srun_tasks() > 1 or "RANK" in os.environ:
        return settings.get("plugins")
    return [LightningEnvironment()]


def check_tasks(settings: dict[str, Any]) -> None:
    devices = len(settings["devices"]) if isinstance(settings["devices"], list) else settings["devices"]
    require(
        srun_tasks() == 1 or not str(devices).isdecimal() or srun_tasks() == int(devices) * settings["num_nodes"],
        f"srun started {srun_tasks()} tasks, and --trainer.devices times --trainer.num_nodes is "
        f"{devices} times {settings['num_nodes']}. Make them equal, or pass --ntasks 1 to srun.",
    )
