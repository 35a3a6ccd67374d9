"""Downloads on first use, and the messages when they cannot be made."""

import sys

import pytest

import textpare
from textpare.cache import cache_folder
from textpare.data.formats import samples
from textpare.downloads import cached_download


def test_a_download_is_checked_cached_and_fetched_again_when_damaged():
    contents = [b"right", b"right", b"wrong"]

    def download():
        return cached_download(
            "thing",
            lambda path: path.write_bytes(contents.pop()),
            lambda path: path.read_bytes() == b"right",
            what="it",
            otherwise="",
        )

    with pytest.raises(textpare.TextpareError, match="checksum"):
        download()
    assert not (cache_folder() / "thing").exists()
    download().write_bytes(b"damaged")
    assert download().read_bytes() == download().read_bytes() == b"right"


def test_offline_the_error_names_what_is_missing_and_how_to_supply_it(fit, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setitem(sys.modules, "en_core_web_sm", None)  # as if it were not installed
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert (
        "BBC news sample" in (message := fit(f"--data.train={samples.PREFIX}bbc", ok=False).error)
        and "pip download" in message
    )
    assert "python -m spacy download en_core_web_sm" in fit("--data.recipe=nouns:5", ok=False).error
    assert "hf download some/backbone" in fit("--model.backbone=some/backbone", ok=False).error
