"""The options of a chat request, and falling back from those that a server does not take."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from textpare.in_context.llm.backend import TOO_LONG, Request
from textpare.in_context.llm.faults import Fault

# Each option's forms, the best first, with the words by which an error names them. After the last it is left out.
_FORMS = {
    "logprobs": {"top_logprobs=20": r"logprob", "top_logprobs=5": r"logprob"},
    "response_format": {"schema": r"response_format|schema|grammar|structured"},
    "temperature": {"temperature": r"temperature"},
    "max_tokens": {
        "max_tokens": r"max_tokens.*(support|instead)|(support|unknown|unexpected).*max_tokens",
        "max_completion_tokens": r"max_completion_tokens",
    },
    "n": {"n": r"(?<![\w\\/'’-])n\b|'n'|n_cmpl|slots"},
}
_A_CAP = re.compile(r"top_logprobs|logprobs.{0,60}\b\d{1,2}\b", re.IGNORECASE)


@dataclass(frozen=True)
class Terms:
    """How many forms of each option have been given up."""

    given_up: dict[str, int] = field(default_factory=dict)

    def forms(self, wanted: set[str]) -> dict[str, str]:
        left = {name: list(_FORMS[name])[self.given_up.get(name, 0) :] for name in sorted(wanted)}
        return {name: forms[0] for name, forms in left.items() if forms}

    def without(self, *names: str) -> "Terms":
        return replace(self, given_up=self.given_up | {name: len(_FORMS[name]) for name in names})

    def after(self, fault: Fault, wanted: set[str], *, answered: bool) -> "Terms":
        """What to offer next. The same terms mean that no option is what stands in the way."""
        if not fault.from_server or fault.status == TOO_LONG or fault.of_the_row:
            return self
        sent = self.forms(wanted)
        named = [name for name, form in sent.items() if re.search(_FORMS[name][form], fault.detail, re.IGNORECASE)]
        if "logprobs" in named and not _A_CAP.search(fault.detail):
            return self.without("logprobs")
        if named or not fault.refused:
            return replace(self, given_up=self.given_up | {name: self.given_up.get(name, 0) + 1 for name in named})
        return self.without(*set(sent) & ({"n"} if answered else {"logprobs", "response_format", "n"}))

    def joined(self, other: "Terms") -> "Terms":
        names = {*self.given_up, *other.given_up}
        return Terms({name: max(self.given_up.get(name, 0), other.given_up.get(name, 0)) for name in names})

    def fields(self, wanted: set[str], request: Request, reply_tokens: int) -> dict[str, Any]:
        schema = {
            "type": "object",
            "properties": {"answer": {"type": "string", "enum": list(request.answers)}},
            "required": ["answer"],
            "additionalProperties": False,
        }
        named_schema = {"name": "answer", "strict": True, "schema": schema}
        by_form: dict[str, dict[str, Any]] = {
            "top_logprobs=20": {"logprobs": True, "top_logprobs": 20},
            "top_logprobs=5": {"logprobs": True, "top_logprobs": 5},
            "schema": {"response_format": {"type": "json_schema", "json_schema": named_schema}},
            "temperature": {"temperature": 1 if request.draw else 0},
            "n": {"n": request.writes},
            "max_tokens": {"max_tokens": reply_tokens},
            "max_completion_tokens": {"max_completion_tokens": reply_tokens},
        }
        return {name: value for form in self.forms(wanted).values() for name, value in by_form[form].items()}

    def lost_since(self, earlier: "Terms") -> list[str]:
        now = self.forms(set(_FORMS))
        return [
            form if name in now else name for name, form in earlier.forms(set(_FORMS)).items() if now.get(name) != form
        ]
