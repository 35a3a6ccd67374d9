"""Articles' main texts and labels, from a site on loopback and from saved pages."""

from collections import Counter
from pathlib import Path

from tests import tiny
from tests.corpus.pages import article, dropped
from textpare.corpus.sections import Sections


def test_main_texts_with_mapped_labels_cleaned_and_balanced(site, corpus):
    site.pages |= {
        f"/{name}/{name}{n}": article(f"{name}{n}") for name in ("sport", "football", "no") for n in range(6)
    }
    site.pages |= {"/sport/copy": article("sport0"), "/sport/long": article(1, 3000), "/sport/stub": article(2, 10)}
    site.pages |= {"/sport/both": article(3), "/no/both2": article(3), "/about/us": article(4), "/no/gone": (410, {})}
    site.pages |= {"/no/file": (200, {"Content-Type": "application/pdf"})}
    Path("labels.yaml").write_text("sports: [sport, Football]\nno: no\nempty: [weather]")
    result = corpus("--labels=labels.yaml", paths=[*site.pages, "/no/no0#top", "not an address"])
    rows = tiny.read_csv("set.csv")
    assert Counter(row["label"] for row in rows) == {"sports": 6, "no": 6}
    assert all(row["text"].startswith("Café news") for row in rows)
    assert not any(word in row["text"] for row in rows for word in ("track", "Home page", "rights", "<p>"))
    assert {name: cause for name, cause in dropped().items() if "share" not in cause} == {
        "copy": "duplicate",
        "long": "outlier in length",
        "stub": "too short",
        "both": "duplicate under two labels",
        "both2": "duplicate under two labels",
        "us": "no label for its section",
        "gone": "HTTP 410",
        "file": "not HTML",
        "not an address": "not a web address",
    }
    assert "/about/us" not in dict(site.asked) and "labels empty" in result.err


def test_saved_pages_state_their_url_or_lie_in_their_section(cli):
    pages = {
        "one.html": article(1, head='<link rel="canonical" href="https://news.example/sport/one">'),
        "two.htm": "<!-- saved from url=(0030)https://news.example/tech/two -->" + article(2),
        "food/three.html": article(3),
        "four.html": article(4),
    }
    for name, page in pages.items():
        Path("saved", name).parent.mkdir(parents=True, exist_ok=True)
        Path("saved", name).write_text(page, encoding="utf-8")
    cli("corpus", "--input=saved", "--output=set.jsonl")
    assert [row["label"] for row in tiny.read_jsonl("set.jsonl")] == ["food", "sport", "tech"]
    assert dropped() == {"four.html": "no label for its section"}


def test_the_deepest_section_decides():
    sections = Sections({"news": "general", "tech": "tech", "news/world": "world", "money": "business"})
    urls = ["x.example/news/tech/a", "x.example/news/world/a", "x.example/world/tech", "money.x.example/2024/a"]
    assert [sections.label(f"https://{url}") for url in urls] == ["tech", "world", None, "business"]
