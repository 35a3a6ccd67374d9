"""Which rows `icl` sends on to its LLM."""

from tests import tiny
from tests.scripted import keyed_rows, truthful
from tests.tiny import read_json, read_jsonl, shipped_method


def test_fusion_beats_both_sides_and_only_unsure_rows_need_the_llm(fit_icl, server):
    """The cheap side can tell food from the rest. The LLM can tell the rest apart, and calls food sport."""
    truth = {(f"soup {text}" if label == "food" else text): label for text, label in keyed_rows(240).items()}
    tiny.write_csv("halves.csv", [{"text": text, "label": label} for text, label in truth.items()])
    server.script = lambda asked: asked.answer_for(truth[asked.text].replace("food", "sport"))
    fit_icl(
        "--data.train=halves.csv",
        "--data.shots=0",
        "--data.selection_calls=150",
        "--data.ask_below=0.8",
        "--data.test_share=0.2",
        config="icl",
    )
    metrics = read_json("run/metrics.json")
    rows = read_jsonl("run/predictions.jsonl")
    assert (
        metrics["test/accuracy"]
        > 0.9
        > 0.8
        > max(metrics["baseline/flat/accuracy"], metrics["baseline/no_llm/accuracy"])
    )
    assert not any(row["trace"] for row in rows if row["label"] == "food")
    fit_icl("--data.train=halves.csv", "--data.shots=0", "--data.selection_calls=150", "--run=all", config="icl")
    assert shipped_method("all") == "fused_flat_0_shot" and read_json("all/metrics.json")["test/accuracy"] > 0.9


def test_icl_asks_only_about_the_rows_that_it_doubts(fit_icl, server, cli):
    """Half of the texts say their topic only in a way that the cheap side cannot learn."""
    rows = tiny.topic_rows(300)
    hidden = {f"{' '.join(tiny.FILLER[:6])} {index}": row["label"] for index, row in enumerate(tiny.topic_rows(150))}
    rows += [{"text": text, "label": label} for text, label in hidden.items()]
    server.script = lambda asked: asked.answer_for(hidden[asked.text]) if asked.text in hidden else truthful(asked)
    assert "of these rows to the LLM" in fit_icl("--data.train", tiny.write_csv("rows.csv", rows), config="icl").out
    metrics = read_json("run/metrics.json")
    assert 0.2 < metrics["cascade/llm_share"] < 0.6 and metrics["difference/full/accuracy"] > -0.05
    tiny.write_csv("new.csv", tiny.topic_rows(40, seed=3))
    plan = ["predict", "--run=run", "--input=new.csv", "--output=out.csv", "--dry_run"]
    calls = [int(cli(*plan, *more).out.split("about ")[1].split()[0]) for more in ([], ["--cascade=false"])]
    assert calls[0] < 15 and calls[1] == 40
