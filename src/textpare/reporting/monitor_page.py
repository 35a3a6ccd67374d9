"""Fill in monitor_page.html: what `monitor` found, as one page that needs no other file, script or network."""

from datetime import date

from textpare.reporting import charts
from textpare.reporting.monitored import Result, accuracy_sentence, figure_table, period_table, share_keys, verdict
from textpare.reporting.templates import render_template

_DRAWN_LABELS = 8


def render_monitored(result: Result) -> str:
    has_periods = "periods" in result
    confidence_chart = None
    if "confidence_histogram" in result:
        confidence_chart = charts.confidence_histograms(
            result.get("fit/confidence_histogram"), result["confidence_histogram"]
        )
    return render_template(
        "monitor_page.html",
        result=result,
        verdict=verdict(result),
        accuracy=accuracy_sentence(result),
        figures=figure_table(result),
        confidence_chart=confidence_chart,
        time_charts=_time_charts(result) if has_periods else {},
        periods=period_table(result) if has_periods else None,
    )


def _time_charts(result: Result) -> dict[str, str]:
    """Return the charts by their titles. A period of a few rows would make the largest swing, so it is left out."""
    periods = [period for period in result["periods"] if period["enough_rows"]] or result["periods"]
    starts = [date.fromisoformat(period["start"]) for period in periods]
    alarms = [start for start, period in zip(starts, periods, strict=True) if period["drift"]]
    label_keys = [key for key in share_keys(result) if key in periods[0]][:_DRAWN_LABELS]
    keys_by_title = {
        "Unfamiliar rows": ["unfamiliar_share"],
        "Mean confidence": ["confidence"],
        "Mean predicted score": ["mean"],
        "The labels' shares, by the model's probabilities": label_keys,
    }
    drawn = {}
    for title, keys in keys_by_title.items():
        if keys and keys[0] in periods[0]:
            series = {key.removeprefix("share/"): [period[key] for period in periods] for key in keys}
            in_fit = result.get(f"fit/{keys[0]}") if len(keys) == 1 else None
            drawn[title] = charts.over_time(starts, series, alarms, in_fit, is_share="share" in keys[0])
    return drawn
