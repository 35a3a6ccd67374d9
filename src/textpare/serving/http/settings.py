"""What `serve` was told, in a form that reaches its worker processes."""

import os
from dataclasses import dataclass, field
from typing import Any

TOKEN = "TEXTPARE_TOKEN"
METRICS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"


@dataclass(frozen=True)
class Settings:
    """`defaults` are `predict`'s options, for a request that leaves them out. The limits are each worker's."""

    run: str
    defaults: dict[str, Any]
    locations: dict[str, Any] = field(default_factory=dict)
    max_bytes: int = 4 * 2**20
    max_texts: int = 1000
    max_waiting: int = 128


def bearer_token() -> str:
    return os.environ.get(TOKEN, "").strip()
