"""Estimating whole answers' log-probabilities from the top tokens that a server lists along one reply."""

import math
import re
from collections.abc import Mapping, Sequence

TopTokens = list[tuple[str, float]]  # the likeliest tokens at one position, with their log-probabilities
Step = tuple[str, float, TopTokens]  # a token of the reply, its log-probability, and the top tokens at its position

# What may come before the answer: the model's thinking, and then the start of a JSON object or some space.
_OPENING = re.compile(r'(?:.*</think>)?(?:.*?"answer"\s*:\s*"|\s*)', re.DOTALL)
# What must come after the answer, or "Answer: B" would count as A, and "3.7" as 3.
_ENDING = re.compile(r'"|\.?\s*(?:$|<|\n)')
_CLOSING_CHARACTERS = '"\n<'  # with which a token may go on past the end of an answer

_UNLISTED_PENALTY = 2.0  # how far below the last of the top tokens an unlisted token's log-probability is put
_UNFINISHED_PENALTY = 10.0  # how far below the reply a longer answer is put, if the reply is only its start


def answer_logprobs(steps: Sequence[Step], answers: Sequence[str]) -> list[float] | None:
    """Return a log-probability for each answer, or None if the reply is no answer or lacks its top tokens.

    An answer gets the log-probability of the reply's tokens for as long as it agrees with them. At the position where
    it diverges, it gets the probability of the top tokens that would lead to it. So every answer, the reply's own
    too, is scored only as far as it takes to tell it from the others.
    """
    reply = "".join(token for token, _, _ in steps)
    match = _OPENING.match(reply)
    opening = match.group() if match else ""
    # The answers that have not yet diverged from the reply, each with the text that a reply would need to give it.
    candidates = {answer: opening + answer for answer in answers}
    given_answer = _given_answer(reply, candidates)
    if given_answer is None or not all(top_tokens for _, _, top_tokens in steps):
        return None

    logprobs = {}
    written = ""
    reply_logprob = 0.0
    for token, token_logprob, top_tokens in steps:
        if len(candidates) > 1 and len(written + token) > len(opening):
            probabilities = _share_top_tokens(top_tokens, written, opening, candidates)
            lowest_listed = min(token_logprob, *(logprob for _, logprob in top_tokens))
            for answer, target in list(candidates.items()):
                if answer == given_answer or _leads_to(written, token, target):
                    continue
                if probabilities[answer]:
                    logprobs[answer] = reply_logprob + math.log(probabilities[answer])
                else:
                    logprobs[answer] = reply_logprob + (lowest_listed - _UNLISTED_PENALTY)
                del candidates[answer]
            reply_logprob += token_logprob
        written += token

    # Any other answer that never diverged is longer than the reply, which simply stopped.
    for answer in candidates:
        logprobs[answer] = reply_logprob - _UNFINISHED_PENALTY
    logprobs[given_answer] = reply_logprob
    return [logprobs[answer] for answer in answers]


def _given_answer(reply: str, candidates: Mapping[str, str]) -> str | None:
    """Return the longest answer that the reply gives in full and then ends."""
    given = [
        answer
        for answer, target in candidates.items()
        if reply.startswith(target) and _ENDING.match(reply, len(target))
    ]
    return max(given, key=len, default=None)


def _share_top_tokens(
    top_tokens: TopTokens, written: str, opening: str, candidates: Mapping[str, str]
) -> dict[str, float]:
    """Divide each top token's probability equally among the answers that it leads to, and return each one's total."""
    probabilities = dict.fromkeys(candidates, 0.0)
    for token, logprob in top_tokens:
        if len(written + token) <= len(opening):
            continue
        reached = [answer for answer, target in candidates.items() if _leads_to(written, token, target)]
        for answer in reached:
            probabilities[answer] += math.exp(logprob) / len(reached)
    return probabilities


def _leads_to(written: str, token: str, target: str) -> bool:
    """Return whether the token, after what is written, stays on the way to the target text or completes it."""
    text = written + token
    if not token:  # an empty token ends the reply
        return text == target
    if target.startswith(text):
        return True
    return text.startswith(target) and text[len(target)] in _CLOSING_CHARACTERS
