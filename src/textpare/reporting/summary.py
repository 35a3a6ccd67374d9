"""The closing summary of a fit or a test."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from textpare.reporting.runs import TITLES, by_label
from textpare.reporting.tables import Table
from textpare.resources import ResourceTracker

_MOST_TAGS, _MOST_CHANGES = 30, 12
_NEARLY_ALWAYS = 0.9
_METHODS = {
    "against": "the other model",
    "full": "no cascade",
    "network": "network alone",
    "teacher": "teacher alone",
    "linear": "linear baseline",
    "embedding": "embeddings alone",
    "no_llm": "no-LLM baseline",
    "flat": "flat prompt",
    "constant": "constant answer",
    "free": "training-free",
    "best_fixed": "best fixed policy",
    "first": "first candidate",
    "oracle": "per-row oracle",
}


def summary(
    metrics: Mapping[str, float], tracker: ResourceTracker, run: Path | str, folder: Path, notes: Sequence[str] = ()
) -> str:
    where = f"{'Run folder' if folder == run else 'Results'}: {folder}"
    return "\n".join([*notes, *score_lines(metrics), "", *resource_lines(tracker), where, next_command(run)])


def program() -> str:
    return "python cli.py" if Path(sys.argv[0]).name == "cli.py" else "textpare"


def next_command(run: Path | str) -> str:
    return f"Next: {program()} predict --run {shlex.quote(str(run))} --input new.csv --output predictions.csv"


def score_lines(metrics: Mapping[str, float]) -> list[str]:
    split = "test" if "test/rows" in metrics else "val"
    if f"{split}/rows" not in metrics:
        return []
    shown = [name for name in TITLES if f"{split}/{name}" in metrics]
    tables = [[name] for name in shown] if "bleu" in shown else [shown]
    lines = [
        f"On {metrics[f'{split}/rows']:,.0f} {'test' if split == 'test' else 'validation'} rows, with 95% intervals:"
    ]
    lines += [line for table in tables for line in _scores(metrics, split, table)]
    if flagged := metrics[f"{split}/flagged_rows"]:
        lines.append(f"{flagged:,.0f} rows have a status other than ok; they are counted, with their fallback answers.")
    if f"{split}/micro_f1" in metrics:
        lines += ["", by_label(metrics, split, "tag", _MOST_TAGS).as_text(), ""]
    return lines + _against(metrics, shown[0]) + _acceptance(metrics)


def resource_lines(tracker: ResourceTracker) -> list[str]:
    report = tracker.report()
    phases = ", ".join(f"{name} {phase['seconds']:.1f}" for name, phase in report["phases"].items())
    memory = f"Peak memory: {report['peak_rss_mb']:,.0f} MiB"
    if "peak_gpu_reserved_mb" in report:
        allocated, reserved = report["peak_gpu_allocated_mb"], report["peak_gpu_reserved_mb"]
        memory += f"; GPU {allocated:,.0f} MiB allocated, {reserved:,.0f} reserved"
    lines = [f"Time: {report['seconds']:.1f} s ({phases})", memory]
    if tracker.llm:
        lines.append("LLM: " + ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in tracker.llm.items()))
    return lines


def _scores(metrics: Mapping[str, float], split: str, shown: list[str]) -> list[str]:
    main = shown[0]

    def spread(key: str, sign: str = "") -> str:
        return f"{metrics[key]:{sign}.4f} [{metrics[key + '_low']:{sign}.4f}, {metrics[key + '_high']:{sign}.4f}]"

    def row(title: str, prefix: str, difference: str) -> str:
        others = "".join(f"{metrics[f'{prefix}/{name}']:<10.4f}" for name in shown[1:])
        return f"  {title:<18}{spread(f'{prefix}/{main}'):<30}{others}{difference}".rstrip()

    baselines = [name for name in _METHODS if f"baseline/{name}/{main}" in metrics]
    if "teacher" in baselines and "network" not in baselines:  # `fast`, whose model is the teacher
        baselines.remove("teacher")
    titles = "".join(f"{TITLES[name]:<10}" for name in shown[1:])
    lines = [
        f"  {'':<18}{TITLES[main]:<30}{titles}{'the model minus this' * bool(baselines)}".rstrip(),
        row("the model (blend)" if "blend/teacher" in metrics else "the model", split, ""),
        *(row(_METHODS[name], f"baseline/{name}", spread(f"difference/{name}/{main}", "+")) for name in baselines),
    ]
    for cheap, part in (("no_llm", "LLM"), ("teacher", "network"), ("linear", "network")):
        if cheap in baselines and (part == "LLM" or "network" in baselines):
            untried = part == "LLM" and "flat" not in baselines and not metrics.get("cascade/llm_share")
            verdict = _verdict(metrics, f"difference/{cheap}/{main}", part, _METHODS[cheap])
            lines.append("The LLM was not tried." if untried else verdict)
            break
    for stage, name in (("network", "network"), ("llm", "LLM")):
        if f"cascade/{stage}_share" in metrics and "full" in baselines:
            lines.append(
                f"The cascade sends {metrics[f'cascade/{stage}_share']:.1%} of these rows to the {name}. Against "
                f"sending all, that changes {TITLES[main]} by {spread(f'difference/full/{main}', '+')}."
            )
    return lines + (_policy_faults(metrics, split) if "constant" in baselines else [])


def _policy_faults(metrics: Mapping[str, float], split: str) -> list[str]:
    metric, sign = ("mse", -1) if f"{split}/mse" in metrics else ("accuracy", 1)
    faults = [
        f"loses to the {_METHODS[name]}"
        + (", though within noise" if max(sign * metrics[f"{key}_{end}"] for end in ("low", "high")) >= 0 else "")
        for name in ("flat", "constant")
        if sign * metrics.get(key := f"difference/{name}/{metric}", 0) < 0
    ]
    if (share := metrics[f"{split}/one_answer_share"]) >= _NEARLY_ALWAYS:
        faults.append(f"gives much the same answer for {share:.0%} of the rows")
    advice = (
        "Try --data.groups summed --data.calibrate true --data.grouping balanced --data.within true. If those are on, "
        "use --data.policy flat, or --config icl."
    )
    return [f"This policy {'; it '.join(faults)}. {advice}"] if faults else []


def _verdict(metrics: Mapping[str, float], key: str, part: str, cheap: str) -> str:
    gain, low, high = metrics[key], metrics[f"{key}_low"], metrics[f"{key}_high"]
    if key.endswith("mse"):
        gain, low, high = -gain, -high, -low
    if low > 0:
        return f"The {part} helps: the model beats the {cheap} by more than noise."
    if high < 0:
        return f"The {part} adds nothing here: the model is worse than the {cheap}."
    if gain <= 0:
        return f"The {part} adds nothing here: the {cheap} does as well."
    return f"The {part} adds nothing that these rows can show: its gain over the {cheap} is within noise."


def _against(metrics: Mapping[str, float], main: str) -> list[str]:
    if (key := f"difference/against/{main}") not in metrics:
        return []
    low, high = sorted(metrics[f"{key}_{end}"] * (-1 if main == "mse" else 1) for end in ("low", "high"))
    verdict = (
        "This model is better"
        if low > 0
        else "The other is better"
        if high < 0
        else "These rows cannot tell the two apart"
    )
    lines = [
        f"{verdict}. {metrics['against/only_this_right']:,.0f} rows are right only here, and "
        f"{metrics['against/only_other_right']:,.0f} only there: see disagreements.csv among the results."
    ]
    keys = sorted(
        (key for key in metrics if key.startswith("against/class/") and key.endswith("/f1")),
        key=lambda key: -abs(metrics[key]),
    )
    rows = [
        [key[14:-3], "{:+.3f} [{:+.3f}, {:+.3f}]".format(*(metrics[key + end] for end in ("", "_low", "_high")))]
        for key in keys[:_MOST_CHANGES]
    ]
    rest = [[f"and {len(keys) - len(rows):,} smaller, in metrics.json", ""]] * (len(keys) > len(rows))
    return lines + (["", Table(["label", "F1, this model minus the other"], rows + rest).as_text(), ""] if rows else [])


def _acceptance(metrics: Mapping[str, float]) -> list[str]:
    lines, which = [], "rows" if "test/rows" in metrics else "held-out rows"
    for prefix in sorted(
        key.removesuffix("/rows") for key in metrics if key.startswith("accept/") and key.endswith("/rows")
    ):
        aim = f"Aiming at {prefix.removeprefix('accept/')}% precision"
        if rows := metrics[f"{prefix}/rows"]:
            lines.append(
                f"{aim}, --min_confidence {metrics[f'{prefix}/threshold']:g} accepts {rows:,.0f} {which} "
                f"({metrics[f'{prefix}/share']:.0%}), of which {metrics[f'{prefix}/precision']:.1%} are right."
            )
        elif f"{prefix}/rows_needed" in metrics:
            lines.append(
                f"{aim}, {metrics[f'{prefix}/held_out_rows']:,.0f} held-out rows are too few to promise a threshold: "
                f"it would take about {metrics[f'{prefix}/rows_needed']:,.0f}."
            )
        elif f"{prefix}/threshold" in metrics:
            lines.append(f"{aim}, --min_confidence {metrics[f'{prefix}/threshold']:g} accepts none of these rows.")
        else:
            lines.append(f"{aim}, no threshold can be promised on the held-out rows that this model had.")
    return lines
