"""The selectors that ask the LLM about the pool's rows. Its replies are cached, so a row is paid for once."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy.special import softmax

from textpare.data.example import Example
from textpare.data.streaming import chunks
from textpare.errors import TextpareError, require
from textpare.in_context.decomposition.asking import Query
from textpare.in_context.labels.space import Texts, written
from textpare.in_context.llm.backend import IMAGE, Reply, Request
from textpare.in_context.llm.parsing import parse_text
from textpare.in_context.retrieval.plain import words
from textpare.in_context.retrieval.retriever import Rows
from textpare.in_context.retrieval.selector import Selector
from textpare.notices import progress, warn
from textpare.text.cleaning import bounded, one_line

_SCORED_CHARACTERS = 600
_PROBES = 3
_CAPTION_TOKENS = 24


@dataclass
class Judged(Selector):
    def __post_init__(self) -> None:
        super().__post_init__()
        self._known: dict[Example, Any] = {}

    def _remembered(
        self, rows: Sequence[Example], judge: Callable[[list[Example]], Sequence[Any]]
    ) -> dict[Example, Any]:
        new = [row for row in dict.fromkeys(rows) if row not in self._known]
        self._known |= zip(new, judge(new), strict=True)
        return self._known

    def _ask(self, requests: Sequence[Request]) -> list[Reply]:
        batches = chunks(progress(requests, "Selecting demonstrations"), 64)
        replies = [reply for batch in batches for reply in self.tools.asker.llm.ask(batch)]
        if failed := [reply for reply in replies if reply.error]:
            warn(f"{len(failed):,} of {self.name}'s calls failed ({failed[0].error}), and their rows rank last.")
        return replies

    def _refuse_server(self, what: str) -> str:
        return (
            f"The retriever {self.name} needs the log-probability of {what}, which a chat server cannot give. Use a "
            "local --data.llm, or another --data.retriever, such as kate."
        )


@dataclass
class ByLabelChance(Judged):
    """Goes by the probability that the LLM gives a row's own label; of a text to be written, that of its mean token."""

    def check(self, *, on_server: bool, generation: bool) -> None:
        require(not (on_server and generation), self._refuse_server("each row's target"))

    def fit(self, rows: Rows, shots: int) -> None:
        self._probe(rows.shown)

    def _probe(self, rows: Sequence[Example]) -> None:
        replies = []
        for row in rows[:_PROBES]:
            replies += self.tools.asker.llm.ask([self._request(row, ())])
            if replies[-1].logprobs:
                return
        cause = f"failed with {replies[-1].text}" if replies[-1].error else "gives none for its answers."
        raise TextpareError(
            f"The retriever {self.name} needs log-probabilities, and the server {cause} Use a local --data.llm, a "
            "server that has them, or another --data.retriever, such as kate.",
        )

    def _request(self, row: Example, shown: tuple[Example, ...]) -> Request:
        asker = self.tools.asker
        request = asker.request((Query(replace(row, label=None), shown, asker.root), (asker.root,)))
        if isinstance(asker.root, Texts):
            target = one_line(str(row.label))[:_SCORED_CHARACTERS]
            request = replace(request, answers=(target,), writes=0, tokens=0)
        return replace(request, scored=True)

    def _chances(self, asked: Sequence[tuple[Example, tuple[Example, ...]]]) -> list[float]:
        root, chances = self.tools.asker.root, []
        for (row, _), reply in zip(asked, self._ask([self._request(*one) for one in asked]), strict=True):
            if not reply.logprobs:
                chances.append(0.0)
            elif isinstance(root, Texts):
                chances.append(float(np.exp(reply.logprobs[0] / reply.completion_tokens)))
            else:
                own = np.argmin([root.loss(answer, row.label or 0.0) for answer in root.answers])
                chances.append(float(softmax(np.array(reply.logprobs))[own]))
        return chances


class ICCL(ByLabelChance):
    """The nearest rows, from the one whose label the LLM finds likeliest without help to the hardest."""

    name = "iccl"

    def select(self, pool: Rows, queries: Rows, shots: int) -> list[list[int]]:
        if not self._known:  # a saved model may have been given another server
            self._probe(pool.shown)
        chosen = pool.nearest(queries, shots)
        rows = [pool.shown[at] for places in chosen for at in places]
        ease = self._remembered(rows, lambda new: self._chances([(row, ()) for row in new]))
        return [sorted(places, key=lambda at: -ease[pool.shown[at]]) for places in chosen]

    def calls(self, pool: int, queries: int, shots: int) -> int:
        return min(pool, _PROBES + queries * shots)


@dataclass
class DeltaKNN(ByLabelChance):
    """A candidate's gain on a row is the one-shot less the zero-shot probability of that row's label. A query gets the
    candidates with the best mean gain on its `neighbours` nearest of those `rows`. Both are samples of the pool."""

    name, learns = "delta_knn", True
    candidates: int = 24
    rows: int = 40
    neighbours: int = 5

    def fit(self, rows: Rows, shots: int) -> None:
        super().fit(rows, shots)
        places = [copies[0] for copies in rows.places.values()]
        random.Random(self.tools.seed).shuffle(places)
        shown, judged = rows.take(places[: max(self.candidates, shots + 1)]), rows.take(places[-self.rows :])
        pairs = [(one, row) for one in range(len(shown)) for row in range(len(judged))]
        pairs = [(one, row) for one, row in pairs if shown.examples[one].key != judged.examples[row].key]
        alone = self._chances([(row, ()) for row in judged.shown])
        helped = self._chances([(judged.shown[row], (shown.shown[one],)) for one, row in pairs])
        gains = np.zeros((len(shown), len(judged)), np.float32)
        for (one, row), chance in zip(pairs, helped, strict=True):
            gains[one, row] = chance - alone[row]
        keys = np.array([list(row.key) for row in shown.examples], np.uint8)
        self._state: dict[str, np.ndarray] = {
            "gains": gains,
            "keys": keys,
            "vectors": np.ascontiguousarray(judged.vectors),
        }

    def select(self, pool: Rows, queries: Rows, shots: int) -> list[list[int]]:
        places, chosen = [pool.places[key.tobytes()][0] for key in self._state["keys"]], []
        for query, vector in zip(queries.examples, queries.vectors, strict=True):
            near = np.argsort(-self._state["vectors"] @ vector, kind="stable")[: self.neighbours]
            best = [places[at] for at in np.argsort(-self._state["gains"][:, near].mean(axis=1), kind="stable")]
            chosen.append([at for at in best if pool.examples[at].key != query.key][:shots])
        return chosen

    def calls(self, pool: int, queries: int, shots: int) -> int:
        candidates = min(pool, max(self.candidates, shots + 1))
        return 0 if hasattr(self, "_state") else _PROBES + min(pool, self.rows) * (1 + candidates)

    def save(self, folder: Path, pool: Rows) -> None:
        save_file(self._state, folder / "retriever.safetensors")

    def load(self, folder: Path, pool: Rows) -> None:
        self._state = load_file(folder / "retriever.safetensors")


@dataclass
class Shortlisted(Judged):
    """Chooses among the nearest rows: `shortlist` of them for each shot."""

    shortlist: int = 3

    def calls(self, pool: int, queries: int, shots: int) -> int:
        return min(pool, queries * shots * self.shortlist)


class PPL(Shortlisted):
    """The rows whose text and label have the lowest perplexity after the instruction, lowest first."""

    name, only_for = "ppl", "texts"

    def check(self, *, on_server: bool, generation: bool) -> None:
        require(not on_server, self._refuse_server("each demonstration's text"))

    def select(self, pool: Rows, queries: Rows, shots: int) -> list[list[int]]:
        self.check(on_server=self.tools.asker.llm.backend.on_server, generation=False)
        chosen = pool.nearest(queries, shots * self.shortlist)
        surprise = self._remembered([pool.shown[at] for places in chosen for at in places], self._log_perplexities)
        return [sorted(places, key=lambda at: surprise[pool.shown[at]])[:shots] for places in chosen]

    def _log_perplexities(self, rows: list[Example]) -> list[float]:
        asker, requests = self.tools.asker, []
        for row in rows:
            parts = (row.text, row.text_pair, written("" if row.label is None else row.label))
            text = bounded(one_line(" ".join(filter(None, parts))), _SCORED_CHARACTERS)
            requests.append(Request(asker.wording.task(asker.root, row) + "\n\n", "Text:", (text,), scored=True))
        return [-one.logprobs[0] / one.completion_tokens if one.logprobs else np.inf for one in self._ask(requests)]


class Rerank(Shortlisted):
    """The similar images whose label and caption share the most words with the LLM's caption of the query."""

    name, only_for = "icl_rerank", "images"

    def select(self, pool: Rows, queries: Rows, shots: int) -> list[list[int]]:
        shortlists, chosen = pool.nearest(queries, shots * self.shortlist), []
        captions = self._remembered([pool.shown[at] for places in shortlists for at in places], self._captions)
        for wanted, places in zip(self._captions(list(queries.shown)), shortlists, strict=True):
            said = {at: captions[pool.shown[at]] | _content(str(pool.shown[at].label)) for at in places}
            agreement = {at: len(found & wanted) / max(1, len(found | wanted)) for at, found in said.items()}
            chosen.append(sorted(places, key=agreement.__getitem__, reverse=True)[:shots])
        return chosen

    def calls(self, pool: int, queries: int, shots: int) -> int:
        return queries + super().calls(pool, queries, shots)

    def _captions(self, rows: list[Example]) -> list[set[str]]:
        question = "\nDescribe the image in one short sentence."
        asked = [
            Request(f"Image: {IMAGE}", question, (), (row.image or b"",), writes=1, tokens=_CAPTION_TOKENS)
            for row in rows
        ]
        return [set() if reply.error else _content(parse_text(reply.text)) for reply in self._ask(asked)]


def _content(text: str) -> set[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return set(words(Example(text.replace("_", " ")))) - ENGLISH_STOP_WORDS
