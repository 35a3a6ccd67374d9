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
from textpare.data.streaming import chunks
from textpare.notices import progress
from textpare.storage import digest
from textpare.text.cleaning import bounded

PARTS_OF_SPEECH = {"nouns": "NOUN", "verbs": "VERB", "adjectives": "ADJ", "adverbs": "ADV", "proper_nouns": "PROPN"}

_MAX_CHARACTERS = 20_000  # how much of a text is annotated: its head and its tail
_LONG_RUN = re.compile(r"(\S{60})(?=\S)")  # spaCy's tokenizer is quadratic in the length of a run without spaces
_COMPONENTS = {"tags": {"tagger", "morphologizer", "attribute_ruler"}, "entities": {"ner"}}  # that a layer needs
_TEXTS_PER_TASK = 64  # how many texts a worker gets at a time, and so how often the cache is written
_SPACY_BATCH_SIZE = 16
_CHARACTERS_FOR_TWO_WORKERS = 600_000  # less work stays in this process, since a worker needs some seconds to start
_SENTENCIZER_SPEEDUP = 20  # characters count this many times less where only sentences are found


class Annotator:
    """Annotates texts with spaCy, one layer at a time.

    The layers are `sentences` (a list of the first, the second and the last), `tags` (lists of words by part of
    speech) and `entities` (a list of named entities).

    Attributes:
        pipeline: The name or the folder of a trained spaCy pipeline. Sentences are found without it.
        saved_seconds: How long the annotations that came from the cache took to compute, so that a run can count them.
    """

    def __init__(self, pipeline: str) -> None:
        self.pipeline = pipeline
        self.saved_seconds = 0.0

    @cached_property
    def folder(self) -> Path:
        return find_pipeline(self.pipeline)

    def annotate(self, texts: Sequence[str], layer: str, *, cached: bool) -> list[Any]:
        """Return each text's annotation in this layer. With `cached`, annotations are kept in the cache on disk."""
        folder = None if layer == "sentences" else self.folder
        source = pipeline_identity(folder) if folder else "sentencizer"
        keys = [digest(source, layer, text) for text in texts]

        store = Store("annotations") if cached else None
        entries = store.get(keys) if store else {}  # each is an annotation and the seconds that it took
        self.saved_seconds += sum(seconds for _, seconds in entries.values())
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in entries}

        with progress(None, f"Finding {layer}", len(missing)) as bar:
            for new_entries in _compute_entries(folder, layer, missing):
                if store:
                    store.put(new_entries)
                entries |= new_entries
                bar.update(len(new_entries))
        return [entries[key][0] for key in keys]


def _compute_entries(
    folder: Path | None, layer: str, texts_by_key: dict[str, str]
) -> Iterator[dict[str, tuple[Any, float]]]:
    """Yield the cache's entries for the texts, a chunk at a time. A chunk's texts share its time equally."""
    started = time.perf_counter()
    key_chunks = chunks(texts_by_key, _TEXTS_PER_TASK)
    annotation_chunks = _annotate_in_parallel(folder, layer, list(texts_by_key.values()))
    for annotations, keys in zip(annotation_chunks, key_chunks, strict=True):
        finished = time.perf_counter()
        seconds_each = round((finished - started) / len(keys), 6)
        started = finished
        yield {key: (annotation, seconds_each) for key, annotation in zip(keys, annotations, strict=True)}


def _annotate_in_parallel(folder: Path | None, layer: str, texts: list[str]) -> Iterator[list[Any]]:
    """Yield the texts' annotations in order, a chunk at a time, from as many processes as the work is worth."""
    texts = [_LONG_RUN.sub(r"\1 ", bounded(text, _MAX_CHARACTERS)) for text in texts]
    work = sum(len(text) for text in texts)
    if folder is None:
        work //= _SENTENCIZER_SPEEDUP
    workers = max(1, min(cpu_count(), 2 * work // _CHARACTERS_FOR_TWO_WORKERS))
    tasks = (delayed(_annotate)(folder, layer, chunk) for chunk in chunks(texts, _TEXTS_PER_TASK))
    return Parallel(workers, return_as="generator")(tasks)


def _annotate(folder: Path | None, layer: str, texts: list[str]) -> list[Any]:
    nlp = load_pipeline(folder, layer)
    read_layer = _LAYER_READERS[layer]
    with nlp.memory_zone():  # or the vocabulary grows with every new word of a stream
        return [read_layer(doc) for doc in nlp.pipe(texts, batch_size=_SPACY_BATCH_SIZE)]


@cache
def load_pipeline(folder: Path | None, layer: str) -> Any:
    """Load the pipeline with only the layer's components, and the shared encoders that they listen to.

    Without a folder, return a pipeline that only splits sentences, by rule.
    """
    import spacy

    if folder is None:
        nlp = spacy.blank("en")
        nlp.add_pipe("sentencizer")
        return nlp
    nlp = spacy.load(folder)
    needed = _COMPONENTS[layer]
    enabled = []
    for name, component in nlp.pipeline:
        listeners = getattr(component, "listening_components", ())
        if name in needed or needed.intersection(listeners):
            enabled.append(name)
    nlp.select_pipes(enable=enabled)
    return nlp


def _sentences(doc: Any) -> list[str]:
    """Return the first, the second and the last sentence, as far as the text has them."""
    sentences = [sentence.text for sentence in doc.sents if _has_word_or_number(sentence)]
    if len(sentences) <= 3:
        return sentences
    return [sentences[0], sentences[1], sentences[-1]]


def _has_word_or_number(sentence: Any) -> bool:
    return any(token.is_alpha or token.like_num for token in sentence)


def _tags(doc: Any) -> dict[str, list[str]]:
    """Return the text's words by part of speech. A token without a letter is no word."""
    words_by_tag: dict[str, list[str]] = {tag: [] for tag in PARTS_OF_SPEECH.values()}
    for token in doc:
        if token.pos_ in words_by_tag and any(character.isalpha() for character in token.text):
            words_by_tag[token.pos_].append(token.text)
    return words_by_tag


def _entities(doc: Any) -> list[str]:
    return [entity.text for entity in doc.ents]


_LAYER_READERS = {"sentences": _sentences, "tags": _tags, "entities": _entities}


def import_spacy_alone() -> None:
    """Import spaCy without letting it import torch, which is slow to load and which its small pipelines do not use."""
    if "torch" not in sys.modules:
        # With this entry, `import torch` fails as if it were not installed.
        sys.modules["torch"] = None  # type: ignore[assignment]
        try:
            import spacy  # noqa: F401
        finally:
            del sys.modules["torch"]
