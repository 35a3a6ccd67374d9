import math
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import tiny
from textpare.context import annotation
from textpare.context.annotation import Annotator, load_pipeline
from textpare.context.keywords import Idf, rake_phrases
from textpare.context.minimizer import Minimizer
from textpare.context.recipe import CONTROLS, COUNTED, SENTENCES, Part, Recipe
from textpare.errors import TextpareError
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
    minimizer.fit(texts)
    return minimizer.minimize(texts, cached=True)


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


def test_idf_comes_from_the_training_texts():
    idf = Idf.fit(["apple pear", "apple plum", "apple fig"])
    assert idf.weights["apple"] == pytest.approx(1)
    assert idf.weights["pear"] == pytest.approx(math.log(4 / 2) + 1)
    assert idf.top_words("apple pear kiwi", 2) == ["pear", "kiwi"]


def test_rake_phrases_are_unique_clean_and_the_same_in_every_process():
    text = "refund. refund. login broken -- reset failed ?!?!"
    assert rake_phrases(text, 9) == ["reset failed", "login broken", "refund"]
    assert rake_phrases("It is not working", 1) == ["not working"]
    code = f"from textpare.context.keywords import rake_phrases; print(rake_phrases({text!r}, 9))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == str(rake_phrases(text, 9))


def test_only_the_needed_components_run(pipeline):
    assert load_pipeline(pipeline, "tags").pipe_names == ["tok2vec", "tagger", "attribute_ruler"]
    assert load_pipeline(pipeline, "entities").pipe_names == ["ner"]


def test_a_second_recipe_does_not_tag_again(pipeline, monkeypatch):
    minimize("nouns:2", [STORY], pipeline)
    monkeypatch.setattr(annotation, "load_pipeline", None)
    assert minimize("verbs:1", [STORY], pipeline) == ["chased"]


def test_workers_give_the_same_annotations(monkeypatch):
    texts = [row["text"] + " Then it ended." for row in tiny.topic_rows(70)]
    alone = Annotator("").annotate(texts, "sentences", cached=False)
    monkeypatch.setattr(annotation, "_WORTH_WORKERS", 1)
    assert Annotator("").annotate(texts, "sentences", cached=False) == alone


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("first+nuons:5", "Did you mean 'nouns'"),
        ("rake", "needs a count"),
        ("rake:0", "needs a count"),
        ("first:2", "takes no count"),
        ("head+rake:5", "stand alone"),
        ("first+first", "twice"),
        ("", "no feature"),
    ],
)
def test_a_mistyped_recipe_says_what_is_wrong(recipe, message):
    with pytest.raises(TextpareError, match=message):
        Recipe.parse(recipe)


PARTS = st.sampled_from([*SENTENCES, "evidence"]).map(Part) | st.builds(
    Part, st.sampled_from(COUNTED), st.integers(1, 999)
)


@given(
    st.lists(PARTS, min_size=1, unique_by=lambda part: part.feature)
    | st.sampled_from(CONTROLS).map(lambda name: [Part(name)])
)
def test_any_recipe_round_trips(parts):
    recipe = Recipe(tuple(parts))
    assert Recipe.parse(str(recipe)) == Recipe.parse(str(recipe).upper().replace("+", " + ")) == recipe


@given(
    st.lists(st.text(st.characters(), max_size=40), max_size=12).map(" ".join),
    st.sampled_from([*CONTROLS, "first+last+rake:5", "tfidf:9+second"]),
    st.sampled_from(TOKENIZERS),
    st.integers(4, 40),
)
def test_any_text_stays_within_the_budget(text, recipe, tokenizer, tokens):
    (minimized,) = minimize(recipe, [text], tokens=tokens, tokenizer=tokenizer)
    assert len(tokenizer.encode(minimized)) <= tokens
