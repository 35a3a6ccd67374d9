"""Whole answers' log-probabilities, as far as a server's top tokens along one reply show them."""

import math
import re
from collections.abc import Sequence

Step = tuple[str, float, list[tuple[str, float]]]  # the token, its log-probability, and the top tokens with theirs

_OPENING = re.compile(r'\s*(?:\{\s*"answer"\s*:\s*")?')
_UNLISTED = 2.0  # how far below the last of the top tokens an unlisted one is put


def answer_logprobs(steps: Sequence[Step], answers: Sequence[str]) -> list[float] | None:
    """An answer follows the reply until it parts from it, and then takes the top tokens that would go its way.

    Answers that would go the same way share that probability. None if the reply does not begin with an answer.
    """
    text = "".join(token for token, _, _ in steps)
    opening = _OPENING.match(text)
    start = opening.end() if opening else 0
    if not steps or not all(tops for _, _, tops in steps):
        return None
    following = {answer: text[:start] + answer for answer in answers}
    found: dict[str, float] = {}
    written, path = "", 0.0
    for token, logprob, tops in steps:
        if len(written + token) > start:
            ways = [
                (written + other, chance) for other, chance in tops if other != token and len(written + other) > start
            ]
            takers = [[name for name, whole in following.items() if _leads_to(way, whole, written)] for way, _ in ways]
            for name in [name for name, whole in following.items() if not _leads_to(written + token, whole, written)]:
                mass = sum(
                    math.exp(chance) / len(names)
                    for (_, chance), names in zip(ways, takers, strict=True)
                    if name in names
                )
                unlisted = min(logprob, *(chance for _, chance in tops)) - _UNLISTED
                found[name] = path + (math.log(mass) if mass else unlisted)
                del following[name]
            path += logprob
        written += token
        if len(following) == 1 and len(written) >= len(next(iter(following.values()))) or not following:
            break
    ended = [name for name, whole in following.items() if written.startswith(whole)]
    if not ended:
        return None
    # What is left are the reply's own answer and, if the reply just stopped, longer answers that begin with it.
    found |= dict.fromkeys(following, path - 5 * _UNLISTED) | {max(ended, key=len): path}
    return [found[answer] for answer in answers]


def _leads_to(text: str, answer: str, before: str) -> bool:
    """Whether the text is on the way to the answer, or is the answer and then its end."""
    if text == before:  # an end-of-reply token
        return text == answer
    return answer.startswith(text) or (text.startswith(answer) and text[len(answer)] in '"\n<')
