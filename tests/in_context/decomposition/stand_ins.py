"""Stand-ins for the LLM, and a walk of one row with them."""

from collections import Counter

from textpare.data.example import Example
from textpare.in_context.decomposition.asking import Answer, Asker, Query
from textpare.in_context.decomposition.policies import FLAT
from textpare.in_context.decomposition.walker import walk
from textpare.in_context.labels.grouping import Ordinal
from textpare.in_context.labels.space import Classes
from textpare.in_context.llm.backend import Reply
from textpare.in_context.llm.cached import CachedLLM
from textpare.in_context.llm.prompts import Wording

FIVE = Classes(tuple(f"class{n}" for n in range(5)), Ordinal())


class Knowing:
    """Stands for an LLM that is always right."""

    uses_expected_score = False

    def __init__(self, truth):
        self.truth = truth
        self.asked = []

    def ask(self, questions):
        self.asked += questions
        return [
            Answer(
                self.truth if len(parts) == 1 else next(part for part in parts if self.truth in part), None, "ok", {}
            )
            for _, parts in questions
        ]


class Saying:
    """A backend whose window is counted in words."""

    identity = {}

    def __init__(self, say, window=10_000):
        self.say = say
        self.window = window
        self.prompts = []

    def count(self, text):
        return len(text.split())

    def room(self, request):
        return self.window - self.count(request.prompt)

    def answer(self, requests, on_reply):
        for index, request in enumerate(requests):
            self.prompts.append(request.prompt)
            reply = self.say(request)
            on_reply(index, reply if isinstance(reply, Reply) else Reply(reply))


def walk_one(llm, space=FIVE, policy=FLAT, text="some text", shown=(), wording=None):
    asker = Asker(CachedLLM(llm, Counter()), wording or Wording(), space, ["class3", 2.0])
    return walk([Query(Example(text), tuple(shown), space)], policy, asker)[0]
