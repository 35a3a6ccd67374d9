"""Fine-tuning an encoder: architectures, settings, padding and precision."""

import shutil

import numpy as np
import pytest
import torch
from lightning import Callback

import textpare
from tests import tiny
from tests.tiny import read_json
from textpare.lightning_modules import classifier as classifier_module
from textpare.lightning_modules.classifier import TextClassifier

TEXTS = ["bread and soup", "the coach of the team was very good with a new goal", "robot"]


def test_the_head_starts_as_a_model_of_the_frozen_encoder(fit):
    frozen = ["--model.learning_rate=0", "--model.head_learning_rate=null", "--data.test_share=0.4"]
    tiny.write_csv("short.csv", tiny.topic_rows(300, filler=1))
    fit(*frozen, "--data.train=short.csv")
    fit(*frozen, "--data.train=short.csv", "--model.probe=false", "--run=random")
    assert (
        read_json("run/metrics.json")["baseline/network/accuracy"]
        > 0.8
        > read_json("random/metrics.json")["baseline/network/accuracy"]
    )


@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize(
    "kind", ["bert", "distilbert", "roberta", "albert", "xlnet", "xlm-roberta", "electra", "modernbert"]
)
def test_each_architecture_fits_saves_and_reloads(kind, lora, fit, tmp_path, monkeypatch):
    before = {}
    finish = TextClassifier.finish

    def noting(module, data):
        before["ids"] = data.inputs.for_network.minimizer.budget.encode(TEXTS)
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
    assert textpare.load("run").network.backend.logits(before["ids"]) == pytest.approx(before["logits"], abs=1e-5)
    assert before["alone"][0] == pytest.approx(before["logits"][0], abs=1e-5)  # padding changes nothing
    assert before["unused"] == []  # which DDP would refuse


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
    assert torch.equal(textpare.load("run").network.backend.built().head.weight, best_head)
    assert read_json("run/metrics.json")["baseline/network/accuracy"] > 0.7


@pytest.mark.parametrize("best_epoch", [0, 2])
def test_the_kept_vectors_are_worked_out_again_only_if_an_earlier_epoch_ships(best_epoch, fit, monkeypatch):
    handed_over = {}
    fit_classifier = classifier_module.fit_classifier

    def noting(inputs, network, *rest):
        handed_over["kept"] = network.training_vectors
        handed_over["token_ids"] = [inputs.for_network.train.token_ids[row] for row in network.training_vectors.rows]
        return fit_classifier(inputs, network, *rest)

    def log_scripted_loss(module):
        module.log("val/loss", float(abs(module.current_epoch - best_epoch)))

    monkeypatch.setattr(classifier_module, "fit_classifier", noting)
    monkeypatch.setattr(TextClassifier, "on_validation_epoch_end", log_scripted_loss)
    fit("--trainer.max_epochs=3", "--model.freeze=null", "--model.learning_rate=0.02", "--data.validation_share=0.2")

    model = textpare.load("run")
    _, shipped_vectors = model.network.backend.outputs(handed_over["token_ids"])
    are_exact = np.allclose(handed_over["kept"].vectors, shipped_vectors, atol=1e-4)
    assert are_exact == (best_epoch == 0)  # the last epoch's are those of its steps, which cost no further pass
    if are_exact:
        unit_vectors = shipped_vectors / np.linalg.norm(shipped_vectors, axis=1, keepdims=True)
        assert model.detector.known["network"] == pytest.approx(unit_vectors, abs=1e-3)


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
    assert textpare.load("run").network.backend.built().head.weight.dtype == torch.float32
