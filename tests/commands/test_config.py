"""`config`, which lists presets and copies them out."""

from pathlib import Path

from textpare.presets import presets
from textpare.training.lightning_cli import TextpareCLI


def test_a_preset_that_extends_another_has_its_settings_when_copied_out(cli):
    cli("config", "paper/imdb", "--output=mine.yaml")
    parsed = TextpareCLI("fit", ["mine.yaml"], [])
    data = parsed.datamodule
    assert (data.sources["train"], str(data.settings.recipe)) == (
        "stanfordnlp/imdb",
        "first+last+adjectives:10+adverbs:5",
    )
    assert (parsed.model.backbone, data.settings.blend, data.resplit) == ("google-bert/bert-base-uncased", False, True)


def test_config_lists_and_copies_presets(cli):
    assert [line.split()[0] for line in cli("config").out.splitlines()] == list(presets())
    cli("config", "icl", "--output=mine.yaml")
    assert Path("mine.yaml").read_text() == cli("config", "icl").out == presets()["icl"].read_text()
    assert "already there" in cli("config", "classifier", "--output=mine.yaml", ok=False).error
