"""The labelling page, driven in Chromium."""

import errno
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import tiny
from tests.labelling.piles import (
    NAMES,
    Tab,
    after_a_crash,
    labelling,
    opened,
    pile_of,
    serving,
    unlabelled,
    without_a_model,
)
from tests.served import until
from textpare.labelling.learner import Learner
from textpare.labelling.session import Session

pytestmark = pytest.mark.page
expect.set_options(timeout=30_000)
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert path, "These tests need Chromium, on PATH or named in CHROMIUM."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def visit(browser):
    """Open the page in a new window. No script may fail there, and nothing may be fetched from elsewhere."""
    faults = []

    def new_page(served, fragment="", **options):
        url = f"http://127.0.0.1:{served.port}/"
        page = browser.new_context(**options).new_page()
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.goto(url + fragment)
        return page

    yield new_page
    for context in browser.contexts:
        context.close()
    assert not faults


def text_of(page):
    return page.locator("#texts p").first.inner_text()


def press_for_next_row(page, *keys):
    """Press the keys, wait for another row, and return the text of the one that they were for."""
    text = text_of(page)
    for key in keys:
        page.keyboard.press(key)
    expect(page.locator("#texts p").first).not_to_have_text(text)
    return text


def labels_on_disk(file):
    found = after_a_crash(file.pile, names=[])
    return {file.pile.rows[key].example.text: answer.label for key, answer in found.answers.items()}


def test_a_whole_sitting_by_keyboard(visit, backbone):
    with labelling(unlabelled(200), Learner(str(backbone)).plan) as (session, served):
        until(lambda: session.plan.offers)
        page = visit(served)
        given = {}
        for _ in range(55):
            topic = tiny.topic_of(text_of(page))
            is_random = page.inner_text("#origin") == "Random"
            assert is_random == ("The model's guess" not in page.inner_text("#guess"))
            assert not (is_random and page.locator("mark, .guessed").count())
            given[press_for_next_row(page, str(NAMES.index(topic) + 1))] = topic
        assert labels_on_disk(session.file) == given
        expect(page.locator("#total")).to_have_text("55 labelled, of 200")
        expect(page.locator("#curve")).to_contain_text("55 labels")
        expect(page.locator("#score")).to_contain_text("Accuracy")
        expect(page.locator("#counts li").first).to_have_text(f"food{list(given.values()).count('food')}")
        expect(page.locator("#command")).to_have_text("textpare fit")

        while page.inner_text("#origin") == "Random" or not page.locator("mark.for").count():
            press_for_next_row(page, "ArrowRight")
        guess = page.inner_text("#guess b")
        text = press_for_next_row(page, "Enter")
        assert labels_on_disk(session.file)[text] == guess
        press_for_next_row(page, "ArrowLeft")
        assert text_of(page) == text and labels_on_disk(session.file) == given

        # Spoil a label, find it among the earlier answers, and mend it.
        topic = tiny.topic_of(text)
        press_for_next_row(page, str((NAMES.index(topic) + 1) % 3 + 1))
        page.keyboard.press(";")
        expect(page.locator("#review-rows button:focus")).to_be_visible()
        page.locator("#review-order").press("ArrowDown")  # to the latest first
        expect(page.locator("#review-count")).to_contain_text("latest first")
        expect(page.locator("#review-rows button").first).to_contain_text(text)
        page.locator("#review-rows button").first.press("Enter")
        expect(page.locator("#guess")).to_contain_text("Your label")
        page.keyboard.press(str(NAMES.index(topic) + 1))
        expect(page.locator("#review-rows button").first).to_contain_text("checked")
        assert labels_on_disk(session.file) == given | {text: topic}
        page.keyboard.press("ArrowLeft")
        expect(page.locator("#last")).to_have_text("Undone")
        assert press_for_next_row(page, "Escape") == text and labels_on_disk(session.file)[text] != topic
        skipped = press_for_next_row(page, "ArrowRight")
        assert skipped in {session.file.pile.rows[key].example.text for key in session.file.skipped}


def test_type_ahead_search_and_adding_and_renaming_labels(visit):
    names = [f"{first}_{second}" for first in "abcdefg" for second in ("arrival", "fee", *"stuvwxyz", "limit")]
    with without_a_model([*unlabelled(30), {"text": "A rare Zebra crossed."}], names=names) as (file, served):
        page = visit(served)
        expect(page.locator("#choices button")).to_have_count(77)
        text = press_for_next_row(page, *"lim", "ArrowDown", "Enter")
        assert labels_on_disk(file) == {text: "b_limit"}

        page.keyboard.press("/")
        expect(page.locator("#query")).to_be_focused()
        page.keyboard.type("zebra rare\n")
        expect(page.locator("#search-rows button:focus")).to_have_text("A rare Zebra crossed.")
        page.keyboard.press("Enter")
        expect(page.locator("#origin")).to_have_text("Likely")
        page.keyboard.type("wild 2\n")
        assert len(file.labels) == 77  # a new name takes a second Enter
        page.keyboard.press("Enter")
        expect(page.locator("#search-count")).to_contain_text(": 0.")

        page.locator("#counts button").last.press("Enter")
        page.keyboard.type("animals\n")
        expect(page.locator("#counts li").last).to_have_text("animals1")
    assert [(row["label"], row["chosen_by"]) for row in tiny.read_csv("labels.csv")][1] == ("animals", "likely")


def test_tags_are_toggled_and_scores_are_typed(visit, tmp_path, monkeypatch):
    with without_a_model(unlabelled(9), "multi_label") as (file, served):
        page = visit(served)
        tagged = press_for_next_row(page, "1", "2", "1", *"te", "Enter", "Enter")
        untagged = press_for_next_row(page, "3", "Escape", "Enter", "Enter")
        assert labels_on_disk(file) == {tagged: ["sport", "tech"], untagged: []}
        press_for_next_row(page, "Control+z")
        press_for_next_row(page, "Control+z")
        expect(page.locator("[aria-pressed=true]")).to_have_text(["2sport", "3tech"])

    (tmp_path / "scores").mkdir()
    monkeypatch.chdir(tmp_path / "scores")
    with without_a_model(tiny.pair_rows(9, filler=6), "regression", []) as (file, served):
        page = visit(served)
        expect(page.locator("#texts p")).to_have_count(2)
        page.keyboard.type("high\n")
        expect(page.locator("#problems")).to_contain_text("not a number")
        text = press_for_next_row(page, "Escape", *"-3,5", "Enter")
        assert labels_on_disk(file) == {text: -3.5}
        expect(page.locator("#problems")).to_be_hidden()
        for score in "12":
            press_for_next_row(page, score, "Enter")
        page.keyboard.type("45\n")
        expect(page.locator("#typed-hint")).to_contain_text("far from your other scores")
        assert len(file.answers) == 3


def test_texts_and_labels_stay_text_and_fit_a_phone(visit):
    markup = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
    rows = [{"text": f"{markup} {'long' * 90} {number}", markup: markup} for number in range(3)]
    with without_a_model(rows, names=[markup, "x" * 150]) as (file, served):
        page = visit(served, viewport={"width": 340, "height": 640}, is_mobile=True, has_touch=True)
        assert text_of(page).startswith(markup)
        page.locator("#choices button").first.tap()
        expect(page.locator("#last")).to_have_text(f"Saved: {markup}")
        for view in ("Label", "Review"):
            page.get_by_role("button", name=view, exact=True).tap()
            expect(page.locator(f"#{view.lower()}-view")).to_contain_text(markup)
            assert page.evaluate("document.documentElement.scrollWidth") <= 340
        assert page.locator("body img, body script").count() == 0 and page.title() != "1"
        assert list(labels_on_disk(file).values()) == [markup]


def test_a_full_disk_and_a_stopped_server_show_and_the_page_carries_on(visit, monkeypatch):
    def no_room(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    rows = unlabelled(9)
    with without_a_model(rows) as (file, served):
        page = visit(served)
        text = text_of(page)
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", no_room)
            page.keyboard.press("1")
            expect(page.locator("#problems")).to_contain_text("Not saved: No space left on device")
        assert press_for_next_row(page, "2") == text
    expect(page.locator("#problems")).to_contain_text("The server does not answer")

    with opened(pile_of(rows)) as file, serving(Session(file), port=served.port):
        expect(page.locator("#problems")).to_be_hidden()
        later_text = press_for_next_row(page, "3")
        assert labels_on_disk(file) == {text: "sport", later_text: "tech"}


def test_a_stale_tab_is_told_and_overwrites_nothing(visit):
    with without_a_model(unlabelled(9)) as (file, served):
        page = visit(served)
        text = text_of(page)
        other = Tab(served, "other")
        other.answer(other.ok("pick", key=file.pile.order[0])["card"], "tech")
        press_for_next_row(page, "1")
        expect(page.locator("#problems")).to_contain_text("Another tab")
        assert labels_on_disk(file) == {text: "tech"}


def test_the_token_comes_from_the_address(visit):
    with without_a_model(unlabelled(9), token="sé cret") as (_, served):
        expect(visit(served).locator("#problems")).to_contain_text("needs its token")
        assert text_of(visit(served, "#token=s%C3%A9%20cret"))
