"""Training under SLURM, where this process may run alone or be one of several tasks that srun started."""

import os
from typing import Any

from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment

from textpare.errors import require
from textpare.notices import srun_tasks


def cluster_plugins(settings: dict[str, Any]) -> Any:
    """Return the Trainer's `plugins`, given the `--trainer` flags.

    Lightning takes any SLURM job for one whose processes srun started, though a batch script runs only once. In that
    case it is given its ordinary environment, in which it starts the processes itself.
    """
    user_plugins = settings.get("plugins")
    if user_plugins or not SLURMEnvironment.detect():
        return user_plugins
    started_by_launcher = srun_tasks() > 1 or "RANK" in os.environ
    return user_plugins if started_by_launcher else [LightningEnvironment()]


def check_tasks(settings: dict[str, Any]) -> None:
    """Raise if srun started several tasks, and not one for each device that the `--trainer` flags ask for."""
    devices = settings["devices"]
    if isinstance(devices, list):
        devices = len(devices)
    task_count = srun_tasks()
    is_count = str(devices).isdecimal()  # and not, say, `auto`
    if task_count == 1 or not is_count:
        return
    require(
        task_count == int(devices) * settings["num_nodes"],
        f"srun started {task_count} tasks, and --trainer.devices times --trainer.num_nodes is "
        f"{devices} times {settings['num_nodes']}. Make them equal, or pass --ntasks 1 to srun.",
    )
