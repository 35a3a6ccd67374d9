"""The settings of `serve`, in a form that reaches its worker processes."""

from dataclasses import dataclass, field
from typing import Any

METRICS_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"


@dataclass(frozen=True)
class Settings:
    """The model to serve, and the limits, which hold for each worker process by itself.

    Attributes:
        run: The model's folder, as `--run` takes it.
        defaults: `predict`'s options, for a request that leaves them out.
        locations: Where to find what the model names but does not hold, as in `textpare.load`.
        max_bytes: The largest body of a request.
        max_texts: The most texts in a request.
        max_waiting: The most requests that may wait for the model.
        keep_alive: The seconds for which an idle connection stays open.
        root_path: The prefix under which a proxy shows the routes.
    """

    run: str
    defaults: dict[str, Any]
    locations: dict[str, Any] = field(default_factory=dict)
    max_bytes: int = 4 * 2**20
    max_texts: int = 1000
    max_waiting: int = 128
    keep_alive: int = 75  # longer than the 60 of most load balancers
    root_path: str = ""
