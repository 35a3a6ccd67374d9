"""Whole answers' log-probabilities, as far as a server's top tokens along one reply show them."""

import math
import re
from collections.abc import Sequence

Step = tuple[str, float, list[tuple[str, float]]]  # the token, its log-probability, and the top tokens with theirs

_OPENING = re.compile(r'(?:.*</think>)?(?:.*?"answer"\s*:\s*"|\s*)', re.DOTALL)
_ENDING = re.compile(r'"|\.?\s*(?:$|<|\n)')  # or "Answer: B" would count as A, and "3.7" as 3
_UNLISTED = 2.0  # how far below the last of the top tokens an unlisted one is put


def answer_logprobs(steps: Sequence[Step], answers: Sequence[str]) -> list[float] | None:
    """An answer follows the reply until it parts from it, and then takes the top tokens that would go its way.

    Answers that would go the same way share that probability. Each is scored only as far as it takes to tell it from
    the others, the reply's own too. None if the reply is not an answer.
    """
    text = "".join(token for token, _, _ in steps)
    opening = text[: match.end()] if (match := _OPENING.match(text)) else ""
    following = {answer: opening + answer for answer in answers}
    given = [
        answer for answer, whole in following.items() if text.startswith(whole) and _ENDING.match(text, len(whole))
    ]
    if not given or not all(tops for _, _, tops in steps):
        return None
    own, found, written, path = max(given, key=len), {}, "", 0.0
    for token, logprob, tops in steps:
        if len(following) > 1 and len(written + token) > len(opening):
            parting = [
                name for name, whole in following.items() if name != own and not _leads_to(written, token, whole)
            ]
            mass = dict.fromkeys(parting, 0.0)
            for other, chance in tops:
                takers = [name for name, whole in following.items() if _leads_to(written, other, whole)]
                for name in set(takers) & set(parting) if len(written + other) > len(opening) else ():
                    mass[name] += math.exp(chance) / len(takers)
            unlisted = min(logprob, *(chance for _, chance in tops)) - _UNLISTED
            for name in parting:
                found[name] = path + (math.log(mass[name]) if mass[name] else unlisted)
                del following[name]
            path += logprob
        written += token
    # Any other answer that is still following is longer than the reply, which simply stopped.
    found |= dict.fromkeys(following, path - 5 * _UNLISTED) | {own: path}
    return [found[answer] for answer in answers]


def _leads_to(written: str, token: str, answer: str) -> bool:
    """Whether the token keeps the text on its way to the answer, or ends the answer. An empty one ends the reply."""
    text = written + token
    if not token:
        return text == answer
    return answer.startswith(text) or (text.startswith(answer) and text[len(answer)] in '"\n<')
