"""textpare's W&B dashboard, as code."""

from typing import Any

from textpare.errors import TextpareError, first_line, require

# These name the logged metrics `time/<phase>_s` and `memory/gpu_<kind>_mb`.
PHASES = (
    "teacher",  # fitting the linear model
    "embedding",
    "extraction",
    "tokenization",
    "selection",
    "tuples",
    "probe",
    "training",
    "validation",
    "test",
)
_GPU_MEMORY_KINDS = ("allocated", "reserved", "nvml_device", "nvml_process")


def dashboard(entity: str, project: str) -> Any:
    """Return the dashboard as a W&B workspace, which is not yet saved."""
    try:
        import wandb_workspaces.reports.v2 as panels
        import wandb_workspaces.workspaces as workspaces
    except ImportError as error:
        raise TextpareError("Install textpare's `dashboard` extra (pip install wandb-workspaces).") from error

    def over_time(title: str, *metrics: str) -> Any:
        return panels.LinePlot(title=title, x="time/elapsed_s", y=list(metrics))

    def scatter(title: str, quality: str, cost: str) -> Any:
        return panels.ScatterPlot(title=title, x=panels.SummaryMetric(cost), y=panels.SummaryMetric(quality))

    panels_by_section = {
        "Memory": [
            over_time("GPU memory (MiB)", *(f"memory/gpu_{kind}_mb" for kind in _GPU_MEMORY_KINDS)),
            over_time("Process memory (MiB)", "memory/rss_mb"),
            panels.BarPlot(title="Peaks (MiB)", metrics=["memory/peak_gpu_reserved_mb", "memory/peak_rss_mb"]),
        ],
        "Time": [
            panels.BarPlot(title="Seconds per phase", metrics=[f"time/{phase}_s" for phase in PHASES]),
            panels.BarPlot(title="Seconds in all", metrics=["time/total_s"]),
        ],
        "Quality against cost": [
            scatter("Macro-F1 against seconds", "test/macro_f1", "time/total_s"),
            scatter("Macro-F1 against GPU memory", "test/macro_f1", "memory/peak_gpu_reserved_mb"),
            scatter("Accuracy against LLM tokens", "test/accuracy", "llm/prompt_tokens"),
            panels.BarPlot(title="Against the TF-IDF baseline", metrics=["test/macro_f1", "baseline/linear/macro_f1"]),
            panels.LinePlot(title="Loss", x="trainer/global_step", y=["train/loss", "val/loss"]),
        ],
    }
    sections = [workspaces.Section(name=name, panels=plots, is_open=True) for name, plots in panels_by_section.items()]
    return workspaces.Workspace(entity=entity, project=project, name="textpare", sections=sections)


def save_dashboard(target: str) -> str:
    """Save the dashboard in the W&B project `ENTITY/PROJECT`, and return its URL."""
    entity, _, project = target.partition("/")
    require(entity and project, "--dashboard takes ENTITY/PROJECT, such as my-team/textpare.")
    workspace = dashboard(entity, project)

    import wandb

    logged_in = wandb.setup().settings.mode == "online" and wandb.login(prompt=False, verify=False)
    require(logged_in, "Saving a dashboard needs W&B online. Run `wandb login` first.")
    try:
        return str(workspace.save().url)
    except Exception as error:  # the client's own errors, and those of its HTTP library
        raise TextpareError(f"W&B did not save the dashboard ({first_line(error)}).") from error
