"""One pass through every dependency. `make lowest` runs this on the oldest versions that we allow."""

import pkgutil
from importlib import import_module
from pathlib import Path

from distributed import LocalCluster

import textpare
from tests import tiny
from tests.served import LOOPBACK, as_command


def test_every_module_and_extra_imports():
    for package in (
        textpare,
        *(import_module(f"textpare.{name}") for name in ("callbacks", "datamodules", "lightning_modules")),
    ):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)
    assert import_module("textpare.training.dashboard").dashboard("team", "project").sections
    assert import_module("optuna").exceptions.UpdateFinishedTrialError


def test_fit_export_predict_serve_and_report(fit, cli, topics):
    Path("rows.csv").write_bytes(topics.read_text().replace("good", "très").encode("cp1252"))
    fit("--data.train=rows.csv", "--data.recipe=first+rake:3+evidence", "--model.lora_rank=2", "--trainer.logger=true")
    cli("export", "--run=run", "--output=small", "--int8")
    for output in ("out.xlsx", "out.parquet"):
        cli("predict", "--run=small", "--input=rows.csv", "--output", output, "--cascade=false")
        cli("test", "--run=run", "--input", output)
    with as_command("--run=small", "--workers=2") as served:
        assert served.predict(["bread and soup"])[0]["prediction"] == "food"
        assert "/predict" in served.send("/openapi.json")[1]["paths"] and "textpare_" in served.send("/metrics")[1]
    with LocalCluster(n_workers=1, **LOOPBACK) as cluster:
        predict = ["predict", "--run=small", "--input=rows.csv", "--output=out.csv"]
        assert "90 ok" in cli(*predict, "--cluster", cluster.scheduler_address).out
    cli("report", "run", "--output=page.html")
    assert tiny.read_json("run/evals/test-2/metrics.json")["test/accuracy"] == 1


def test_an_llm_here_and_on_a_server(fit_icl, llms):
    fit_icl("--data.retriever=bm25")
    assert tiny.read_json("run/metrics.json")["test/accuracy"] == 1
    fit_icl(
        "--data.base_url=null",
        f"--data.llm={llms['llama']}",
        "--data.task=generation",
        "--data.policy=flat",
        "--data.shots=1",
        "--data.max_test_rows=2",
        "--run=local",
    )
    assert tiny.read_json("local/metrics.json")["test/rows"] == 2


def test_the_estimator_and_a_study(backbone, cli, topics):
    texts, labels = zip(*(row.values() for row in tiny.topic_rows(60)), strict=True)
    assert textpare.Classifier("fast", {"model.backbone": backbone}).fit(texts, labels).score(texts, labels) == 1
    assert "Next:" in cli("compare", *tiny.fit_flags(backbone, topics), "--config=fast", "--grid=data.refit=false").out
