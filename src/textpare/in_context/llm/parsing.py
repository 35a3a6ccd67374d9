"""From an LLM's reply to an allowed answer, or to None."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from textpare.in_context.labels.space import Interval

_THINKING = re.compile(r"^.*</think>|<think>.*$", re.DOTALL)  # a chat template may have written the opening tag
_LEAD_IN = re.compile(r"^\W*(?:answer|label|score|group)\W*?[:=]\s*", re.IGNORECASE)
_NUMBER = re.compile(r"(?<![\w.])-?(?:\d+(?:[.,]\d+)?|\.\d+)(?:e[+-]?\d+)?")
_OUT_OF = re.compile(r"(?:/|out of)\s*\d+(?:\.\d+)?|(?:from |between )-?[\d.]+ (?:to|and) -?[\d.]+")
_NEGATION = re.compile(r"(?:\bnot|n['’]t|\bnon)[\s-]+(?:an? )?[\"'*]*$", re.IGNORECASE)
_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?!\d)")
_LONGEST_REPLY = 20_000


def parse_choice(reply: str, answers: Sequence[str]) -> str | None:
    """The exact match, else the longest answer that the reply holds as whole words.

    A reply that names two unrelated answers has chosen neither, nor has one that denies its answer. The
    order of the answers does not matter.
    """
    if reply in answers:
        return reply
    text = _payload(reply)
    for candidate in (text, text.strip(" \t\n\"'`*.()[]")):
        if candidate in answers:
            return candidate
        if len(alike := [answer for answer in answers if _fold(answer) == _fold(candidate)]) == 1:
            return alike[0]
    found = []
    for answer in sorted(answers, key=lambda answer: (-len(answer), answer)):
        # A lone letter must match in case, and "A" must not be the article.
        if len(answer) == 1 and answer.isalpha():
            pattern = re.compile(rf"(?<![\w']){answer}(?![\w'])" + ("(?! [a-z]{3})" if answer in "AI" else ""))
        else:
            words = r"[\s_]+".join(map(re.escape, re.split(r"[\s_]+", answer)))
            pattern = re.compile(rf"(?<![A-Za-z0-9_])(?<!\d\.){words}(?![A-Za-z0-9_])(?!\.\d)", re.IGNORECASE)
        if any(_NEGATION.search(text[: match.start()][-20:]) for match in pattern.finditer(text)):
            return None
        text, hits = pattern.subn("\0", text)
        if hits:
            found.append(answer)
    return found[0] if len(found) == 1 else None


def parse_score(reply: str, interval: Interval) -> float | None:
    """The one number of the reply, if it lies in the interval. The interval's upper end counts: a prompt shows it."""
    text = _payload(reply)
    if max(-interval.low, interval.high) >= 1000:
        text = _THOUSANDS.sub(lambda match: match.group().replace(",", ""), text)
    numbers = {float(number.replace(",", ".")) for number in _NUMBER.findall(_OUT_OF.sub(" ", text))}
    return numbers.pop() if len(numbers) == 1 and interval.low <= min(numbers) <= interval.high else None


def parse_text(reply: str) -> str:
    """A written text without the model's thinking, the prompt's own lead-in, or further examples that it made up."""
    text = re.sub(r"^Answer:\s*", "", after_thought(reply))
    return re.split(r"\n\s*Text(?: 1)?: ", text)[0].strip().encode(errors="replace").decode()


def after_thought(reply: str) -> str:
    return _THINKING.sub("", reply).strip()


def leads_with_answer(reply: str, answers: Sequence[str]) -> bool:
    """Whether the first line or sentence is an answer and nothing more."""
    start = re.split(r"\n|(?<!\d)\.|\.(?!\d)", _payload(reply))[0].strip(" \t\"'`*()[]")
    return _fold(start) in map(_fold, answers)


def _payload(reply: str) -> str:
    text = after_thought(reply)[-_LONGEST_REPLY:]
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        text = str(json.loads(text.removeprefix("```json").strip("`"))["answer"])
    return _LEAD_IN.sub("", text)


def _fold(text: str) -> str:
    return " ".join(text.casefold().replace("_", " ").replace(",", ", ").split())
