"""spaCy's annotations: which components run, and in how many processes."""

from tests import tiny
from textpare.context import annotation
from textpare.context.annotation import Annotator, load_pipeline


def test_only_the_needed_components_run(pipeline):
    assert load_pipeline(pipeline, "tags").pipe_names == ["tok2vec", "tagger", "attribute_ruler"]
    assert load_pipeline(pipeline, "entities").pipe_names == ["ner"]


def test_workers_give_the_same_annotations(monkeypatch):
    texts = [row["text"] + " Then it ended." for row in tiny.topic_rows(70)]
    alone = Annotator("").annotate(texts, "sentences", cached=False)
    monkeypatch.setattr(annotation, "_CHARACTERS_FOR_TWO_WORKERS", 1)
    assert Annotator("").annotate(texts, "sentences", cached=False) == alone
