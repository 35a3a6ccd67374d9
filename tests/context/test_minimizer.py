"""What each feature of a recipe keeps, within the token budget."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import tiny
from textpare.context import annotation
from textpare.context.annotation import Annotator
from textpare.context.minimizer import Minimizer
from textpare.context.recipe import CONTROLS, Recipe
from textpare.text.budget import Budget, share

STORY = (
    "Maria quickly bought a red car in Paris. The old dog slowly chased the car. "
    "The dog barked at Maria, and the dog chased a cat. Nobody slept well."
)
TOKENIZERS = [tiny.wordpiece(), tiny.byte_level()]


def minimize(recipe, texts, pipeline="en_core_web_sm", tokens=400, tokenizer=TOKENIZERS[0], **options):
    minimizer = Minimizer(
        Recipe.parse(recipe), Budget(tokenizer, tokens), annotator=Annotator(str(pipeline)), **options
    )
    return minimizer.fitted(texts).minimize(texts, cached=True)


@pytest.mark.parametrize(
    ("recipe", "kept"),
    [
        ("first", "Maria quickly bought a red car in Paris."),
        ("second", "The old dog slowly chased the car."),
        ("last", "Nobody slept well."),
        ("nouns:2", "dog car"),
        ("verbs:2", "chased bought"),
        ("adjectives:5", "red old"),
        ("adverbs:2", "quickly slowly"),
        ("proper_nouns:5", "Maria Paris"),
        ("entities:1", "Maria"),
        ("tfidf:1", "dog"),
        ("rake:1", "old dog slowly chased"),
        ("last+nouns:1+adjectives:1", "Nobody slept well. dog red"),
        ("full", STORY),
    ],
)
def test_each_feature(recipe, kept, pipeline):
    assert minimize(recipe, [STORY], pipeline) == [kept]


def test_controls_keep_the_ends():
    text = "bread cheese soup salad butter goal match coach team score"
    assert minimize("head", [text], tokens=6) == ["bread cheese soup salad"]
    assert minimize("head+tail", [text], tokens=6) == ["bread cheese team score"]
    assert minimize("head+tail", [text], tokens=12) == [text]


def test_a_lone_sentence_is_not_repeated():
    assert minimize("first+second+last", ["The team was good."]) == ["The team was good."]


def test_sharing_the_budget_keeps_every_part_and_the_plain_cut_does_not():
    text = "The " + "very " * 30 + "good day. It was soup."
    assert minimize("first+last", [text], tokens=12) == ["The very very very very very It was soup."]
    assert minimize("first+last", [text], tokens=12, share_budget=False) == ["The" + " very" * 9]
    assert share([50, 2, 50], 20) == [9, 2, 9]


def test_a_second_recipe_does_not_tag_again(pipeline, monkeypatch):
    minimize("nouns:2", [STORY], pipeline)
    monkeypatch.setattr(annotation, "load_pipeline", None)
    assert minimize("verbs:1", [STORY], pipeline) == ["chased"]


@given(
    st.lists(st.text(st.characters(), max_size=40), max_size=12).map(" ".join),
    st.sampled_from([*CONTROLS, "first+last+rake:5", "tfidf:9+second"]),
    st.sampled_from(TOKENIZERS),
    st.integers(4, 40),
)
def test_any_text_stays_within_the_budget(text, recipe, tokenizer, tokens):
    (minimized,) = minimize(recipe, [text], tokens=tokens, tokenizer=tokenizer)
    assert len(tokenizer.encode(minimized)) <= tokens


def test_a_tokenizer_that_cannot_read_the_texts_is_warned_of(fit):
    tiny.write_csv("greek.csv", [{"text": f"καλημέρα κόσμε {n}", "label": "ab"[n % 2]} for n in range(20)])
    assert "unknown tokens" in fit("--data.train=greek.csv").err
