"""Feature columns on two tables, against scikit-learn, and with columns of noise beside the real ones."""

from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.runs import Run, paired, parse_flags, table_header, table_row

# By dataset, the columns that are no features, besides the text and the label.
OTHER_COLUMNS = {"clothing": ["Title"], "petfinder": ["RescuerID"]}
GROUP_COLUMNS = {"petfinder": "RescuerID"}
FOLDS = 5
NOISE_CATEGORY_SIZES = (2, 5, 20, 100, 500)


def read_splits(flags: Namespace, name: str) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Return the training and the test rows that have a text, and the names of the feature columns."""
    frames = [pd.read_parquet(flags.data / name / f"{split}.parquet") for split in ("train", "test")]
    train, test = (frame[frame.text.str.strip() != ""] for frame in frames)
    return train, test, [column for column in train if column not in ("text", "label", *OTHER_COLUMNS[name])]


def noise_columns(row_count: int, seed: int) -> dict[str, np.ndarray]:
    generator = np.random.default_rng(seed)
    columns: dict[str, np.ndarray] = {}
    for size in NOISE_CATEGORY_SIZES:
        columns[f"noise_number_{size}"] = generator.normal(size=row_count)
        columns[f"noise_category_{size}"] = np.char.add("c", generator.integers(size, size=row_count).astype(str))
    return columns


def fit_textpare(folder: Path, preset: str, train: pd.DataFrame, test: pd.DataFrame, **data: object) -> Run:
    folder.parent.mkdir(parents=True, exist_ok=True)
    files = {split: folder.with_name(f"{folder.name}-{split}.parquet") for split in ("train", "test")}
    train.to_parquet(files["train"], index=False)
    test.to_parquet(files["test"], index=False)
    return Run.fit(folder, preset, "--trainer.precision=32-true", **files, **data)


def scikit_learn_answers(train: pd.DataFrame, test: pd.DataFrame, features: list[str]) -> dict[str, Any]:
    """Return the answers of a linear SVM on TF-IDF and the columns, and of trees on its text scores and the columns."""
    from sklearn.compose import ColumnTransformer
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.model_selection import cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler
    from sklearn.svm import LinearSVC

    numbers = list(train[features].select_dtypes("number"))
    categories = [name for name in features if name not in numbers]
    tf_idf = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    parts = [
        ("text", tf_idf, "text"),
        ("numbers", StandardScaler(), numbers),
        ("categories", OneHotEncoder(handle_unknown="ignore"), categories),
    ]
    linear = make_pipeline(ColumnTransformer(parts), LinearSVC(random_state=0)).fit(train, train.label)

    def with_text_scores(frame: pd.DataFrame, scores: np.ndarray) -> pd.DataFrame:
        by_name = {f"score_{index}": column for index, column in enumerate(scores.reshape(len(frame), -1).T)}
        return frame[features].astype(dict.fromkeys(categories, "category")).assign(**by_name)

    text_model = make_pipeline(tf_idf, LinearSVC(random_state=0))
    held_out_scores = cross_val_predict(text_model, train.text, train.label, method="decision_function")
    test_scores = text_model.fit(train.text, train.label).decision_function(test.text)
    trees = HistGradientBoostingClassifier(random_state=0).fit(with_text_scores(train, held_out_scores), train.label)
    return {
        "ColumnTransformer": linear.predict(test),
        "boosted trees": trees.predict(with_text_scores(test, test_scores)),
    }


def tables(flags: Namespace) -> None:
    """Score each way on the test rows, and give the model's paired difference from it. --only takes presets."""
    for preset in flags.only or ["classifier"]:
        for name in OTHER_COLUMNS:
            train, test, features = read_splits(flags, name)
            folder = flags.runs / "columns" / f"{name}-{preset}"
            data = {"group_column": GROUP_COLUMNS.get(name, "null")}
            run = fit_textpare(folder, preset, train, test, feature_columns=",".join(features), **data)
            train_noise = noise_columns(len(train), seed=0)
            noisy_run = fit_textpare(
                folder.with_name(f"{folder.name}-noise"),
                preset,
                train.assign(**train_noise),
                test.assign(**noise_columns(len(test), seed=1)),
                feature_columns=",".join([*features, *train_noise]),
                **data,
            )
            others = {
                "text alone": run.column("text_alone"),
                "columns alone": run.column("columns_alone"),
                "with ten columns of noise": noisy_run.column("prediction"),
                **{title: list(answers) for title, answers in scikit_learn_answers(train, test, features).items()},
            }
            print_comparison(f"{name}, {preset}", run.column("label"), run.column("prediction"), others)


def folds(flags: Namespace) -> None:
    """Compare the same models by five-fold cross-validation on the training rows. --only takes datasets."""
    from sklearn.model_selection import GroupKFold

    for name in flags.only or OTHER_COLUMNS:
        rows, _, features = read_splits(flags, name)
        data = {"group_column": GROUP_COLUMNS.get(name, "null"), "feature_columns": ",".join(features)}
        groups = rows[GROUP_COLUMNS.get(name, "text")]
        columns: dict[str, list[str]] = defaultdict(list)
        for fold, (train_indices, test_indices) in enumerate(GroupKFold(FOLDS).split(rows, groups=groups)):
            train = rows.iloc[train_indices]
            test = rows.iloc[test_indices]
            run = fit_textpare(flags.runs / "columns" / f"{name}-fold-{fold}", "classifier", train, test, **data)
            for title in ("label", "prediction", "no_network"):
                columns[title] += run.column(title)
            for title, answers in scikit_learn_answers(train, test, features).items():
                columns[title] += list(answers)
        print_comparison(f"{name}, cross-validated", columns.pop("label"), columns.pop("prediction"), columns)


def print_comparison(title: str, truth: list[str], answers: list[str], others: dict[str, list[str]]) -> None:
    print(f"\n{title}: {len(truth):,} rows\n")
    table_header("Model", "Macro-F1", "textpare minus this", "Accuracy", "textpare minus this")
    table_row("textpare", paired("macro_f1", truth, answers), "", paired("accuracy", truth, answers), "")
    for other_title, other in others.items():
        cells = []
        for metric in ("macro_f1", "accuracy"):
            cells += [paired(metric, truth, other), paired(metric, truth, answers, other)]
        table_row(other_title, *cells)


if __name__ == "__main__":
    STUDIES = {study.__name__: study for study in (tables, folds)}
    FLAGS = parse_flags(__doc__, STUDIES)
    STUDIES[FLAGS.study](FLAGS)
