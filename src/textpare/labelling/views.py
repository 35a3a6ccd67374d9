"""A session as the page is sent it: JSON for a row's card, the side panel, a search and the earlier answers."""

import json
from collections import Counter
from dataclasses import asdict
from typing import Any

from textpare.data.example import Example
from textpare.data.formats.cells import cell_text, is_blank
from textpare.data.provenance import CHOSEN_BY, LABEL, LABELLED_BY, LLM, PERSON, RANDOM, SUGGESTION
from textpare.labelling.advice import METRIC_TITLES, advice
from textpare.labelling.answers import names_in
from textpare.labelling.label_file import LabelFile
from textpare.labelling.pile import Key
from textpare.labelling.plan import Guess, Offer
from textpare.labelling.session import Session
from textpare.labelling.turns import is_disputed
from textpare.tasks.kinds import TASKS
from textpare.text.cleaning import one_line

Json = dict[str, Any]

LIST_ROWS = 30  # that a search or the review sends at a time
_TEXT_CHARACTERS = 20_000
_CELL_CHARACTERS = 500
_EXCERPT_CHARACTERS = 240
_MOST_COLUMNS = 40
_FEWEST_DIFFERENT_SCORES = 3


def card(session: Session, offer: Offer) -> Json:
    file = session.file
    row = file.row(offer.key)
    assert row is not None
    hidden = {*file.pile.output_columns.names, LABEL, SUGGESTION, CHOSEN_BY, LABELLED_BY}
    hidden -= set(file.pile.output_columns.features)
    cells = [(name, cell) for name, cell in row.cells.items() if name not in hidden and not is_blank(cell)]
    answer = file.answers.get(offer.key)
    is_blind_check = answer is not None and answer.labelled_by == LLM and offer.chosen_by == RANDOM
    texts = [text for text in (row.example.text, row.example.text_pair) if text is not None]
    return {
        "key": offer.key,
        "version": session.version(offer.key),
        "chosen_by": offer.chosen_by,
        "texts": [_shortened(text, _TEXT_CHARACTERS) for text in texts],
        "columns": [[name, _shortened(_as_text(cell), _CELL_CHARACTERS)] for name, cell in cells[:_MOST_COLUMNS]],
        "guess": asdict(offer.guess) if offer.guess and _has_current_names(file, offer.guess) else None,
        "answer": {"label": answer.label, "by": answer.labelled_by} if answer and not is_blind_check else None,
    }


def status(session: Session) -> Json:
    file = session.file
    counts = label_counts(file)
    answers = file.answers.values()
    curve = session.plan.curve
    return {
        "task": file.task,
        "output": file.path.name,
        "labels": list(counts.items()),
        "usual_scores": _usual_scores(file),
        "pile_rows": len(file.pile.rows),
        "by_person": sum(answer.labelled_by == PERSON for answer in answers),
        "by_llm": sum(answer.labelled_by == LLM for answer in answers),
        "disputed": sum(is_disputed(answer) and key not in file.skipped for key, answer in file.answers.items()),
        "skipped": len(file.skipped - file.answers.keys()),
        "curve": asdict(curve) | {"title": METRIC_TITLES[curve.metric]} if curve else None,
        "advice": _advice(session, counts),
        "can_stop": bool(session.plan.screening and session.plan.screening.can_stop),
        "is_reading": not session.plan.is_final and not session.learner_problem,
        "problems": [problem for problem in (session.saving_problem, session.learner_problem) if problem],
    }


def label_counts(file: LabelFile) -> dict[str, int]:
    counts = Counter(name for answer in file.answers.values() for name in names_in(answer))
    return {name: counts[name] for name in file.labels}


def search_results(session: Session, matches: list[Key], query: str) -> Json:
    """List the first of the matching rows that are neither labelled nor a near-copy of one that is."""
    file = session.file
    groups = session.plan.groups
    done_groups = {groups.get(key) for key in file.answers} - {None}
    keys = [key for key in matches if key not in file.answers and groups.get(key) not in done_groups]
    first_term = next(iter(query.split()), "")
    rows = [{"key": key, "text": _excerpt(file.pile.rows[key].example, first_term)} for key in keys[:LIST_ROWS]]
    return {"total": len(keys), "rows": rows}


def earlier_answers(session: Session, *, doubted_first: bool, label: str | None, start: int) -> Json:
    """List some of the answers, or of those with a `label`: the most doubted first, or else the latest."""
    file = session.file
    task = TASKS[file.task]()
    verdicts = session.plan.verdicts
    keys = [key for key, answer in reversed(file.answers.items()) if label is None or label in names_in(answer)]

    def doubt(key: Key) -> float:
        is_contested = key in verdicts and verdicts[key].suggestion != file.answers[key].label
        return verdicts[key].doubt if is_contested else 0.0

    def distance(key: Key) -> float:
        return task.distance(file.answers[key].label, verdicts[key].suggestion) if key in verdicts else 0.0

    if doubted_first:
        keys.sort(key=lambda key: (doubt(key), distance(key)), reverse=True)
    rows = []
    for key in keys[start : start + LIST_ROWS]:
        row = file.row(key)
        assert row is not None
        answer = file.answers[key]
        # The model's opinion of a random row stays hidden here too, or its label would drift towards the model's.
        shows_suggestion = doubt(key) and answer.chosen_by != RANDOM
        rows.append(
            {
                "key": key,
                "text": _excerpt(row.example),
                "label": answer.label,
                "by": answer.labelled_by,
                "doubt": doubt(key),
                "suggestion": verdicts[key].suggestion if shows_suggestion else None,
            }
        )
    return {"total": len(keys), "rows": rows}


def _advice(session: Session, counts: dict[str, int]) -> str:
    plan = session.plan
    if plan.screening:
        return plan.screening.describe()
    is_starting = bool(session.file.answers) and not plan.verdicts and not plan.is_final
    return advice(plan.curve, counts, session.file.pile.random_share) if plan.curve or not is_starting else ""


def _usual_scores(file: LabelFile) -> list[float] | None:
    """Return the bounds past which a typed score may be a slip: as far again outside the earlier ones as they range."""
    scores = [answer.label for answer in file.answers.values() if isinstance(answer.label, float)]
    if len(set(scores)) < _FEWEST_DIFFERENT_SCORES:
        return None
    spread = max(scores) - min(scores)
    return [min(scores) - spread, max(scores) + spread]


def _has_current_names(file: LabelFile, guess: Guess) -> bool:
    """A guess from before a label was renamed may name one that is gone."""
    names = guess.label if isinstance(guess.label, list) else [guess.label]
    return all(name in file.labels for name in names if isinstance(name, str))


def _as_text(cell: Any) -> str:
    return json.dumps(cell, ensure_ascii=False, default=str) if isinstance(cell, list | dict) else cell_text(cell)


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}… [{len(text) - most:,} more characters]"


def _excerpt(row: Example, term: str = "") -> str:
    """Return a stretch of the row's text on one line: around the term, or else from the start."""
    text = row.text if row.text_pair is None else f"{row.text} | {row.text_pair}"
    start = text.casefold().find(term.casefold()) - _EXCERPT_CHARACTERS // 3
    start = max(0, min(start, len(text) - _EXCERPT_CHARACTERS))
    end = start + _EXCERPT_CHARACTERS
    return ("…" if start else "") + one_line(text[start:end]) + ("…" if end < len(text) else "")
