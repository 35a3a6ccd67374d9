"""What a user would write without textpare: `python peer.py PEER fit|predict|time ROWS.jsonl FOLDER [BACKBONE]`.

It needs nothing of textpare, so that it runs in the peers' own environment too. Each peer has a function that fits,
and one that loads the result as a function from texts to labels.
"""

import json
import pickle
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

EPOCHS = 2

Classify = Callable[[list[str]], Any]


def fit_trainer(tokens: int, like_ours: bool, texts: list[str], labels: list[str], folder: Path, backbone: str) -> None:
    """Fine-tune with the Trainer's defaults or, if `like_ours`, our batch size, frozen weights and lack of dropout."""
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments

    classes = sorted(set(labels))
    tokenizer = AutoTokenizer.from_pretrained(backbone)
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
    trainer = Trainer(model, arguments, train_dataset=rows, processing_class=tokenizer)
    seconds = trainer.train().metrics["train_runtime"]
    trainer.save_model(str(folder))
    (folder / "resources.json").write_text(json.dumps({"phases": {"training": {"seconds": seconds}}}))


def load_pipeline(tokens: int, folder: Path) -> Classify:
    import torch
    import transformers

    classify = transformers.pipeline(
        "text-classification", str(folder), batch_size=32 if torch.cuda.is_available() else 1
    )
    return lambda texts: [answer["label"] for answer in classify(texts, truncation=True, max_length=tokens)]


def fit_tfidf(texts: list[str], labels: list[str], folder: Path, _: str) -> None:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LinearSVC()).fit(texts, labels)
    (folder / "model.pickle").write_bytes(pickle.dumps(model))


def fit_characters(texts: list[str], labels: list[str], folder: Path, _: str) -> None:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    (folder / "model.pickle").write_bytes(pickle.dumps(make_pipeline(vectorizer, LinearSVC()).fit(texts, labels)))


def load_tfidf(folder: Path) -> Classify:
    return pickle.loads((folder / "model.pickle").read_bytes()).predict


def _spaced(text: str) -> str:
    """Prepare a text as fastText's tutorial does, and take out the line breaks, which fastText refuses."""
    text = text.lower().replace("\n", " ")
    for mark in ".!?,'/()\"":
        text = text.replace(mark, f" {mark} ")
    return text


def fit_fasttext(texts: list[str], labels: list[str], folder: Path, _: str) -> None:
    """Fit with the tutorial's settings and more epochs: the default, five at a rate of 0.1, learns nothing here."""
    import fasttext

    lines = (f"__label__{label} {_spaced(text)}\n" for text, label in zip(texts, labels, strict=True))
    (folder / "train.txt").write_text("".join(lines), encoding="utf-8")
    model = fasttext.train_supervised(str(folder / "train.txt"), lr=1.0, epoch=100, thread=2)
    model.save_model(str(folder / "model.bin"))


def load_fasttext(folder: Path) -> Classify:
    import fasttext

    model = fasttext.load_model(str(folder / "model.bin"))

    def classify(texts: list[str]) -> list[str]:
        top_labels = model.predict([_spaced(text) for text in texts])[0]
        return [label.removeprefix("__label__") for (label,) in top_labels]

    return classify


def fit_model2vec(texts: list[str], labels: list[str], folder: Path, backbone: str) -> None:
    """Fit Model2Vec's classifier with its defaults. `distill` distils the backbone, once for all datasets."""
    from model2vec.train import StaticModelForClassification

    model = StaticModelForClassification.from_pretrained(path=backbone)
    model.fit(texts, labels)
    model.to_pipeline().save_pretrained(str(folder))


def load_model2vec(folder: Path) -> Classify:
    from model2vec.inference import StaticModelPipeline

    return StaticModelPipeline.from_pretrained(str(folder)).predict


def distill(texts: list[str], labels: list[str], folder: Path, backbone: str) -> None:
    from model2vec.distill import distill

    distill(backbone).save_pretrained(str(folder))


def load_textpare(folder: Path) -> Classify:
    """Load a saved model. Its network loads here, and not in the timed pass."""
    import textpare

    model = textpare.load(folder)
    model.predict(["a text"], cascade=False)
    if hasattr(model, "predict_columns"):
        return lambda texts: model.predict_columns(texts)["prediction"]
    return lambda texts: [answer.prediction for answer in model.predict(texts)]


def fit_setfit(steps: int, texts: list[str], labels: list[str], folder: Path, backbone: str) -> None:
    """Train SetFit for `steps`, or only its head if 0. Its default, every pair of rows, would take days here."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(backbone)
    arguments = TrainingArguments(
        str(folder), max_steps=steps or -1, num_iterations=1, save_strategy="no", report_to="none"
    )
    trainer = Trainer(model, arguments, Dataset.from_dict({"text": texts, "label": labels}))
    if steps:
        trainer.train()
    else:
        trainer.train_classifier(texts, labels)
    model.save_pretrained(str(folder))


def load_setfit(folder: Path) -> Classify:
    from setfit import SetFitModel

    return SetFitModel.from_pretrained(str(folder)).predict


# Each peer's function that fits, and its function that loads.
PEERS: dict[str, tuple[Any, Any]] = {
    "stock_full": (partial(fit_trainer, 512, False), partial(load_pipeline, 512)),
    "stock_head": (partial(fit_trainer, 64, False), partial(load_pipeline, 64)),
    "stock_like_ours": (partial(fit_trainer, 64, True), None),
    "tfidf": (fit_tfidf, load_tfidf),
    "characters": (fit_characters, load_tfidf),
    "fasttext": (fit_fasttext, load_fasttext),
    "model2vec": (fit_model2vec, load_model2vec),
    "distilled": (distill, None),
    "saved": (None, load_textpare),
    "setfit": (partial(fit_setfit, 10), load_setfit),
    "setfit_head": (partial(fit_setfit, 0), load_setfit),
}


def main(peer: str, verb: str, source: str, target: str, backbone: str = "") -> None:
    with Path(source).open(encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    texts = [row["text"] for row in rows]
    folder = Path(target)
    fit, load = PEERS[peer]
    if verb == "fit":
        folder.mkdir(parents=True, exist_ok=True)
        fit(texts, [row["label"] for row in rows], folder, backbone)
    elif verb == "predict":
        lines = (json.dumps({"prediction": str(label)}) + "\n" for label in load(folder)(texts))
        (folder / "answers.jsonl").write_text("".join(lines), encoding="utf-8")
    else:  # one pass in a loaded model that has seen none of these texts
        classify = load(folder)
        classify(["A first text, to finish the imports."])
        start = time.perf_counter()
        answers = classify(texts)
        print(json.dumps({"seconds": time.perf_counter() - start, "answers": list(map(str, answers))}))


if __name__ == "__main__":
    main(*sys.argv[1:])
