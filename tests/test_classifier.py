import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from lightning import Callback
from sklearn.metrics import accuracy_score, f1_score

import textpare
from tests import tiny
from tests.tiny import read_csv, read_json, read_jsonl
from textpare.lightning_modules.classifier import TextClassifier
from textpare.networks import device

TEXTS = ["bread and soup", "the coach of the team was very good with a new goal", "robot"]


class Spy(Callback):
    """Notes what each training step sees."""

    steps = []
    losses = []

    def on_train_batch_start(self, trainer, module, batch, index):
        self.steps.append(
            {
                "training": all(part.training for part in module.network.modules()),
                "width": batch["input_ids"].shape[1],
                "padding": int((batch["attention_mask"] == 0).sum()),
                "rate": trainer.optimizers[0].param_groups[0]["lr"],
                "fused": trainer.optimizers[0].defaults["fused"],
                "trained": {name for name, weight in module.named_parameters() if weight.requires_grad},
                "class_weights": module.class_weights,
            }
        )

    def on_train_start(self, trainer, module):
        self.hook = module.network.head.register_forward_hook(
            lambda _, __, out: self.steps[-1].setdefault("dtype", out.dtype) and None
        )

    def on_train_end(self, trainer, module):
        self.hook.remove()

    def on_validation_end(self, trainer, module):
        self.losses.append((trainer.callback_metrics["val/loss"].item(), module.network.head.weight.detach().clone()))


@pytest.fixture
def spy():
    Spy.steps.clear()
    Spy.losses.clear()
    return f"--trainer.callbacks={__name__}.Spy"


@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize(
    "kind", ["bert", "distilbert", "roberta", "albert", "xlnet", "xlm-roberta", "electra", "modernbert"]
)
def test_each_architecture_fits_saves_and_reloads(kind, lora, fit, tmp_path, monkeypatch):
    before, finish = {}, TextClassifier.finish

    def noting(module, data):
        before["ids"] = data.prepared.minimizer.budget.encode(TEXTS)
        before["logits"] = module.network.logits(before["ids"])
        before["alone"] = module.network.logits(before["ids"][:1])
        before["unused"] = module.unused
        return finish(module, data)

    def after_backward(module):
        module.unused = [
            name for name, weight in module.named_parameters() if weight.requires_grad and weight.grad is None
        ]

    monkeypatch.setattr(TextClassifier, "finish", noting)
    monkeypatch.setattr(TextClassifier, "on_after_backward", after_backward)
    flags = ["--model.lora_rank=2", "--model.learning_rate=0.01"] if lora else ["--config=paper/minimization"]
    fit(f"--model.backbone={tiny.encoder(tmp_path / kind, kind)}", "--data.recipe=head", "--data.blend=false", *flags)
    shutil.rmtree(tmp_path / kind)
    assert textpare.load("run").second.network.logits(before["ids"]) == pytest.approx(before["logits"], abs=1e-5)
    assert before["alone"][0] == pytest.approx(before["logits"][0], abs=1e-5)  # padding changes nothing
    assert before["unused"] == []  # which DDP would refuse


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
        f"print(json.dumps([[vars(found) for found in model.predict({texts})] for model in models]))"
    )
    for confidences, found in zip(
        wanted, json.loads(subprocess.check_output([sys.executable, "-c", code])), strict=True
    ):
        assert [row["confidence"] for row in found] == pytest.approx(confidences, abs=1e-5)
        assert [row["prediction"] for row in found] == [row["label"] for row in rows]
        for row in found:
            assert sorted(row["probabilities"]) == sorted(labels)
            assert max(row["probabilities"], key=row["probabilities"].get) == row["prediction"]


def test_the_network_learns_and_the_lowest_validation_loss_is_kept(fit, spy):
    rows = tiny.topic_rows(150)
    for row in rows[::7]:  # noise, so that the validation loss turns up again
        row["label"] = "food"
    tiny.write_csv("noisy.csv", rows)
    fit(
        "--data.train=noisy.csv",
        "--trainer.max_epochs=25",
        "--model.freeze=null",
        "--model.learning_rate=0.02",
        "--data.test_share=0.2",
        spy,
    )
    best_loss, best_head = min(Spy.losses, key=lambda seen: seen[0])
    assert best_loss < Spy.losses[-1][0]
    assert torch.equal(textpare.load("run").second.network.built().head.weight, best_head)
    assert read_json("run/metrics.json")["baseline/network/accuracy"] > 0.7


def test_the_paper_preset_has_the_papers_settings(cli, backbone, topics, spy):
    cli(
        "fit",
        f"--model.backbone={backbone}",
        "--config=paper/minimization",
        f"--data.train={topics}",
        "--run=run",
        "--trainer.logger=false",
        spy,
    )
    assert [step["rate"] for step in Spy.steps] == pytest.approx([2e-5 * (1 - step / 15) for step in range(15)])
    assert all(step["training"] and step["fused"] for step in Spy.steps)  # in the first step, and after validation
    assert any("word_embeddings" in name for name in Spy.steps[0]["trained"])
    metrics = read_json("run/metrics.json")
    assert metrics["test/macro_f1"] == metrics["baseline/network/macro_f1"]
    assert "baseline/linear/macro_f1" in metrics


def test_padding_is_dynamic_and_bucketed_unless_fixed(fit, spy):
    tiny.write_csv("mixed.csv", tiny.topic_rows(40, filler=2) + tiny.topic_rows(40, filler=30))
    flags = ["--data.train=mixed.csv", "--data.batch_size=8", spy]
    fit(*flags)
    assert {step["width"] for step in Spy.steps} == {8, 36}
    assert sum(step["padding"] > 0 for step in Spy.steps) <= 1
    assert not any("layer.0" in name or "embeddings" in name for name in Spy.steps[0]["trained"])
    Spy.steps.clear()
    fit(*flags, "--data.padding=fixed", "--run=fixed")
    assert {step["width"] for step in Spy.steps} == {64}


def test_bf16_mixed_runs_everywhere_with_clipping_and_class_weights(fit, spy):
    tiny.write_csv("skewed.csv", tiny.topic_rows(60, ("a", "b", "b", "b")))
    fit(
        "--data.train=skewed.csv",
        "--data.test_share=0",
        "--data.validation_share=0.2",
        "--trainer.precision=bf16-mixed",
        "--trainer.gradient_clip_val=1",
        "--model.class_weights=balanced",
        spy,
    )
    assert Spy.steps[0]["dtype"] == torch.bfloat16
    assert Spy.steps[0]["class_weights"].tolist() == pytest.approx([2, 2 / 3], rel=0.15)
    assert textpare.load("run").second.network.built().head.weight.dtype == torch.float32


@pytest.mark.parametrize(
    ("bf16", "capability", "chosen"), [(True, 8, torch.bfloat16), (False, 7, torch.float16), (False, 6, None)]
)
def test_half_precision_is_chosen_only_where_it_is_native(bf16, capability, chosen, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: bf16 or including_emulation)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (capability, 0))
    assert device.native_half("cuda") == chosen


def test_the_run_folder_and_its_metrics(trained):
    assert {"config.yaml", "metrics.json", "resources.json", "checkpoints", "model"} <= {
        path.name for path in trained.iterdir()
    }
    metrics = read_json(trained / "metrics.json")
    for part in ("linear", "network", "teacher"):
        key = f"difference/{part}/macro_f1"
        assert metrics[key] == pytest.approx(metrics["test/macro_f1"] - metrics[f"baseline/{part}/macro_f1"])
        assert metrics[f"{key}_low"] - 1e-6 <= metrics[key] <= metrics[f"{key}_high"] + 1e-6
    rows = read_jsonl(trained / "predictions.jsonl")
    truth, network = [row["label"] for row in rows], [row["baselines"]["network"] for row in rows]
    assert metrics["baseline/network/macro_f1"] == pytest.approx(f1_score(truth, network, average="macro"))
    assert metrics["baseline/network/accuracy"] == pytest.approx(accuracy_score(truth, network))
    assert metrics["test/class/food/rows"] == 3
    for file in (trained / "model").rglob("*.*"):
        assert file.suffix in (".json", ".safetensors") or file.name == "README.md"
        assert str(trained.parent.parent).encode() not in file.read_bytes()


def test_the_summary_says_when_the_network_adds_nothing(fit):
    summary = fit().out
    for words in (
        "linear baseline",
        "network alone",
        "The network adds nothing",
        "95% precision",
        "Time:",
        "Peak memory:",
        "Run folder: run",
        "predict --run run",
    ):
        assert words in summary


def test_the_teacher_and_baseline_learn_from_validation_rows_once_the_blend_is_fitted(fit):
    tiny.write_csv(
        "validation.csv", [{"text": f"quinoa {n}", "label": "sport"} for n in "abcdef"] + tiny.topic_rows(9, seed=5)
    )
    fit("--data.validation=validation.csv", "--data.test_share=0")
    fit("--data.validation=validation.csv", "--data.test_share=0", "--data.refit=false", "--run=unfitted")
    assert read_json("run/metrics.json") == read_json("unfitted/metrics.json")  # scored before the refit
    assert "baseline/linear/macro_f1" in read_json("run/metrics.json")
    (refitted,), (unfitted,) = (textpare.load(run).predict(["quinoa"]) for run in ("run", "unfitted"))
    assert refitted.baselines["linear"] == refitted.prediction == "sport"
    assert refitted.probabilities["sport"] > unfitted.probabilities["sport"] + 0.2


def test_the_saved_config_repeats_the_run_from_another_folder(fit, cli, monkeypatch, tmp_path):
    fit("--data.train=topics.csv", "--seed_everything=7")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    cli("fit", "--config", "../run/config.yaml")
    assert read_json("runs/topics/metrics.json") == read_json("../run/metrics.json")


def test_configs_stack_and_flags_win_wherever_they_stand(cli, capsys):
    Path("mine.yaml").write_text("model: {backbone: from-file, warmup: 0.5}\ndata: {recipe: head}\n")
    for configs in (["--config=mine.yaml"], ["--config=paper/minimization", "--config=mine.yaml"]):
        with pytest.raises(SystemExit) as stop:
            cli("fit", "--model.backbone=from-flag", *configs, "--print_config")
        config = yaml.safe_load(capsys.readouterr().out)
        assert stop.value.code == 0
        assert (config["model"]["init_args"]["backbone"], config["model"]["init_args"]["warmup"]) == ("from-flag", 0.5)
        assert config["data"]["init_args"]["recipe"] == "head"


def test_test_and_validate_from_the_run_or_its_checkpoint(fit, cli, topics):
    fit()
    metrics = read_json("run/metrics.json")
    checkpoint = json.loads(cli("test", "--ckpt_path=run/checkpoints/last.ckpt").out)
    assert checkpoint["test/macro_f1"] == pytest.approx(metrics["baseline/network/macro_f1"])
    assert (
        json.loads(cli("validate", "--config=run/config.yaml", "--ckpt_path=run/checkpoints/last.ckpt").out)["val/rows"]
        == 9
    )
    assert "no trained weights" in cli("test", "--config=classifier", ok=False).error
    topics.unlink()
    cli("test", "--run=run")
    assert read_json("run/evals/test-2/metrics.json")["test/macro_f1"] == metrics["test/macro_f1"]
    assert "flatter" in cli("validate", "--run=run").err
    assert read_json("run/metrics.json") == metrics


def test_predict_shows_what_was_read_and_can_abstain(trained, cli):
    long = " ".join(tiny.FILLER * 9 + ["cheese"] + tiny.FILLER)
    tiny.write_csv(
        "new.csv", [{"id": "007", "text": long}, {"id": "8", "text": "the"}, {"id": "9", "text": "goal team match"}]
    )
    sure, unsure, _ = (row.confidence for row in textpare.load(trained).predict(["goal team match", "the", long]))
    cli(
        "predict",
        "--run",
        trained / "model",
        "--input=new.csv",
        "--output=out.csv",
        "--show_text",
        f"--min_confidence={(sure + unsure) / 2}",
    )
    first, second, third = read_csv("out.csv")
    assert list(first) == ["id", "text", "prediction", "confidence", "status", "pared_text"]
    assert (first["id"], first["text"]) == ("007", long)
    assert "cheese" in first["pared_text"] and len(first["pared_text"]) < len(long) / 2
    assert (second["prediction"], second["status"], third["prediction"], third["status"]) == (
        "",
        "low_confidence",
        "sport",
        "ok",
    )


def test_predictions_train_a_model_and_a_label_cell_wins(fit, trained, cli):
    rows = [{"text": row["text"], "label": ""} for row in tiny.topic_rows(30, seed=3)]
    rows[0]["label"] = rows[3]["label"] = "corrected"
    tiny.write_csv("raw.csv", [*rows, {"text": "", "label": "food"}])
    cli("predict", "--run", trained, "--input=raw.csv", "--output=labelled.csv")
    labelled = read_csv("labelled.csv")
    labelled[1]["status"] = "bad_reply"
    tiny.write_csv("labelled.csv", labelled)
    notices = fit("--data.train=labelled.csv").err
    assert "Read 29 of 31 rows" in notices and "27 rows have no label of their own" in notices
    assert textpare.load("run").labels == ["corrected", "food", "sport", "tech"]
    cli(
        "predict",
        "--run",
        trained,
        "--input",
        tiny.write_csv("bare.csv", [{"text": row["text"]} for row in rows]),
        "--output=bare.parquet",
    )
    assert "Read 30 of 30 rows" in fit("--data.train=bare.parquet", "--dry_run").err


def test_minimize_with_a_recipe_or_a_run(trained, backbone, cli):
    tiny.write_csv("long.csv", [{"n": n, **row} for n, row in enumerate(tiny.topic_rows(30, filler=200))])
    result = cli(
        "minimize", "--input=long.csv", "--recipe=head", "--max_tokens=7", "--backbone", backbone, "--output=head.csv"
    )
    source, minimized = read_csv("long.csv"), read_csv("head.csv")
    assert minimized == [row | {"text": " ".join(row["text"].split()[:5])} for row in source]
    before, after = (sum(len(row["text"]) for row in rows) for rows in (source, minimized))
    assert f"{1 - after / before:.1%} saved" in result.out
    cli("minimize", "--input=long.csv", "--run", trained, "--output=run.csv")
    assert [row["text"] for row in read_csv("run.csv")] == [
        row.text for row in textpare.load(trained).predict([row["text"] for row in source])
    ]
    cli("minimize", "--input=long.csv", "--recipe=evidence", "--backbone", backbone, "--output=evidence.csv")
    assert all(tiny.topic_of(row["text"]) == row["label"] for row in read_csv("evidence.csv"))


def test_a_run_with_linguistic_features_reloads(fit, pipeline):
    fit("--data.recipe=first+nouns:3+entities:2+tfidf:3", f"--data.spacy_pipeline={pipeline}")
    rows = read_jsonl("run/predictions.jsonl")
    assert [row.text for row in textpare.load("run").predict([row["text"] for row in rows])] == [
        row["pared_text"] for row in rows
    ]
    assert read_json("run/model/minimizer/minimizer.json")["spacy_pipeline"]["name"] == "en_core_web_sm"


def test_ddp_trains_and_counts_every_row_once(backbone, topics):
    tiny.write_csv("seven.csv", tiny.topic_rows(7, seed=2))
    flags = [
        "--data.validation=seven.csv",
        "--data.test=seven.csv",
        "--data.batch_size=3",
        "--trainer.devices=2",
        "--trainer.strategy=ddp",
        "--trainer.accelerator=cpu",
    ]
    done = subprocess.run(
        [sys.executable, tiny.CLI, "fit", *tiny.fit_flags(backbone, topics), *flags],
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr
    assert [path.name for path in Path("runs").iterdir()] == ["topics"]
    assert done.stdout.count("Run folder") == 1
    metrics, log = read_json("runs/topics/metrics.json"), read_csv("runs/topics/logs/version_0/metrics.csv")
    epoch = next(row for row in log if row["val/loss"])
    assert float(epoch["val/rows"]) == metrics["test/rows"] == 7
    assert float(epoch["val/accuracy"]) == pytest.approx(metrics["val/baseline/network/accuracy"])
    assert int(epoch["step"]) == 90 // 6 - 1
