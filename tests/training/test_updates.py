"""`fit --data.from_run`."""

import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml
from safetensors.numpy import load_file

import textpare
from tests import released, tiny
from textpare.data.example_files import read_examples

NEW_ROWS = tiny.topic_rows(80, tiny.FOUR_TOPICS, seed=1)


def texts_in(run, split):
    return set(pq.read_table(f"{run}/splits/{split}.parquet")["text"].to_pylist())


def trained_count(run):
    return len(tiny.read_json(f"{run}/splits/trained.json"))


@pytest.fixture
def update(cli):
    def run(rows, *flags, of="run", into="updated", ok=True):
        train = tiny.write_csv(f"{into}.csv", rows)
        return cli("fit", f"--data.from_run={of}", f"--data.train={train}", f"--run={into}", *flags, ok=ok)

    return run


def test_an_update_keeps_the_settings_the_splits_and_the_network_and_adds_a_class(fit, update):
    fit("--data.max_tokens=20", "--model.learning_rate=0.01")
    result = update(NEW_ROWS, "--model.learning_rate=1e-9")
    assert yaml.safe_load(Path("updated/config.yaml").read_text())["data"]["init_args"]["max_tokens"] == 20
    assert texts_in("run", "test") < texts_in("updated", "test")
    assert texts_in("run", "validation") < texts_in("updated", "validation")
    assert trained_count("updated") == 72 + 64

    before, after = (load_file(f"{run}/model/network/weights.safetensors") for run in ("run", "updated"))
    assert all(after[name] == pytest.approx(before[name], abs=1e-5) for name in before if "layer" in name)
    assert textpare.load("updated").predict(["a flight to the beach hotel"])[0].prediction == "travel"
    assert "This run updates run, and adds 'travel'." in result.out
    assert tiny.read_json("updated/metrics.json")["difference/against/macro_f1"] > 0


def test_the_old_test_rows_stay_out_of_training_when_the_new_file_has_them_too(fit, update, topics):
    fit("--config=fast")
    update(tiny.read_csv(topics) + NEW_ROWS)
    topics.unlink()
    update(tiny.topic_rows(40, seed=2), of="updated", into="again")
    assert texts_in("run", "test") < texts_in("updated", "test") < texts_in("again", "test")
    assert (trained_count("updated"), trained_count("again")) == (72 + 64, 72 + 64 + 32)
    assert not Path("again/model/network").exists()


def test_rows_can_be_appended_to_the_same_file_and_labels_mended(fit, cli, topics):
    fit("--config=fast")
    rows = tiny.read_csv(topics)
    tiny.write_csv(topics, [rows[0] | {"label": "tech"}, *rows[1:], *NEW_ROWS])
    result = cli("fit", "--data.from_run=run", f"--data.train={topics}", "--run=updated")
    assert "80 new texts" in result.err and "The labels of 1 of its texts have changed" in result.err


def test_old_rows_that_are_gone_or_changed_are_refused(fit, update, topics):
    fit("--config=fast")
    rows = tiny.read_csv(topics)
    assert "has no row that run lacks" in update(rows, ok=False).error
    tiny.write_csv(topics, rows[5:])
    assert "changed since its fit. So 5 of the 90 texts of run are gone" in update(NEW_ROWS, ok=False).error
    topics.unlink()
    assert "topics.csv" in update(NEW_ROWS, ok=False).error
    assert "no run folder" in update(NEW_ROWS, of="nowhere", ok=False).error
    assert not Path("updated").exists()


def test_an_update_does_not_replace_its_run_and_points_out_a_mistyped_label(fit, update):
    fit("--config=fast")
    assert "An update writes a new run" in update(NEW_ROWS, into="run", ok=False).error
    mistyped = [row | {"label": row["label"].replace("sport", "sports")} for row in NEW_ROWS]
    assert "'sports' is spelled much like 'sport'" in update(mistyped).out


def test_what_was_settled_by_the_number_of_rows_is_settled_afresh(cli, update, backbone):
    few = tiny.write_csv("few.csv", tiny.rare_rows(200))
    cli("fit", f"--data.train={few}", f"--model.backbone={backbone}", "--trainer.logger=false", "--run=run")
    update(tiny.rare_rows(200, rare_share=0.5, seed=1))
    before, after = (yaml.safe_load(Path(run, "config.yaml").read_text()) for run in ("run", "updated"))
    assert before["model"]["init_args"]["freeze"] == 1 > after["model"]["init_args"]["freeze"]


def test_a_preset_that_would_change_nothing_is_refused(fit, update):
    fit("--config=fast")
    assert "pass --data.network true" in update(NEW_ROWS, "--config=classifier", ok=False).error


def test_a_text_that_had_two_labels_takes_the_one_that_is_given_now(fit, update):
    rows = tiny.topic_rows(90)
    fit("--config=fast", "--data.train", tiny.write_csv("twice.csv", [*rows, rows[0] | {"label": rows[1]["label"]}]))
    assert "The labels of 1 of its texts have changed" in update(rows[:1]).err


@pytest.mark.parametrize("marks", [{"chosen_by": "unsure"}, {"labelled_by": "llm"}])
def test_a_batch_that_repeats_held_out_texts_leaves_them_fair(fit, update, marks):
    fit("--config=fast")
    old_rows = read_examples(Path("run/splits/test.parquet"))
    repeated, relabelled = ({"text": row.text, "label": row.label} | marks for row in old_rows[:2])
    unmarked = dict.fromkeys(marks, "")
    update([repeated, relabelled | {"label": "travel"}, *(row | unmarked for row in NEW_ROWS)])
    test_rows = read_examples(Path("updated/splits/test.parquet"))
    assert not any(row.is_chosen or row.is_model_labelled for row in test_rows)
    label = next(row.label for row in test_rows if row.text == relabelled["text"])
    assert label == ("travel" if "chosen_by" in marks else relabelled["label"])


def test_a_new_row_with_the_same_label_keeps_a_texts_old_copies(fit, update):
    rows = tiny.topic_rows(90)
    test = tiny.write_csv("test.csv", rows[:1] * 10 + rows[1:10])
    fit("--config=fast", "--data.train", tiny.write_csv("train.csv", rows[10:]), f"--data.test={test}")
    update(rows[:1] + NEW_ROWS)
    texts = pq.read_table("updated/splits/test.parquet")["text"].to_pylist()
    assert texts.count(rows[0]["text"]) == 10


def test_given_test_rows_that_were_trained_on_stay_in_training(fit, update, topics):
    fit("--config=fast")
    result = update(NEW_ROWS, f"--data.test={topics}")
    assert "--data.test has 81 rows from other splits of run" in result.err
    assert texts_in("updated", "test") == texts_in("run", "test")


def test_the_new_rows_may_all_be_of_one_day(fit, update):
    dated = [row | {"day": f"2024-03-{index % 28 + 1:02}"} for index, row in enumerate(tiny.topic_rows(90))]
    fit("--config=fast", "--data.train", tiny.write_csv("dated.csv", dated), "--data.time_column=day")
    update([row | {"day": "2024-04-01"} for row in NEW_ROWS])
    assert len(texts_in("updated", "test")) == 9 + 8


def test_a_cross_validated_run_starts_from_the_backbone_and_is_compared_on_the_new_rows(fit, update):
    fit("--data.train", tiny.write_csv("few.csv", tiny.topic_rows(15)))
    result = update(tiny.topic_rows(12, seed=1))
    assert "The network starts from the backbone" in result.err
    assert "On the 12 new rows that were held out" in result.out


@pytest.mark.parametrize(
    ("rows", "flags"),
    [(tiny.tag_rows(160), []), (tiny.score_rows(160), ["--data.task=regression"]), (tiny.pair_rows(160), [])],
    ids=["tags", "scores", "pairs"],
)
def test_other_tasks_are_updated_from_python(backbone, rows, flags):
    overrides = dict(
        flag[2:].split("=") for flag in [*tiny.fit_flags(backbone, ""), *flags] if "data.train" not in flag
    )
    before = textpare.fit(rows[:120], run="run", overrides=overrides)
    after = textpare.fit(rows[120:], run="updated", overrides={"data.from_run": "run"})
    assert after.task.name == before.task.name
    assert after.metrics["test/rows"] > before.metrics["test/rows"]
    assert f"difference/against/{after.task.main_metric}" in after.metrics


def test_python_keeps_the_method_of_fast_and_refuses_another_preset_as_the_command_does(fit):
    fit("--config=fast")
    overrides = {"data.from_run": "run"}
    assert textpare.fit(NEW_ROWS, run="updated", overrides=overrides).is_linear
    with pytest.raises(textpare.TextpareError, match="An update keeps the method"):
        textpare.fit(NEW_ROWS, config="classifier", run="refused", overrides=overrides)


def test_an_icl_run_is_updated(fit_icl, update):
    fit_icl("--data.selection_calls=30", config="icl")
    update(NEW_ROWS)
    assert "travel" in textpare.load("updated").labels


def test_a_run_of_format_2_is_updated_if_its_file_is_unchanged(update, monkeypatch, tmp_path):
    monkeypatch.chdir(shutil.copytree(released.FIXTURES / "format_2", tmp_path / "stored"))
    result = update(NEW_ROWS, of="classifier")
    assert "Updating classifier: 80 new texts, beside its 30." in result.err
    tiny.write_csv("rows.csv", tiny.read_csv("rows.csv")[1:])
    assert "have changed since its fit" in update(NEW_ROWS, of="classifier", into="again", ok=False).error
