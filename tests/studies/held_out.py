"""Run folders that hold only their held-out answers."""

from pathlib import Path

from tests.tiny import write_jsonl
from textpare.data.example import Example
from textpare.runs.run_folder import RunFolder

ROWS = [Example(f"row {index}", 0.0) for index in range(200)]


def run_with(name, wrong_rows, rows=ROWS):
    """Return a run whose held-out answers are off by 1 on `wrong_rows`, and else exact."""
    run = RunFolder(Path(name))
    run.held_out.parent.mkdir(parents=True)
    records = [
        {"text": row.text, "text_pair": None, "label": row.label, "prediction": float(row in wrong_rows)}
        for row in rows
    ]
    write_jsonl(run.held_out, records)
    return run
