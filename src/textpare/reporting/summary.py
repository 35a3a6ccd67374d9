"""Write the closing summary of a fit or a test: the scores, what they show, and the time and memory taken."""

import math
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from textpare.notices import WARNING
from textpare.reporting.intervals import format_metric
from textpare.reporting.labels import by_label, rare_label_lines
from textpare.reporting.runs import TITLES, is_of_classifier, rows_title, scored_split
from textpare.reporting.tables import Table
from textpare.reporting.thresholds import acceptance_lines
from textpare.resources import ResourceTracker
from textpare.tasks.kinds import metric_sign

Metrics = Mapping[str, float]

# Each baseline's name in metrics.json, and its title. The table of scores lists them in this order.
_BASELINE_TITLES = {
    "against": "the other model",
    "full": "no cascade",
    "no_llm": "without the LLM",
    "text_alone": "text alone",
    "columns_alone": "columns alone",
    "no_network": "no network",
    "network": "network alone",
    "teacher": "linear model",
    "linear": "TF-IDF baseline",
    "embedding": "embeddings alone",
    "flat": "flat prompt",
    "constant": "constant answer",
    "free": "training-free",
    "best_fixed": "best fixed policy",
    "first": "first candidate",
    "oracle": "per-row oracle",
}
_STAGE_TITLES = {"network": "network", "llm": "LLM"}
_PHASE_TITLES = {"teacher": "linear model"}  # where a phase's name in resources.json would not be understood

_SHOWN_TAGS = 30
_SHOWN_CLASSES = 10
_SHOWN_LABEL_CHANGES = 12
_NEARLY_ALWAYS = 0.9  # a policy that gives one answer to this share of the rows is warned of
_NEGLIGIBLE_GAIN = 0.01  # one point of F1 or accuracy, or a hundredth of an MSE
# By the rule of three, a gain that none of n rows shows may still be there for 3 in n, at 95% confidence.
_UNSEEN_ROWS = 3


def summary(
    metrics: Metrics, tracker: ResourceTracker, run: Path | str, folder: Path, notes: Sequence[str] = ()
) -> str:
    """Return the summary of the results in `folder`, which is the `run` itself or one evaluation of it."""
    location = f"Run folder: {folder}" if folder == run else f"Results: {folder}"
    return "\n".join([*notes, *score_lines(metrics), "", *resource_lines(tracker), location, next_command(run)])


def program() -> str:
    """Return the program's name, as the user started it."""
    return "python cli.py" if Path(sys.argv[0]).name == "cli.py" else "textpare"


def next_command(run: Path | str) -> str:
    return f"Next: {program()} predict --run {shlex.quote(str(run))} --input new.csv --output predictions.csv"


def score_lines(metrics: Metrics) -> list[str]:
    """Return the table of scores and the sentences about it, or no lines if no rows were scored."""
    split = scored_split(metrics)
    if f"{split}/rows" not in metrics:
        return []
    metric_names = [name for name in TITLES if f"{split}/{name}" in metrics]
    main_metric = metric_names[0]

    lines = [f"On {metrics[f'{split}/rows']:,.0f} {rows_title(metrics)} rows, with 95% intervals:"]
    if "bleu" in metric_names:  # each metric of written texts has its own oracle, and so its own table
        for name in metric_names:
            lines += _score_table(metrics, [name])
    else:
        lines += _score_table(metrics, metric_names)
    lines += _comparison_with_fit(metrics, metric_names)
    lines += _unfair_row_warnings(metrics)
    lines += _costly_stage_verdict(metrics, main_metric)
    lines += _column_verdict(metrics, main_metric)
    lines += _cascade_shares(metrics, main_metric)
    lines += _policy_faults(metrics, main_metric)

    flagged_rows = metrics[f"{split}/flagged_rows"]
    if flagged_rows:
        lines.append(
            f"{flagged_rows:,.0f} rows have a status other than ok; they are counted, with their fallback answers."
        )
    if "micro_f1" in metric_names:
        lines += ["", by_label(metrics, "tag", _SHOWN_TAGS).as_text(), ""]
    elif "macro_f1" in metric_names:
        lines += ["", by_label(metrics, "class", _SHOWN_CLASSES).as_text(), ""]
    lines += rare_label_lines(metrics)
    return lines + _comparison_with_other_model(metrics, main_metric) + acceptance_lines(metrics)


def resource_lines(tracker: ResourceTracker) -> list[str]:
    report = tracker.report()
    phases = [f"{_PHASE_TITLES.get(name, name)} {phase['seconds']:.1f}" for name, phase in report["phases"].items()]
    memory = f"Peak memory: {report['peak_rss_mb']:,.0f} MiB"
    if "peak_gpu_reserved_mb" in report:
        allocated = report["peak_gpu_allocated_mb"]
        reserved = report["peak_gpu_reserved_mb"]
        memory += f"; GPU {allocated:,.0f} MiB allocated, {reserved:,.0f} reserved"
    lines = [f"Time: {report['seconds']:.1f} s ({', '.join(phases)})", memory]
    if tracker.llm:
        counts = [f"{count:,} {name.replace('_', ' ')}" for name, count in tracker.llm.items()]
        lines.append(f"LLM: {', '.join(counts)}")
    return lines


def _baselines(metrics: Metrics, metric: str) -> list[str]:
    """Return the names of the baselines that are worth showing beside the model."""
    names = [name for name in _BASELINE_TITLES if f"baseline/{name}/{metric}" in metrics]
    if "network" not in names:  # with `fast`, these are the model itself or its text alone
        names = [name for name in names if name not in ("teacher", "no_network")]
    return names


def _score_table(metrics: Metrics, metric_names: Sequence[str]) -> list[str]:
    """Tabulate the model and its baselines. The first metric gets intervals, and the paired differences."""
    main_metric, *other_metrics = metric_names
    baselines = _baselines(metrics, main_metric)

    def line(title: str, main_cell: str, other_cells: Sequence[str], difference: str) -> str:
        others = "".join(f"{cell:<10}" for cell in other_cells)
        return f"  {title:<18}{main_cell:<30}{others}{difference}".rstrip()

    def method_line(title: str, prefix: str, difference: str) -> str:
        other_cells = [f"{metrics[f'{prefix}/{name}']:.4f}" for name in other_metrics]
        return line(title, format_metric(metrics, f"{prefix}/{main_metric}", ".4f"), other_cells, difference)

    difference_title = "difference (model - baseline)" if baselines else ""
    lines = [
        line("", TITLES[main_metric], [TITLES[name] for name in other_metrics], difference_title),
        method_line("the model", scored_split(metrics), ""),
    ]
    for name in baselines:
        difference = format_metric(metrics, f"difference/{name}/{main_metric}", "+.4f")
        lines.append(method_line(_BASELINE_TITLES[name], f"baseline/{name}", difference))
    return lines


def _comparison_with_fit(metrics: Metrics, metric_names: Sequence[str]) -> list[str]:
    """Set the scores of new rows beside the fit's, and warn of those that are worse by more than noise."""
    split = scored_split(metrics)
    names = [name for name in metric_names[:2] if f"fit/{name}_low" in metrics]
    if not names:
        return []

    def margin(key: str) -> float:
        return (metrics[f"{key}_high"] - metrics[f"{key}_low"]) / 2

    fit_scores = ", ".join(f"{TITLES[name]} {format_metric(metrics, f'fit/{name}', '.4f')}" for name in names)
    lines = [f"In its fit, on {metrics['fit/rows']:,.0f} rows: {fit_scores}."]
    losses = []
    for name in names:
        before = metrics[f"fit/{name}"]
        now = metrics[f"{split}/{name}"]
        if metric_sign(name) * (before - now) > math.hypot(margin(f"fit/{name}"), margin(f"{split}/{name}")):
            losses.append(f"{TITLES[name]} has gone from {before:.3f} to {now:.3f}")
    if losses:
        lines.append(
            f"{WARNING} the score has fallen since the fit, by more than noise: {', and '.join(losses)}. "
            "`fit --data.from_run` updates the model with new rows."
        )
    return lines


def _unfair_row_warnings(metrics: Metrics) -> list[str]:
    split = scored_split(metrics)
    warnings = []
    if count := metrics.get(f"{split}/model_labelled_rows"):
        warnings.append(
            f"An LLM labelled {count:,.0f} of these rows, so the scores show agreement with it, and not how often the "
            "model is right. For that, label some random rows with `label`."
        )
    if count := metrics.get(f"{split}/chosen_rows"):
        warnings.append(
            f"A model chose {count:,.0f} of these rows, so the scores may not hold for the rest of the pile."
        )
    return warnings


def _gain_bounds(metrics: Metrics, baseline: str, metric: str) -> tuple[float, float]:
    """Return the ends of the 95% interval of the model's gain over a baseline, signed so that more is better."""
    key = f"difference/{baseline}/{metric}"
    low, high = sorted(metric_sign(metric) * metrics[f"{key}_{end}"] for end in ("low", "high"))
    return low, high


def _costly_stage_verdict(metrics: Metrics, metric: str) -> list[str]:
    """Say whether the last stage, the LLM or else the network, is worth having."""
    baselines = _baselines(metrics, metric)
    asks_llm = bool(metrics.get("cascade/llm_share"))
    if "no_llm" in baselines and asks_llm:
        return [_verdict(metrics, metric, "LLM", "no_llm", "the cheaper stages")]
    if "flat" in baselines and "no_llm" in baselines:
        return ["The model asks the LLM about none of these rows."]
    if "no_llm" in baselines and not is_of_classifier(metrics):
        return ["The LLM was not tried."]
    if "network" in baselines:
        if "no_network" in baselines:
            return [_verdict(metrics, metric, "network", "no_network", "its first stage")]
        for baseline in ("teacher", "linear"):
            if baseline in baselines:
                return [_verdict(metrics, metric, "network", baseline, f"the {_BASELINE_TITLES[baseline]}")]
    return []


def _verdict(metrics: Metrics, metric: str, stage: str, baseline: str, baseline_title: str) -> str:
    """Judge a stage by the model's gain over a baseline that lacks it.

    That it adds nothing is said only if the rows rule out any gain that matters.
    """
    low, high = _gain_bounds(metrics, baseline, metric)
    if low > 0:
        return f"The {stage} helps: the model beats {baseline_title} by more than noise."
    if high < 0:
        return f"The {stage} does harm here: the model is worse than {baseline_title} by more than noise."

    row_count = metrics[f"{scored_split(metrics)}/rows"]
    is_an_error = metric_sign(metric) < 0  # which is in the labels' units, so its gain is taken as a share of it
    unit = (metrics[f"baseline/{baseline}/{metric}"] or 1.0) if is_an_error else 1.0
    if max(high / unit, _UNSEEN_ROWS / row_count) <= _NEGLIGIBLE_GAIN:
        negligible = f"1% of the {TITLES[metric]}" if is_an_error else "1 point"
        return f"The {stage} adds nothing here: any gain over {baseline_title} is at most {negligible}."
    return f"These {row_count:,.0f} rows cannot tell whether the {stage} helps. More labelled rows could."


def _column_verdict(metrics: Metrics, metric: str) -> list[str]:
    """Say what the feature columns add to the text, and the text to them."""
    if f"difference/text_alone/{metric}" not in metrics:
        return []
    if metrics.get("cascade/llm_share"):  # the paired differences would include what the LLM adds
        both, text, columns = (
            metrics[f"baseline/{name}/{metric}"] for name in ("no_llm", "text_alone", "columns_alone")
        )
        return [
            f"Before the LLM, {TITLES[metric]} is {text:.4f} from the text, {columns:.4f} from the columns, and "
            f"{both:.4f} from both."
        ]

    def change(baseline: str) -> str:
        low, high = _gain_bounds(metrics, baseline, metric)
        doubt = ", within noise" if low <= 0 <= high else ""
        return format_metric(metrics, f"difference/{baseline}/{metric}", "+.4f") + doubt

    return [
        f"Adding the columns to the text changes {TITLES[metric]} by {change('text_alone')}. Adding the text to the "
        f"columns changes it by {change('columns_alone')}."
    ]


def _cascade_shares(metrics: Metrics, metric: str) -> list[str]:
    """Say how many of the rows reach each costly stage and, where it is known, what sparing the rest costs."""
    shares = [
        f"{metrics[f'cascade/{stage}_share']:.1%} of these rows to the {title}"
        for stage, title in _STAGE_TITLES.items()
        if f"cascade/{stage}_share" in metrics
    ]
    has_full_baseline = f"baseline/full/{metric}" in metrics
    if not shares or not (has_full_baseline or is_of_classifier(metrics)):
        return []
    sentence = f"The cascade sends {', and '.join(shares)}."
    if has_full_baseline:
        difference = format_metric(metrics, f"difference/full/{metric}", "+.4f")
        sentence += f" Against sending every row on, that changes {TITLES[metric]} by {difference}."
    return [sentence]


def _policy_faults(metrics: Metrics, main_metric: str) -> list[str]:
    """Warn of a decomposition policy that loses to a simpler way of answering, or nearly always answers the same."""
    split = scored_split(metrics)
    if f"{split}/one_answer_share" not in metrics:
        return []
    metric = "accuracy" if f"{split}/accuracy" in metrics else main_metric
    faults = []
    for baseline in ("flat", "constant"):
        if metric_sign(metric) * metrics.get(f"difference/{baseline}/{metric}", 0) < 0:
            _, most_gain = _gain_bounds(metrics, baseline, metric)
            doubt = ", though within noise" if most_gain >= 0 else ""
            faults.append(f"loses to the {_BASELINE_TITLES[baseline]}{doubt}")
    one_answer_share = metrics[f"{split}/one_answer_share"]
    if one_answer_share >= _NEARLY_ALWAYS:
        faults.append(f"gives much the same answer for {one_answer_share:.0%} of the rows")
    if not faults:
        return []
    advice = (
        "Try --data.groups summed --data.calibrate true --data.grouping balanced --data.within true. If those are on, "
        "use --data.policy flat, or --config icl."
    )
    return [f"This policy {'; it '.join(faults)}. {advice}"]


def _comparison_with_other_model(metrics: Metrics, metric: str) -> list[str]:
    """Say which model is better, for `test --against`, and list the labels on which the two differ the most."""
    if f"difference/against/{metric}" not in metrics:
        return []
    low, high = _gain_bounds(metrics, "against", metric)
    if low > 0:
        verdict = "This model is better"
    elif high < 0:
        verdict = "The other is better"
    else:
        verdict = "These rows cannot tell the two apart"
    sentence = (
        f"{verdict}. {metrics['against/only_this_right']:,.0f} rows are right only here, and "
        f"{metrics['against/only_other_right']:,.0f} only there: see disagreements.csv among the results."
    )

    prefix = "against/class/"
    keys = [key for key in metrics if key.startswith(prefix) and key.endswith("/f1")]
    if not keys:
        return [sentence]
    keys.sort(key=lambda key: -abs(metrics[key]))
    rows = [
        [key.removeprefix(prefix).removesuffix("/f1"), format_metric(metrics, key, "+.3f")]
        for key in keys[:_SHOWN_LABEL_CHANGES]
    ]
    if len(keys) > len(rows):
        rows.append([f"and {len(keys) - len(rows):,} smaller, in metrics.json", ""])
    return [sentence, "", Table(["label", "F1, this model minus the other"], rows).as_text(), ""]
