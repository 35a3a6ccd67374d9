"""The layout's rules, the presets, and the README."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import released, tiny
from tests.conftest import DOWNLOADS
from tests.served import as_command
from textpare.commands.main import VERBS
from textpare.presets import presets
from textpare.training.lightning_cli import TextpareCLI

ROOT = tiny.CLI.parent


@pytest.mark.parametrize("verb", ["", *VERBS])
def test_help_imports_nothing_heavy(verb):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", tiny.CLI, *verb.split(), "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.startswith("usage: textpare")
    assert not re.search(r"\| +(torch|lightning|transformers|spacy|sklearn|scipy|pyarrow)$", done.stderr, re.MULTILINE)


@pytest.mark.parametrize("name", [name for name in presets() if not name.startswith(("grids/", "sweep"))])
def test_each_preset_parses_and_opens_with_its_command(name):
    assert presets()[name].read_text().startswith(f"# textpare fit --config {name}")
    assert TextpareCLI("fit", [name], []).model.backbone


@pytest.mark.parametrize(
    ("preset", "own"), [("classifier", "--data.recipe evidence"), ("sicl_free", "--data.policy free")]
)
def test_a_presets_help_has_its_own_flags_first_as_users_type_them(preset, own, cli):
    text = cli("fit", "--config", preset, "--help").out
    parsed = TextpareCLI("fit", [preset], [])
    for part, owner in (("data", parsed.datamodule), ("model", parsed.model)):
        listed = f"{type(owner).__module__}.{type(owner).__name__}"
        names = re.findall(rf"^{listed}\((\w+)\)$", released.SNAPSHOT.read_text(), re.MULTILINE)
        assert len(names) > 5
        for name in names:
            assert re.search(rf"\n  --{part}\.{name} .*\n      \S", text), name
    assert text.index(own) < text.index("--model.backbone") < text.index("--trainer.max_epochs")
    assert ".init_args." not in text and len(text.splitlines()) < 220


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


def test_the_docs_link_to_what_exists():
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


@pytest.mark.readme
def test_the_readmes_commands_run():
    """`make quickstart` is replaced by its recipe; the lines that install or test are how we got here. The server
    gets a free port."""
    quickstart = re.search(r"quickstart: install\n\t\$\(BIN\)/(.*)", (ROOT / "Makefile").read_text()).group(1)
    for name in ("cli.py", "configs"):
        Path(name).symlink_to(ROOT / name)
    tiny.write_csv("tickets.csv", tiny.topic_rows(60))
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "TEXTPARE_CACHE": str(DOWNLOADS),
    }
    for language, block in re.findall(
        r"```(sh|python)\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL
    ):
        script = re.sub(
            r"^(make|source|pip|curl|python cli.py serve) .*",
            "",
            block.replace("make quickstart", quickstart),
            flags=re.MULTILINE,
        )
        subprocess.run(
            ["bash", "-ec", script] if language == "sh" else [sys.executable, "-c", block], env=environment, check=True
        )
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    with as_command(*re.search(r"^python cli.py serve ([^#\n]*)", readme, re.MULTILINE)[1].split()) as served:
        status, body = served.send("/predict", re.search(r"^curl .* -d '(.*)'", readme, re.MULTILINE)[1].encode())
    assert status == 200 and body["predictions"][0]["prediction"] in tiny.TOPICS
    assert tiny.read_json("runs/bbc/metrics.json")["test/macro_f1"] >= 0.94
    assert tiny.read_json("runs/bbc_headlines/metrics.json")["test/accuracy"] >= 0.7
    assert [row["prediction"] for row in tiny.read_csv("predictions.csv")] == ["business", "sports"]
