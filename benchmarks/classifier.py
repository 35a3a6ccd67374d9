"""The classifier preset against the TF-IDF baseline, the paper's recipes, and chance."""

import random
from argparse import Namespace
from typing import Any

import numpy as np
import pyarrow.parquet as pq

import textpare
from benchmarks.runs import Run, paired, parse_flags, table_header, table_row

SETS: dict[str, dict[str, Any]] = {
    "imdb": {},
    "20news": {},
    "bbc": {},
    "agnews": {"max_train_rows": 3000, "max_validation_rows": 500},
    "enron_spam": {"max_train_rows": 2000, "max_validation_rows": 500, "max_test_rows": 2000},
}
PARTS = {"linear": "TF-IDF baseline", "teacher": "Linear model", "network": "Network"}  # by their names as baselines
PAPER_IMDB = "first+last+adjectives:10+adverbs:5"


def default_run(flags: Namespace, name: str) -> Run:
    return Run.fit(flags.runs / name, "classifier", train=flags.data / name, resplit=True, **SETS[name])


def sets(flags: Namespace) -> None:
    """Macro-F1 on each set's own 80/10/10."""
    gains = []
    table_header("Dataset", "Test rows", *PARTS.values(), "textpare", "Minus TF-IDF", "Minus the linear model", "Sent")
    for name in flags.only or SETS:
        run = default_run(flags, name)
        parts = (f"{run.metrics[f'baseline/{part}/macro_f1']:.3f}" for part in ("linear", "teacher"))
        differences = (run.figure(f"difference/{part}/macro_f1", "+") for part in ("linear", "teacher"))
        table_row(
            name,
            f"{run.metrics['test/rows']:,}",
            *parts,
            run.figure("baseline/network/macro_f1"),
            run.figure("test/macro_f1"),
            *differences,
            f"{run.metrics['cascade/network_share']:.1%}",
        )
        gains.append(run.metrics["difference/linear/macro_f1"])
    print(f"\nMean gain over the TF-IDF baseline: {np.mean(gains):+.4f}")


def blanks(flags: Namespace) -> None:
    """20news with a tenth of its blank texts among the test rows, as the paper has them."""
    run = default_run(flags, "20news")
    rows = pq.read_table(flags.data / "20news").to_pylist()
    labels = sorted(row["label"] for row in rows if not row["text"].strip())[::10]
    (guess,) = textpare.load(run.folder).predict([""])
    table_header("Method", f"Macro-F1 with {len(labels)} blank rows added")
    for part, title in (PARTS | {"prediction": "textpare"}).items():
        answers = run.column(part) + [guess.baselines.get(part, guess.prediction)] * len(labels)
        figure = paired("macro_f1", run.column("label") + labels, answers)
        table_row(title, figure)


def recipes(flags: Namespace) -> None:
    """The network alone on 2,000 IMDB rows, trained to the end whatever it adds to the linear model."""
    sizes = {"max_train_rows": 2000, "max_validation_rows": 250, "max_test_rows": 1500}
    whole = {"refit": False, "stop_early": False}
    runs = {}
    table_header("Recipe", "Network alone", "`evidence` minus the recipe", "textpare")
    for recipe in ("evidence", "head", PAPER_IMDB):
        folder = flags.runs / f"imdb2000-{recipe.partition('+')[0]}"
        run = Run.fit(folder, "classifier", train=flags.data / "imdb", resplit=True, recipe=recipe, **whole, **sizes)
        runs[recipe] = run
        gain = paired("macro_f1", run.column("label"), runs["evidence"].column("network"), run.column("network"))
        table_row(
            f"`{recipe}`",
            run.figure("baseline/network/macro_f1"),
            "" if recipe == "evidence" else gain,
            run.figure("test/macro_f1"),
        )


def shuffled(flags: Namespace) -> None:
    """Whether a linear model can read shuffled labels back from the texts that they were used to minimize."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.model_selection import cross_val_score
    from sklearn.svm import LinearSVC

    from textpare.context.minimizer import Minimizer
    from textpare.context.recipe import Recipe
    from textpare.data.batch import Batch
    from textpare.data.example import Example
    from textpare.linear.trainer import LinearTrainer
    from textpare.networks.pretrained import DEFAULT_BACKBONE, load_tokenizer
    from textpare.tasks.classes import Classification
    from textpare.text.budget import Budget

    minimizer = Minimizer(Recipe.parse("evidence"), Budget(load_tokenizer(DEFAULT_BACKBONE).backend_tokenizer, 64))
    table_header("Dataset", "Chance", "The default", "`words` forced", "`words` forced, not cross-fitted")
    for name in flags.only or ["imdb", "20news"]:
        rows = {
            row["text"]: row["label"] for row in pq.read_table(flags.data / name).to_pylist() if row["text"].strip()
        }
        texts = random.Random(0).sample(sorted(rows), 2000)
        classes = sorted(set(rows.values()))
        labels = [rows[text] for text in texts]
        figures = []
        for mode, cross_fitted, shuffles in ((None, True, 5), ("words", True, 1), ("words", False, 1)):
            scores = []
            for seed in range(shuffles):
                shuffled_labels = np.random.default_rng(seed).permutation(labels).tolist()
                trainer = LinearTrainer(Batch.of(list(map(Example, texts, shuffled_labels))), Classification(classes))
                fitted, cross_fit = minimizer.with_evidence(trainer, trainer.fit_evidence_member(), mode)
                minimized = fitted.minimize(texts, cross_fit=cross_fit if cross_fitted else None)
                features = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit_transform(minimized)
                scores.append(cross_val_score(LinearSVC(), features, trainer.targets).mean())
            score_range = f" ({min(scores):.3f} to {max(scores):.3f})" if shuffles > 1 else ""
            figures.append(f"{np.mean(scores):.3f}{score_range}")
        table_row(name, f"{1 / len(classes):.3f}", *figures)


if __name__ == "__main__":
    STUDIES = {"sets": sets, "blanks": blanks, "recipes": recipes, "shuffled": shuffled}
    FLAGS = parse_flags(__doc__, STUDIES)
    STUDIES[FLAGS.study](FLAGS)
