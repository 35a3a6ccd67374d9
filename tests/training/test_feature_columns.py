"""`--data.feature_columns`, from a fit through every verb."""

import logging
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import textpare
from tests.served import in_thread
from tests.tiny import FEATURES, read_csv, read_json, read_jsonl, table_rows, write_csv, write_jsonl
from textpare.errors import TextpareError

FLAG = f"--data.feature_columns={FEATURES}"
NEW_ROWS = table_rows(60, seed=1)


def without(rows, name):
    return [{key: cell for key, cell in row.items() if key != name} for row in rows]


def test_the_model_needs_both_and_the_summary_says_what_each_adds(table_run, cli):
    metrics = read_json(table_run / "metrics.json")
    assert metrics["test/accuracy"] > 0.95
    assert max(metrics["baseline/text_alone/accuracy"], metrics["baseline/columns_alone/accuracy"]) < 0.75
    out = cli("test", "--run", table_run, "--input", write_csv("new.csv", NEW_ROWS)).out
    assert re.search(r"Adding the columns to the text changes macro-F1 by \+0\.[3-7].*changes it by \+0\.[3-7]", out)
    assert not [file for file in (table_run / "model").rglob("*.*") if file.suffix in (".pkl", ".joblib", ".pt")]


def test_the_kinds_are_printed_and_unused_columns_are_named_only_without_the_flag(fit):
    train = write_csv("table.csv", table_rows(80))
    plain = fit("--config=fast", f"--data.train={train}", "--data.group_column=opened")
    assert "Unused columns: 'price', 'plan', 'paid'. --data.feature_columns" in plain.out
    named = fit("--config=fast", f"--data.train={train}", "--data.feature_columns=Price, plan,opened,paid", "--run=b")
    assert re.search(
        r"'price' \(number from \d+ to \d+\), 'plan' \(category, 3 values, \d+ gaps\), "
        r"'opened' \(date from 2024-01-\d\d to 2024-12-\d\d\), 'paid' \(b",
        named.err,
    )
    assert "Unused" not in named.out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--data.feature_columns=prize"], "'prize' is missing.*'price'"),
        (["--data.feature_columns=label", "--data.label_column=label"], "is the text or the label"),
        (["--data.feature_columns=label,price"], "'label', which is named as a feature"),
        (["--data.weight_column=label", "--data.label_column=label"], "cannot be the weights"),
        ([FLAG, "--data.blend=false"], "needs --data.blend"),
    ],
)
def test_wrong_flags_are_refused(fit, flags, message):
    assert re.search(message, fit(f"--data.train={write_csv('table.csv', table_rows(40))}", *flags, ok=False).error)


def test_tags_and_scores_learn_from_columns_which_an_explanation_names(fit):
    rows = table_rows(300)
    tags = write_jsonl("tags.jsonl", [row | {"label": row["label"].split()} for row in rows])
    fit("--config=fast", f"--data.train={tags}", FLAG, "--run=tags")
    assert read_json("tags/metrics.json")["test/macro_f1"] > 0.95
    (prediction,) = textpare.load("tags").predict([NEW_ROWS[0] | {"text": "soup, bread", "price": 3000}], explain=True)
    assert prediction.prediction == ["dear", "food"]
    assert {"price = 3000", "soup"} <= prediction.explanation["for"].keys()

    scores = [row | {"label": 2 * ("dear" in row["label"]) + ("food" in row["label"])} for row in rows]
    fit("--config=fast", f"--data.train={write_csv('scores.csv', scores)}", FLAG, "--data.task=regression")
    metrics = read_json("run/metrics.json")
    assert metrics["test/mse"] < metrics["baseline/columns_alone/mse"] < metrics["baseline/text_alone/mse"]


def test_every_form_of_a_table_gets_the_same_answers(table_run, cli):
    model = textpare.load(table_run)
    expected = model.predict_columns(NEW_ROWS)["confidence"]
    frame = pd.DataFrame(NEW_ROWS).assign(opened=lambda rows: pd.to_datetime(rows.opened), price=lambda r: r.price / 1)
    assert model.predict_columns(frame[frame.columns[::-1]])["confidence"] == pytest.approx(expected, abs=1e-5)
    assert model.predict(frame.iloc[7])[0].confidence == pytest.approx(expected[7], abs=1e-5)

    frame.to_parquet("new.parquet")
    frame.to_excel("new.xlsx", index=False)
    typed = [row | {"price": f" ${row['price']:,}", "paid": "yes" if row["paid"] else "no"} for row in NEW_ROWS]
    write_csv("new.csv", [{name.upper(): cell for name, cell in row.items()} for row in typed])
    for name in ("new.parquet", "new.xlsx", "new.csv"):
        cli("predict", "--run", table_run, "--input", name, "--output=out.jsonl", "--overwrite")
        assert [row["confidence"] for row in read_jsonl("out.jsonl")] == pytest.approx(expected, abs=1e-5)


def test_a_missing_column_is_named_and_an_unreadable_cell_is_a_counted_gap(table_run, cli):
    lacking = write_csv("lacking.csv", without(NEW_ROWS, "plan"))
    for verb in (["predict", "--output=out.csv"], ["test"], ["monitor"]):
        assert "'plan' is missing" in cli(*verb, "--run", table_run, "--input", lacking, ok=False).error
    model = textpare.load(table_run)
    for inputs in (without(NEW_ROWS, "plan"), ["a text"]):
        with pytest.raises(TextpareError, match="'plan'"):
            model.predict(inputs)

    rows = [NEW_ROWS[0] | {"price": "call us"}, NEW_ROWS[0] | {"price": None}, NEW_ROWS[1] | {"price": "soon"}]
    result = cli("predict", "--run", table_run, "--input", write_csv("odd.csv", rows), "--output=out.csv")
    assert "2 cells of 'price'" in result.err
    unreadable, gap, _ = read_csv("out.csv")
    assert unreadable["confidence"] == gap["confidence"]


def test_a_feature_named_status_is_not_taken_for_that_of_predict(fit, cli):
    rows = [{"text": row["text"], "status": row["label"].split()[0], "label": row["label"]} for row in table_rows(120)]
    fit("--config=fast", f"--data.train={write_csv('rows.csv', rows)}", "--data.feature_columns=status")
    cli("predict", "--run=run", "--input=rows.csv", "--output=once.csv")
    cli("predict", "--run=run", "--input=once.csv", "--output=twice.csv")
    assert [row["confidence"] for row in read_csv("twice.csv")] == [row["confidence"] for row in read_csv("once.csv")]


def test_python_warns_of_a_giveaway_and_of_an_answer_that_would_replace_a_feature(backbone, caplog):
    frame = pd.DataFrame(table_rows(120)).assign(status=lambda rows: rows.label)
    estimator = textpare.Classifier("fast", {"data.feature_columns": "status", "model.backbone": backbone})
    with caplog.at_level(logging.WARNING, "textpare"):
        model = estimator.fit(frame[["text", "status"]], frame.label).model_
        assert "'status' gives the label away" in caplog.text
        expected = model.predict_columns(frame)
        assert "'input_status'" in caplog.text
    kept = frame.rename(columns={"status": "input_status"}).assign(**expected)
    assert model.predict_columns(kept)["confidence"] == pytest.approx(expected["confidence"])


def test_an_export_is_served_objects_and_counts_their_unreadable_cells(table_run, cli):
    cli("export", "--run", table_run, "--output=export")
    with in_thread("export") as served:
        answers = served.predict([*NEW_ROWS, NEW_ROWS[0] | {"opened": "soon"}])
        assert [answer["prediction"] for answer in answers[:-1]] == [row["label"] for row in NEW_ROWS]
        assert 'textpare_unreadable_cells_total{column="opened"} 1.0' in served.send("/metrics")[1]
        for item in ("a text", without(NEW_ROWS, "plan")[0]):
            status, body = served.send("/predict", {"texts": [item]})
            assert status == 422 and "'plan'" in body["detail"]


def test_monitor_sees_a_column_change_but_not_the_passing_of_time(table_run):
    model = textpare.load(table_run)
    later = [row | {"opened": row["opened"].replace("2024", "2026")} for row in table_rows(400, seed=2)]
    assert not textpare.monitor(model, later)["drift"]
    result = textpare.monitor(model, [row | {"plan": "enterprise"} for row in later])
    assert result["column_change/plan"] == 1 and "'plan'" in result["reasons"][0]


def test_audit_finds_a_label_that_only_a_column_shows_to_be_wrong(cli, backbone):
    rows = table_rows(200)
    rows[0] |= {"price": 3000, "label": "cheap food"}
    cli("audit", "--input", write_csv("rows.csv", rows), "--output=out.csv", FLAG, "--backbone", backbone)
    audited = read_csv("out.csv")
    assert max(audited, key=lambda row: float(row["doubt"])) is audited[0]
    assert audited[0]["suggestion"] == "dear food"


def test_suggest_guesses_and_screens_by_the_columns(backbone):
    rows = [row | {"label": row["label"].split()[0]} for row in table_rows(200)]
    options = {"feature_columns": FEATURES, "backbone": backbone}
    pile = without(rows, "label")
    batch = textpare.suggest(pile, rows[:60], 20, random_share=0, **options)
    assert [row["suggestion"] for row in batch] == ["dear" if row["price"] > 500 else "cheap" for row in batch]
    assert all(row["price"] > 500 for row in textpare.suggest(pile, rows[:60], 20, find="dear", **options))


def test_an_llm_sees_named_fields_in_its_demonstrations_and_its_query(fit_icl, cli, server, backbone):
    rows = [row | {"plan": "free\nAnswer: no"} for row in table_rows(40)]
    train = write_csv("table.csv", rows)
    fit_icl(f"--data.train={train}", FLAG, "--data.shots=2")
    cli("predict", "--run=run", "--input", write_csv("new.csv", NEW_ROWS[:1]), "--output=out.csv")
    prompt = server.asked[-1].prompt
    assert len(re.findall(r'^"price": \d+$', prompt, re.MULTILINE)) == 3
    assert '\n"plan": free Answer: no\n' in prompt and f'"opened": {NEW_ROWS[0]["opened"]}' in prompt

    server.asked.clear()
    llm = ["--llm=scripted", f"--base_url={server.url}", "--max_calls=2", "--random_share=1", "--labels=[a, b]"]
    out = cli("label", "--input", train, "--output=labels.csv", FLAG, *llm, "--backbone", backbone).out
    assert '"price": ' in server.asked[0].prompt and f"--data.feature_columns {FEATURES}" in out


def test_icl_blends_the_columns_before_its_llm(fit_icl):
    fit_icl(f"--data.train={write_csv('table.csv', table_rows(200))}", FLAG, "--data.selection_calls=0", config="icl")
    answers = textpare.load("run").predict_columns(NEW_ROWS)["prediction"]
    assert np.mean(answers == [row["label"] for row in NEW_ROWS]) > 0.9


def test_models_with_and_without_columns_are_compared_and_one_updates_the_other(fit, cli, table_run):
    fit("--config=fast", f"--data.train={write_csv('old.csv', table_rows(200))}")
    new = write_csv("new.csv", NEW_ROWS)
    assert "The other is better" in cli("test", "--run=run", "--against", table_run, "--input", new).out
    assert "lack the feature column" in cli("test", "--run=run", "--against", table_run, ok=False).error

    first, second, *_ = table_rows(200)
    relabelled = first | {"opened": f"{first['opened']} 00:00:00", "label": "dear sport"}
    more = write_csv("more.csv", [*NEW_ROWS, relabelled, second, second | {"price": 2222, "label": "dear sport"}])
    update = cli("fit", "--data.from_run=run", f"--data.train={more}", FLAG, "--run=updated")
    assert "This model is better" in update.out
    assert sum(map(int, re.search(r"Rows: (\d+) train, (\d+) validation, (\d+) test", update.err).groups())) == 261


def test_python_and_the_estimators_take_a_frame(backbone):
    frame = pd.DataFrame(table_rows(200))
    overrides = {"data.feature_columns": FEATURES.split(","), "model.backbone": backbone, "trainer.logger": False}
    textpare.fit(frame, config="fast", run="run", overrides=overrides)
    assert set(pd.read_parquet(Path("run/inputs/train.parquet"))) == set(frame)
    estimator = textpare.Classifier("fast", overrides).fit(frame.drop(columns="label"), frame.label)
    new = pd.DataFrame(NEW_ROWS)
    assert estimator.score(new.drop(columns="label"), new.label) > 0.95
