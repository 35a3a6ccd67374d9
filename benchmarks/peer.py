"""What a user would write without textpare: `python peer.py PEER fit|predict ROWS.jsonl FOLDER [BACKBONE]`.

It imports nothing of textpare, so that it runs in the peers' own environment too.
"""

import json
import pickle
import sys
from functools import partial
from pathlib import Path
from typing import Any

EPOCHS = 2


def trainer(tokens: int, like_ours: bool, texts: list[str], labels: list[str], folder: Path, backbone: str) -> None:
    """The Trainer's defaults or, `like_ours`, our batch size, frozen weights and lack of dropout."""
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments

    classes, tokenizer = sorted(set(labels)), AutoTokenizer.from_pretrained(backbone)
    dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0} if like_ours else {}
    model = AutoModelForSequenceClassification.from_pretrained(backbone, id2label=dict(enumerate(classes)), **dropout)
    if like_ours:
        layers = model.base_model.encoder.layer
        for part in (model.base_model.embeddings, model.base_model.pooler, layers[: len(layers) // 2]):
            part.requires_grad_(False)
    ids = tokenizer(texts, truncation=True, max_length=tokens)["input_ids"]
    rows = [{"input_ids": row, "labels": classes.index(label)} for row, label in zip(ids, labels, strict=True)]
    arguments = TrainingArguments(
        str(folder),
        num_train_epochs=EPOCHS,
        per_device_train_batch_size=32 if like_ours else 8,
        bf16=torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False),
        save_strategy="epoch" if like_ours else "no",  # as we do
        report_to=[],
    )
    fitting = Trainer(model, arguments, train_dataset=rows, processing_class=tokenizer)
    seconds = fitting.train().metrics["train_runtime"]
    fitting.save_model(str(folder))
    (folder / "resources.json").write_text(json.dumps({"phases": {"training": {"seconds": seconds}}}))


def pipeline(tokens: int, texts: list[str], folder: Path) -> list[str]:
    import torch
    import transformers

    classify = transformers.pipeline(
        "text-classification", str(folder), batch_size=32 if torch.cuda.is_available() else 1
    )
    return [found["label"] for found in classify(texts, truncation=True, max_length=tokens)]


def fit_tfidf(texts: list[str], labels: list[str], folder: Path, _: str) -> None:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LinearSVC()).fit(texts, labels)
    (folder / "model.pickle").write_bytes(pickle.dumps(model))


def predict_tfidf(texts: list[str], folder: Path) -> list[str]:
    return list(pickle.loads((folder / "model.pickle").read_bytes()).predict(texts))


def _spaced(text: str) -> str:
    return " ".join("".join(one if one.isalnum() else f" {one} " for one in text.lower()).split())


def fit_fasttext(texts: list[str], labels: list[str], folder: Path, _: str) -> None:
    """Its five epochs at 0.1 learn nothing from so few rows; these are its tutorial's settings, with more epochs."""
    import fasttext

    lines = (f"__label__{label} {_spaced(text)}\n" for text, label in zip(texts, labels, strict=True))
    (folder / "train.txt").write_text("".join(lines), encoding="utf-8")
    fasttext.train_supervised(str(folder / "train.txt"), lr=1.0, epoch=100, thread=2).save_model(
        str(folder / "model.bin")
    )


def predict_fasttext(texts: list[str], folder: Path) -> list[str]:
    import fasttext

    found, _ = fasttext.load_model(str(folder / "model.bin")).predict(list(map(_spaced, texts)))
    return [label.removeprefix("__label__") for (label,) in found]


def fit_setfit(steps: int, texts: list[str], labels: list[str], folder: Path, backbone: str) -> None:
    """Its default trains on every pair of rows, which would take days here. With no steps it fits only its head."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(backbone)
    arguments = TrainingArguments(
        str(folder), max_steps=steps or -1, num_iterations=1, save_strategy="no", report_to="none"
    )
    fitting = Trainer(model, arguments, Dataset.from_dict({"text": texts, "label": labels}))
    if steps:
        fitting.train()
    else:
        fitting.train_classifier(texts, labels)
    model.save_pretrained(str(folder))


def predict_setfit(texts: list[str], folder: Path) -> list[str]:
    from setfit import SetFitModel

    return list(map(str, SetFitModel.from_pretrained(str(folder)).predict(texts)))


PEERS: dict[str, tuple[Any, Any]] = {
    "stock_full": (partial(trainer, 512, False), partial(pipeline, 512)),
    "stock_head": (partial(trainer, 64, False), partial(pipeline, 64)),
    "stock_like_ours": (partial(trainer, 64, True), None),
    "tfidf": (fit_tfidf, predict_tfidf),
    "fasttext": (fit_fasttext, predict_fasttext),
    "setfit": (partial(fit_setfit, 10), predict_setfit),
    "setfit_head": (partial(fit_setfit, 0), predict_setfit),
}


def main(peer: str, verb: str, source: str, target: str, backbone: str = "") -> None:
    with Path(source).open(encoding="utf-8") as file:
        rows, folder = [json.loads(line) for line in file], Path(target)
    texts, (fit, predict) = [row["text"] for row in rows], PEERS[peer]
    if verb == "fit":
        folder.mkdir(parents=True, exist_ok=True)
        fit(texts, [row["label"] for row in rows], folder, backbone)
    else:
        lines = (json.dumps({"prediction": label}) + "\n" for label in predict(texts, folder))
        (folder / "answers.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
