"""The saved classifier: moving it, pickling it, and what it answers."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest

import textpare
from tests import tiny
from tests.data.frames import NEW_ROWS
from tests.tiny import TOPICS, read_csv, read_json, read_jsonl


def test_a_moved_model_gives_the_same_probabilities_in_a_new_process(fit, tmp_path):
    labels = ("zebra", "apple", "10", "2")
    tiny.write_csv("odd.csv", tiny.topic_rows(80, labels))
    wanted = []
    for name, flags in (("plain", []), ("lora", ["--model.lora_rank=2"])):
        fit("--data.train=odd.csv", f"--run={name}", *flags)
        rows = read_jsonl(f"{name}/predictions.jsonl")  # made by the model in memory, before any reload
        wanted.append([row["confidence"] for row in rows])
        shutil.move(f"{name}/model", f"moved-{name}")
        shutil.rmtree(name)
    texts = [row["text"] for row in rows]
    code = (
        "import json, textpare; models = map(textpare.load, ['moved-plain', 'moved-lora']); "
        f"print(json.dumps([[vars(answer) for answer in model.predict({texts})] for model in models]))"
    )
    for confidences, answers in zip(
        wanted, json.loads(subprocess.check_output([sys.executable, "-c", code])), strict=True
    ):
        assert [row["confidence"] for row in answers] == pytest.approx(confidences, abs=1e-5)
        assert [row["prediction"] for row in answers] == [row["label"] for row in rows]
        for row in answers:
            assert sorted(row["probabilities"]) == sorted(labels)
            assert max(row["probabilities"], key=row["probabilities"].get) == row["prediction"]


def test_a_run_with_linguistic_features_reloads(fit, pipeline):
    fit("--data.recipe=first+nouns:3+entities:2+tfidf:3", f"--data.spacy_pipeline={pipeline}")
    rows = read_jsonl("run/predictions.jsonl")
    assert [row.text for row in textpare.load("run").predict([row["text"] for row in rows])] == [
        row["pared_text"] for row in rows
    ]
    assert read_json("run/model/minimizer/minimizer.json")["spacy_pipeline"]["name"] == "en_core_web_sm"


def test_a_model_and_its_export_travel_to_another_process_without_their_folder(fit, cli):
    fit()
    cli("export", "--run=run", "--output=small", "--int8")
    models = [textpare.load(folder) for folder in ("run", "small")]
    for folder in ("run", "small"):
        Path(folder).rename(f"{folder}-gone")
    parallel_answers = joblib.Parallel(2)(joblib.delayed(model.predict)(NEW_ROWS) for model in models)
    for model, answers in zip(models, parallel_answers, strict=True):
        assert [row.confidence for row in answers] == pytest.approx([row.confidence for row in model.predict(NEW_ROWS)])
        assert pickle.loads(pickle.dumps(model)).predict(NEW_ROWS) == model.predict(NEW_ROWS)


@pytest.mark.parametrize("preset", ["classifier", "fast"])
def test_a_row_of_no_class_is_flagged_and_few_others_are(preset, fit, cli):
    fit(
        "--config",
        preset,
        "--data.train",
        tiny.write_csv("rows.csv", tiny.topic_rows(400, filler=3)),
        "--data.validation_share=0.4",
    )
    cli("export", "--run=run", "--output=made", "--int8")
    strange = [{"text": " ".join(TOPICS["travel"][index:] + ["zq", "xj"])} for index in range(5)]
    tiny.write_csv(
        "new.csv", strange + [{"text": row["text"]} for row in tiny.topic_rows(300, filler=3, seed=1)] + [{"text": ""}]
    )
    for folder in ("run", "made"):
        cli("predict", "--run", folder, "--input=new.csv", "--output=out.csv", "--overwrite", "--out_of_scope")
        *rows, empty = read_csv("out.csv")
        assert {(row["status"], row["prediction"]) for row in rows[:5]} == {("out_of_scope", "")}
        assert 0 < np.mean([row["status"] == "out_of_scope" for row in rows[5:]]) <= 0.05
        assert empty["status"] == "empty_text"


@pytest.mark.parametrize("preset", ["classifier", "fast"])
def test_few_labels_all_train_and_names_and_descriptions_count(preset, fit):
    tiny.write_csv("few.csv", tiny.topic_rows(15, ["food", "sport", "hotel_beach"], filler=2))
    result = fit("--config", preset, "--data.train=few.csv", "--data.descriptions={food: ticket flight}")
    assert "15 train (cross-validated), 0 test" in result.err and "cross-validated" in result.out
    assert read_json("run/metrics.json")["val/rows"] == 15
    assert [
        answer.baselines["linear"] for answer in textpare.load("run").predict(["beach hotel", "flight ticket"])
    ] == [
        "hotel_beach",
        "food",
    ]
    usual = fit("--data.train=few.csv", "--data.few_labels=false", "--dry_run", "--run=other").err
    assert " validation, " in usual and " 0 validation" not in usual
