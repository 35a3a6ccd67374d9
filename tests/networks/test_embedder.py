"""An embedder's pooling and prefix."""

import json
from pathlib import Path

import numpy as np
import pytest

import textpare
from tests import tiny
from textpare.data.example import Example
from textpare.networks.embedder import Embedder
from textpare.vectors import unit


def test_an_embedder_is_pooled_and_prefixed_as_its_files_say(fit_icl, tmp_path):
    folder = tiny.encoder(tmp_path / "cls")
    rows = [Example("soup and bread")]
    (Path(folder) / "1_Pooling").mkdir()
    (Path(folder) / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))
    (Path(folder) / "config_sentence_transformers.json").write_text(json.dumps({"prompts": {"query": "then: "}}))
    fit_icl(f"--data.embedder={folder}")
    embedder = textpare.load("run").prompter.demonstrations.embedder
    plain = Embedder(str(folder))
    first = (
        plain.model(**plain.tokenizer(["then: soup and bread"], return_tensors="pt")).last_hidden_state[0, 0].detach()
    )
    assert embedder.embed(rows)[0] == pytest.approx((first / first.norm()).numpy(), abs=1e-5)


@pytest.mark.parametrize("pooling", ["max", "weightedmean"])
def test_the_rarer_poolings_ignore_padding(backbone, pooling):
    embedder = Embedder(str(backbone), pooling)
    rows = [Example("soup and bread"), Example("a goal " * 9)]
    hidden = (
        embedder.model(**embedder.tokenizer([rows[0].text], return_tensors="pt")).last_hidden_state[0].detach().numpy()
    )
    wanted = hidden.max(axis=0) if pooling == "max" else np.arange(1, len(hidden) + 1) @ hidden
    assert embedder.embed(rows)[0] == pytest.approx(unit(wanted[None])[0], abs=1e-5)
