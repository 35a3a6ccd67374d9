"""The presets, and the README's and the docs' links and commands."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import tiny
from tests.conftest import DOWNLOADS
from tests.served import as_command
from tests.tiny import TAG_ROWS, pair_rows, read_csv, score_rows
from textpare.presets import presets
from textpare.training.lightning_cli import TextpareCLI

ROOT = tiny.CLI.parent


def test_the_docs_examples_run(cli, backbone, server):
    tiny.write_csv("tags.csv", [row | {"label": ";".join(row["label"])} for row in TAG_ROWS])
    files = {
        "stars": score_rows(90),
        "pairs": pair_rows(90),
        "tickets": tiny.topic_rows(150),
        "few": tiny.topic_rows(15),
    }
    for name, rows in (files | {"new": [{"text": row["text"]} for row in tiny.topic_rows(9, seed=1)]}).items():
        tiny.write_csv(f"{name}.csv", rows)
    commands = re.findall(r"^textpare (.*)", (tiny.CLI.parent / "docs/tasks.md").read_text("utf-8"), re.MULTILINE)
    llm = ["--data.llm=scripted", f"--data.base_url={server.url}", f"--data.embedder={backbone}"]
    for words in map(shlex.split, commands):
        small = [f"--model.backbone={backbone}", "--trainer.logger=false", *(llm if "icl" in words else ())]
        cli(*words, *(small if words[0] == "fit" else ()))
    assert (
        len(list(Path("runs").glob("*/metrics.json"))) == 6
        and len(read_csv("tagged.csv")) == len(read_csv("checked.csv")) == 9
    )


@pytest.mark.parametrize("name", [name for name in presets() if not name.startswith(("grids/", "sweep"))])
def test_each_preset_parses_and_opens_with_its_command(name):
    assert presets()[name].read_text().startswith(f"# textpare fit --config {name}")
    assert TextpareCLI("fit", [name], []).model.backbone


def anchors_of(page):
    """The anchors that GitHub gives the page's headings."""
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_docs_link_to_what_exists():
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            assert not anchor or anchor in anchors_of(target), f"{page.name} links to {name}#{anchor}"


def test_the_readmes_fit_commands_parse(cli, rare_run):
    shutil.copytree(rare_run, "runs/first")
    commands = re.findall(r"^python cli.py (fit [^#\n]*)", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)
    assert sum("--config paper/" in command for command in commands) == 3
    for command in commands:
        with pytest.raises(SystemExit) as ended:
            cli(*shlex.split(command), "--print_config")
        assert ended.value.code == 0, command


@pytest.mark.readme
def test_the_readmes_commands_run():
    """`make quickstart` is replaced by its recipe; the lines that install or test are how we got here. The server
    gets a free port. Left out are the papers' commands, whose models are too large, those for a W&B account,
    and the labelling page, which has tests of its own."""
    quickstart = re.search(r"quickstart: install\n\t\$\(BIN\)/(.*)", (ROOT / "Makefile").read_text()).group(1)
    for name in ("cli.py", "configs"):
        Path(name).symlink_to(ROOT / name)
    tickets = [row | {"product": "ab"[index % 2], "price": index} for index, row in enumerate(tiny.topic_rows(60))]
    tiny.write_csv("tickets.csv", tickets)
    tiny.write_csv("labels.csv", tiny.topic_rows(30))
    tiny.write_csv("more.csv", tiny.topic_rows(30, seed=2))
    tiny.write_csv("later.csv", tiny.topic_rows(30, seed=3))
    tiny.write_csv("pile.csv", [{"text": row["text"]} for row in tiny.topic_rows(90, seed=1)])
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "TEXTPARE_CACHE": str(DOWNLOADS),
    }
    for language, block in re.findall(
        r"```(sh|python)\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL
    ):
        script = re.sub(
            r"^(make|source|pip|curl|wandb|python cli.py (serve|label|report --dashboard|fit --config paper/\S+)) .*",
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
