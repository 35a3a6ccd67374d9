"""Finding the answer in an LLM's reply."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

_THINKING = re.compile(r"^.*</think>|<think>.*$", re.DOTALL)  # a chat template may have written the opening tag
_LEAD_IN = re.compile(r"^\W*(?:answer|label|score|group)\W*?[:=]\s*", re.IGNORECASE)  # as in "**Answer**: "
_NUMBER = re.compile(r"(?<![\w.])-?(?:\d+(?:[.,]\d+)?|\.\d+)(?:e[+-]?\d+)?")  # with a decimal point or comma
_NUMBER_WITH_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?!\d)")  # as in "12,500"
# Numbers that restate the scale and are not the score, as in "/5", "out of 5" and "from 0 to 5".
_SCALE_MENTION = re.compile(r"(?:/|out of)\s*\d+(?:\.\d+)?|(?:from |between )-?[\d.]+ (?:to|and) -?[\d.]+")
_ENDS_IN_NEGATION = re.compile(r"(?:\bnot|n['’]t|\bnon)[\s-]+(?:an? )?[\"'*]*$", re.IGNORECASE)  # as in "isn't a "
_SENTENCE_END = re.compile(r"\n|(?<!\d)\.|\.(?!\d)")  # a line break, or a full stop that is not a decimal point
_NEXT_EXAMPLE = re.compile(r"\n\s*Text(?: 1)?: ")  # how a prompt starts each demonstration

_NEGATION_CHARACTERS = 20  # how far before an answer a negation is looked for
_MAX_REPLY_CHARACTERS = 20_000  # only the end of a longer reply is searched


class ScoreRange(Protocol):
    """The lowest and the highest score that a reply may give, as an `Interval` has them."""

    @property
    def low(self) -> float: ...

    @property
    def high(self) -> float: ...


def parse_choice(reply: str, answers: Sequence[str]) -> str | None:
    """Return the answer that the reply chooses, or None. The order of the answers does not matter.

    A reply that is an answer, apart from case, spacing and punctuation around it, chooses that one. Any other reply
    chooses the one answer that it mentions.
    """
    if reply in answers:
        return reply
    text = _answer_text(reply)
    for variant in (text, text.strip(" \t\n\"'`*.()[]")):
        if variant in answers:
            return variant
        normalized = _normalize(variant)
        matches = [answer for answer in answers if _normalize(answer) == normalized]
        if len(matches) == 1:
            return matches[0]
    return _only_mentioned_answer(text, answers)


def parse_score(reply: str, interval: ScoreRange) -> float | None:
    """Return the reply's only number if it lies in the interval, or None.

    The upper end counts even in a half-open interval, because the prompt shows it.
    """
    text = _answer_text(reply)
    if max(-interval.low, interval.high) >= 1000:  # on a smaller scale, the comma in "2,500" is a decimal comma
        text = _NUMBER_WITH_THOUSANDS.sub(lambda match: match.group().replace(",", ""), text)
    text = _SCALE_MENTION.sub(" ", text)
    numbers = {float(number.replace(",", ".")) for number in _NUMBER.findall(text)}
    if len(numbers) != 1:
        return None
    score = numbers.pop()
    return score if interval.low <= score <= interval.high else None


def parse_text(reply: str) -> str:
    """Return a written text without the LLM's thinking, a repeated "Answer:", or further examples that it made up."""
    text = re.sub(r"^Answer:\s*", "", after_thought(reply))
    text = _NEXT_EXAMPLE.split(text)[0].strip()
    return text.encode(errors="replace").decode()  # a lone surrogate could not be written to a file


def after_thought(reply: str) -> str:
    """Return the reply without a reasoning model's thinking, whether or not that was finished."""
    return _THINKING.sub("", reply).strip()


def leads_with_answer(reply: str, answers: Sequence[str]) -> bool:
    """Return whether the reply's first line or sentence is an answer and nothing more."""
    first_sentence = _SENTENCE_END.split(_answer_text(reply))[0].strip(" \t\"'`*()[]")
    return _normalize(first_sentence) in map(_normalize, answers)


def _only_mentioned_answer(text: str, answers: Sequence[str]) -> str | None:
    """Return the one answer that the text holds as whole words, or None if it holds several or negates one."""
    mentioned = []
    # Longer answers go first and are blanked out, so that "very good" is not also a mention of "good".
    for answer in sorted(answers, key=lambda answer: (-len(answer), answer)):
        pattern = _mention_pattern(answer)
        for match in pattern.finditer(text):
            preceding = text[: match.start()][-_NEGATION_CHARACTERS:]
            if _ENDS_IN_NEGATION.search(preceding):
                return None
        text, mention_count = pattern.subn("\0", text)
        if mention_count:
            mentioned.append(answer)
    return mentioned[0] if len(mentioned) == 1 else None


def _mention_pattern(answer: str) -> re.Pattern[str]:
    """Return a pattern that finds the answer as whole words, and not within a word or a decimal number."""
    if len(answer) == 1 and answer.isalpha():
        pattern = rf"(?<![\w']){answer}(?![\w'])"
        if answer in ("A", "I"):
            pattern += "(?! [a-z]{3})"  # before a word, it is the article or the pronoun
        return re.compile(pattern)  # a lone letter must match in case
    words = re.split(r"[\s_]+", answer)
    phrase = r"[\s_]+".join(re.escape(word) for word in words)
    return re.compile(rf"(?<![A-Za-z0-9_])(?<!\d\.){phrase}(?![A-Za-z0-9_])(?!\.\d)", re.IGNORECASE)


def _answer_text(reply: str) -> str:
    """Return the reply without thinking, JSON around its `answer` field, or a lead-in such as "Label:"."""
    text = after_thought(reply)[-_MAX_REPLY_CHARACTERS:]
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        unfenced = text.removeprefix("```json").strip("`")
        text = str(json.loads(unfenced)["answer"])
    return _LEAD_IN.sub("", text)


def _normalize(text: str) -> str:
    """Return a form of the text in which case, spacing and underscores for spaces make no difference."""
    return " ".join(text.casefold().replace("_", " ").replace(",", ", ").split())
