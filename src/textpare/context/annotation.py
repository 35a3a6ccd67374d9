"""spaCy's annotations, in layers that are computed only when a recipe needs them and cached one by one."""

import re
import sys
import time
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from joblib import Parallel, cpu_count, delayed

from textpare.cache import Store
from textpare.context.pipeline import find_pipeline, pipeline_identity
from textpare.notices import progress
from textpare.storage import digest
from textpare.text.cleaning import bounded

PARTS_OF_SPEECH = {"nouns": "NOUN", "verbs": "VERB", "adjectives": "ADJ", "adverbs": "ADV", "proper_nouns": "PROPN"}
MAX_CHARACTERS = 20_000

_COMPONENTS = {"tags": {"tagger", "morphologizer", "attribute_ruler"}, "entities": {"ner"}}
_LONG_RUN = re.compile(r"(\S{60})(?=\S)")  # spaCy's tokenizer is quadratic in the length of a run
_CHUNK = 64
_WORTH_WORKERS = 600_000  # characters: a worker needs some seconds to start


class Annotator:
    """Layers: `sentences` (first, second, last), `tags` (words by part of speech) and `entities`.

    `saved_seconds` is what the annotations that came from the cache once took, so that a run can count them.
    """

    def __init__(self, pipeline: str) -> None:
        self.pipeline = pipeline
        self.saved_seconds = 0.0

    @cached_property
    def folder(self) -> Path:
        return find_pipeline(self.pipeline)

    def annotate(self, texts: Sequence[str], layer: str, *, cached: bool) -> list[Any]:
        folder = None if layer == "sentences" else self.folder
        source = pipeline_identity(folder) if folder else "sentencizer"
        keys = [digest(source, layer, text) for text in texts]
        store = Store("annotations") if cached else None
        found = store.get(keys) if store else {}
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in found}
        self.saved_seconds += sum(seconds for _, seconds in found.values())
        pending, start = iter(missing), time.perf_counter()
        with progress(None, f"Finding {layer}", len(missing)) as bar:
            for chunk in _compute(folder, layer, list(missing.values())):
                seconds, start = (time.perf_counter() - start) / len(chunk), time.perf_counter()
                fresh = {next(pending): (annotation, round(seconds, 6)) for annotation in chunk}
                if store:
                    store.put(fresh)
                found |= fresh
                bar.update(len(fresh))
        return [found[key][0] for key in keys]


def _compute(folder: Path | None, layer: str, texts: list[str]) -> Iterator[list[Any]]:
    texts = [_LONG_RUN.sub(r"\1 ", bounded(text, MAX_CHARACTERS)) for text in texts]
    work = sum(map(len, texts)) // (1 if folder else 20)
    workers = max(1, min(cpu_count(), 2 * work // _WORTH_WORKERS))
    chunks = (texts[start : start + _CHUNK] for start in range(0, len(texts), _CHUNK))
    return Parallel(workers, return_as="generator")(delayed(_annotate)(folder, layer, chunk) for chunk in chunks)


def _annotate(folder: Path | None, layer: str, texts: list[str]) -> list[Any]:
    nlp = load_pipeline(folder, layer)
    with nlp.memory_zone():  # or the vocabulary grows with every new word of a stream
        return [_READERS[layer](doc) for doc in nlp.pipe(texts, batch_size=16)]


@cache
def load_pipeline(folder: Path | None, layer: str) -> Any:
    """The pipeline with only the layer's components, and the shared encoders that they listen to."""
    import spacy

    if folder is None:
        nlp = spacy.blank("en")
        nlp.add_pipe("sentencizer")
        return nlp
    nlp = spacy.load(folder)
    wanted = _COMPONENTS[layer]
    nlp.select_pipes(
        enable=[name for name, pipe in nlp.pipeline if wanted & {name, *getattr(pipe, "listening_components", ())}]
    )
    return nlp


def _sentences(doc: Any) -> list[str]:
    """The first, the second and the last, as far as the text has them."""
    sentences = [sentence.text for sentence in doc.sents if any(token.is_alpha or token.like_num for token in sentence)]
    return sentences if len(sentences) <= 3 else [*sentences[:2], sentences[-1]]


def _tags(doc: Any) -> dict[str, list[str]]:
    words = [token for token in doc if any(character.isalpha() for character in token.text)]
    return {tag: [token.text for token in words if token.pos_ == tag] for tag in PARTS_OF_SPEECH.values()}


def _entities(doc: Any) -> list[str]:
    return [entity.text for entity in doc.ents]


_READERS = {"sentences": _sentences, "tags": _tags, "entities": _entities}


def import_spacy_alone() -> None:
    """spaCy imports torch wherever that is installed, and its small pipelines have no use for it."""
    if "torch" not in sys.modules:
        sys.modules["torch"] = None  # type: ignore[assignment]
        try:
            import spacy  # noqa: F401
        finally:
            del sys.modules["torch"]
