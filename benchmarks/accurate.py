"""The preset `accurate`: how its backbone and settings compare with others, and what it gains over the default."""

import time
from argparse import Namespace
from functools import partial
from typing import Any

import numpy as np

import textpare
from benchmarks.cascade import (
    DATASETS,
    ROWS,
    fit,
    mean_gain,
    read_test_rows,
    shuffled_distinct_rows,
    timed_pass,
    write_jsonl,
    write_rows,
)
from benchmarks.peers import kept
from benchmarks.runs import Run, paired, parse_flags, read_jsonl, table_header, table_row
from textpare.runs.run_folder import RunFolder
from textpare.tasks.classes import Classification

MPNET = "sentence-transformers/all-mpnet-base-v2"
# Each trial's flags, on top of the preset `classifier`, and its datasets. A base-sized encoder takes many minutes.
ALL_THREE = ("imdb", "20news", "banking77")
TRIALS = {
    "MiniLM": ([], ALL_THREE),
    "MiniLM-longer": (["--data.predict_tokens=256"], ("imdb", "20news")),
    "e5-small": (["--model.backbone=intfloat/e5-small-v2"], ALL_THREE),
    "mpnet": ([f"--model.backbone={MPNET}"], ALL_THREE),
    "mpnet-longer": ([f"--model.backbone={MPNET}", "--data.predict_tokens=256"], ("imdb", "20news")),
    "roberta": (["--model.backbone=FacebookAI/roberta-base"], ("imdb", "banking77")),
    "ModernBERT": (["--model.backbone=answerdotai/ModernBERT-base"], ("imdb", "banking77")),
    "mpnet-all-layers": ([f"--model.backbone={MPNET}", "--model.freeze=null"], ("banking77",)),
    "mpnet-3-epochs": ([f"--model.backbone={MPNET}", "--trainer.max_epochs=3"], ("banking77",)),
}
TRIAL_ROWS = 1_000
TOGETHER = ("mpnet", "e5-small")  # the trials whose probabilities are averaged
SCORE_TRIALS = {  # on top of the preset `accurate`
    "rate": ["--model.learning_rate=1e-4"],
    "rate-all-layers": ["--model.learning_rate=1e-4", "--model.freeze=null"],
}
STOCK_ROWS = 128  # that the stock pipeline is timed on


def fit_trial(flags: Namespace, trial: str, name: str) -> Run:
    """Fit on the usual sample of a dataset, and score on training rows that are not in it."""
    folder = write_rows(flags, name)
    unused_rows = shuffled_distinct_rows(flags.data / name / "train.parquet")[ROWS:]
    write_jsonl(folder / "unused.jsonl", unused_rows[:TRIAL_ROWS])
    trial_flags, _ = TRIALS[trial]
    return Run.fit(
        flags.runs / "accurate" / f"{name}-{trial}",
        "classifier",
        "--trainer.precision=32-true",
        *trial_flags,
        train=folder / "train.jsonl",
        test=folder / "unused.jsonl",
        stop_early="false",
    )


def trials(flags: Namespace) -> None:
    """Compare backbones and settings with the default, on rows that are no test rows. --only takes trials."""
    table_header("Trial", *ALL_THREE)
    for trial in flags.only or TRIALS:
        cells = dict.fromkeys(ALL_THREE, "")
        for name in TRIALS[trial][1]:
            run = fit_trial(flags, trial, name)
            default_answers = None if trial == "MiniLM" else fit_trial(flags, "MiniLM", name).column("prediction")
            cells[name] = paired("macro_f1", run.column("label"), run.column("prediction"), default_answers)
        table_row(trial, *cells.values())


def several(flags: Namespace) -> None:
    """Compare the mean probabilities of two trials' models with the default, on the rows of `trials`."""
    cells = []
    for name in ALL_THREE:
        default = fit_trial(flags, "MiniLM", name)
        models = [textpare.load(fit_trial(flags, trial, name).folder) for trial in TOGETHER]
        total = np.zeros((len(default.rows), len(models[0].labels)))
        for model in models:
            total += [list(answer.probabilities.values()) for answer in model.predict(default.column("text"))]
        answers = [models[0].labels[index] for index in total.argmax(axis=1)]
        cells.append(paired("macro_f1", default.column("label"), answers, default.column("prediction")))
    table_header("Trial", *ALL_THREE)
    table_row(" and ".join(TOGETHER), *cells)


def stock_speed(texts: list[str]) -> dict[str, Any]:
    """Time the backbone in transformers' own pipeline, at up to 512 tokens, in the better of two batch sizes."""
    from transformers import pipeline

    classify = pipeline("text-classification", MPNET, device="cpu")  # whose untrained head is as quick as any
    classify(texts[:2], truncation=True, max_length=512)
    by_length = sorted(texts, key=len)  # so that its batches have little padding
    speeds = []
    for batch_size in (1, 16):
        start = time.perf_counter()
        classify(by_length, truncation=True, max_length=512, batch_size=batch_size)
        speeds.append(len(texts) / (time.perf_counter() - start))
    return {"speed": max(speeds)}


def gains(flags: Namespace) -> None:
    """Compare `accurate` with the default on the test rows of five datasets, and its speed with a stock pipeline's."""
    results: dict[str, dict[str, Any]] = {"accurate": {}, "default": {}}
    table_header("Dataset", "Macro-F1", "Minus the default", "Fit s", "Documents a second", "Stock pipeline")
    for name in flags.only or DATASETS:
        folder = write_rows(flags, name)
        rows = read_test_rows(folder)
        truth = [row["label"] for row in rows]
        for route, by_dataset in results.items():
            fit_seconds = fit(flags, folder, route)
            timed = kept(folder / f"{route}-pass.json", partial(timed_pass, flags, folder, route))
            f1 = Classification().metrics(truth, timed["answers"])["macro_f1"]
            by_dataset[name] = timed | {"fit": fit_seconds, "truth": truth, "f1": f1}
        stock = kept(folder / "stock.json", partial(stock_speed, [row["text"] for row in rows[:STOCK_ROWS]]))

        accurate = results["accurate"][name]
        table_row(
            name,
            paired("macro_f1", truth, accurate["answers"]),
            paired("macro_f1", truth, accurate["answers"], results["default"][name]["answers"]),
            f"{accurate['fit']:.0f}",
            f"{len(rows) / accurate['seconds']:.1f}",
            f"{stock['speed']:.1f}",
        )
    print(f"\nMean gain: {mean_gain(results['accurate'], results['default'])}")


def scores(flags: Namespace) -> None:
    """Compare the two presets' mean squared error on STS-B."""
    default, accurate = (
        Run.fit(flags.runs / "accurate" / f"stsb-{preset}", preset, train=flags.data / "stsb")
        for preset in ("classifier", "accurate")
    )
    difference = paired("mse", accurate.column("label"), accurate.column("prediction"), default.column("prediction"))
    table_header("`accurate`", "The default", "Difference", "Fit s")
    table_row(
        accurate.figure("test/mse"), default.figure("test/mse"), difference, f"{accurate.resources['seconds']:.0f}"
    )


def score_trials(flags: Namespace) -> None:
    """Compare other settings with those of `accurate`, on STS-B's validation rows. --only takes trials."""

    def validation_rows(trial: str, *trial_flags: str) -> list[dict[str, Any]]:
        run = Run.fit(flags.runs / "accurate" / f"stsb-{trial}", "accurate", *trial_flags, train=flags.data / "stsb")
        return read_jsonl(RunFolder(run.folder).held_out)

    rows = validation_rows("accurate")
    truth = [row["label"] for row in rows]
    preset_answers = [row["prediction"] for row in rows]
    table_header("Trial", "Validation MSE", "Minus the preset's")
    table_row("the preset", paired("mse", truth, preset_answers), "")
    for trial in flags.only or SCORE_TRIALS:
        answers = [row["prediction"] for row in validation_rows(trial, *SCORE_TRIALS[trial])]
        table_row(trial, paired("mse", truth, answers), paired("mse", truth, answers, preset_answers))


if __name__ == "__main__":
    STUDIES = {study.__name__: study for study in (trials, several, gains, scores, score_trials)}
    FLAGS = parse_flags(__doc__, STUDIES)
    FLAGS.runs = FLAGS.runs.resolve()
    STUDIES[FLAGS.study](FLAGS)
