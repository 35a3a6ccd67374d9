"""Made-up articles, and the causes for which `corpus` dropped some."""

import random

from tests import tiny


def article(seed, words=150, head=""):
    chance = random.Random(seed)
    sentences = [" ".join(chance.choices(tiny.FILLER, k=10)).capitalize() + "." for _ in range(words // 10)]
    body = "".join(f"<p>{' '.join(sentences[start : start + 5])}</p>" for start in range(0, len(sentences), 5))
    return (
        f"<html><head>{head}<script>track()</script></head><body><nav><a href='/'>Home page</a></nav>"
        f"<article><p>Café news for the day, as it was.</p>{body}</article>"
        "<footer>All rights reserved</footer></body></html>"
    )


def dropped():
    return {row["url"].rpartition("/")[2]: row["dropped"] for row in tiny.read_csv("set.dropped.csv")}
