"""The preset `fast` without Lightning."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests import tiny
from tests.tiny import read_csv, read_json
from textpare.networks.encoder import embedding_table
from textpare.networks.pretrained import load_tokenizer
from textpare.networks.token_table import load_token_table
from textpare.training.linear_fit import LinearFit


def test_it_imports_no_torch_and_gives_the_run_that_lightning_gives(cli, backbone, topics):
    flags = ["fit", "--config=fast", f"--model.backbone={backbone}", f"--data.train={topics}", "--seed_everything=3"]
    program = (
        "import sys; from textpare.commands.main import main; "
        "sys.exit(main(sys.argv[1:]) or sorted({'torch', 'lightning', 'transformers'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", program, *flags, "--run=plain"], check=True)
    cli(*flags, "--run=lightning", "--trainer.max_epochs=1", "--trainer.logger=false")
    cli("fit", "--config=plain/config.yaml", "--run=repeated", "--trainer.logger=false")
    for run in ("lightning", "repeated"):
        assert read_json("plain/model/manifest.json") == read_json(f"{run}/model/manifest.json")
        assert read_json("plain/metrics.json") == read_json(f"{run}/metrics.json")
    plain, lightning = (yaml.safe_load(Path(run, "config.yaml").read_text()) for run in ("plain", "lightning"))
    assert plain["data"] == lightning["data"]
    plain, lightning = (read_csv(f"{run}/logs/version_0/metrics.csv") for run in ("plain", "lightning"))
    assert list(plain[0]) == list(lightning[0]) and len(plain) == len(lightning)
    assert list(Path("plain/wandb").glob("offline-run-*"))


@pytest.mark.parametrize(
    "flag",
    ["--data.network=true", "--data.llm=x", "--model.freeze=0.2", "--data.nope=1", "--print_config", "--data=Other"],
)
def test_any_other_setting_is_left_to_lightning(flag):
    assert LinearFit.parse(["fast"], ["--data.train=rows.csv"], None)
    assert LinearFit.parse(["fast"], ["--data.train=rows.csv", flag], None) is None


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_the_token_table_is_that_of_transformers(kind):
    backbone = str(tiny.encoder(Path("encoder"), kind))
    table = load_token_table(backbone)
    text = "The Soup, é and 足球"
    assert np.array_equal(table.embeddings, embedding_table(backbone))
    assert table.tokenizer.encode(text).ids == load_tokenizer(backbone)(text)["input_ids"]
