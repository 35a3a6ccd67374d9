"""A causal or encoder-decoder Hugging Face model in this process."""

from collections.abc import Callable, Sequence
from functools import cached_property
from os.path import commonprefix
from typing import Any, Literal

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM

from textpare.data.streaming import chunks
from textpare.errors import TextpareError
from textpare.llm import scoring
from textpare.llm.backend import OnReply, Reply, Request
from textpare.llm.scoring import Encoded, Ids
from textpare.models.pretrained import (
    best_device,
    from_pretrained,
    load_tokenizer,
    model_version,
    native_half,
    position_limit,
)
from textpare.notices import some, warn

_SLOT = "TEXTPARE-SLOT"
_DEFAULT_CONTEXT = 2048
_SPARE_TOKENS = 16  # what a generated reply may have beyond the longest answer


class LocalLLM:
    """`score` picks the allowed answer that is likeliest as a whole; `generate` writes a reply to be parsed.

    The weights load on the first request that the cache cannot answer.
    """

    def __init__(
        self,
        name: str,
        answering: Literal["score", "generate"] = "score",
        context_tokens: int | None = None,
        batch_size: int = 8,
    ) -> None:
        self.name, self.answering, self.context_tokens, self.batch_size = name, answering, context_tokens, batch_size

    @cached_property
    def identity(self) -> dict[str, Any]:
        return {"version": model_version(self.name), "answering": self.answering, "dtype": str(self._dtype)}

    @cached_property
    def tokenizer(self) -> Any:
        return load_tokenizer(self.name)

    @cached_property
    def _config(self) -> Any:
        return from_pretrained(AutoConfig, self.name)

    @property
    def _dtype(self) -> torch.dtype:
        """Half precision only on a GPU, and never fp16 for an encoder-decoder: T5 overflows in it."""
        half = native_half("cuda") if torch.cuda.is_available() else None
        return torch.float32 if half is None or (half == torch.float16 and self._config.is_encoder_decoder) else half

    @cached_property
    def model(self) -> Any:
        loader = AutoModelForSeq2SeqLM if self._config.is_encoder_decoder else AutoModelForCausalLM
        return from_pretrained(loader, self.name, dtype=self._dtype).to(best_device())

    def count(self, text: str) -> int:
        return len(self._ids(text))

    def room(self, request: Request) -> int:
        limit = position_limit(self._config, self.tokenizer) or _DEFAULT_CONTEXT
        if self.context_tokens:  # an encoder-decoder's relative positions reach past the length that it was trained on
            limit = self.context_tokens if self._config.is_encoder_decoder else min(limit, self.context_tokens)
        before, after, _ = self._frame
        reply = 0 if self._config.is_encoder_decoder else self._reply_tokens(request)
        return limit - len(before) - self.count(request.prompt) - len(after) - reply

    @torch.inference_mode()
    def answer(self, requests: Sequence[Request], on_reply: OnReply) -> None:
        encoded = [self.encode(request) for request in requests]
        for places in chunks(sorted(range(len(requests)), key=lambda at: len(encoded[at].prompt)), self.batch_size):
            batch = [encoded[place] for place in places]
            if self.answering == "generate":
                replies = self._generate(batch, max(self._reply_tokens(requests[place]) for place in places))
            else:
                replies = []
                for place, scores in zip(places, self._score(self.model, batch), strict=True):
                    best = scores.index(max(scores))
                    item = encoded[place]
                    replies.append(
                        Reply(requests[place].answers[best], scores, len(item.prompt), len(item.answers[best]))
                    )
            for place, reply in zip(places, replies, strict=True):
                on_reply(place, reply)

    def encode(self, request: Request) -> Encoded:
        before, after, end = self._frame
        prompt = before + self._ids(request.prompt) + after
        shared = len(commonprefix([prompt[:-1], before + self._ids(request.context)]))
        space = "" if self._config.is_encoder_decoder or self.tokenizer.chat_template else " "
        answers = [self._ids(space + answer) + end for answer in request.answers]
        if len(set(answers)) < len(answers):
            alike = [name for name, ids in zip(request.answers, answers, strict=True) if answers.count(ids) > 1]
            raise TextpareError(
                f"The tokenizer of {self.name} cannot tell the labels {some(alike)} apart. Choose a multilingual "
                "--data.llm, or rename the labels."
            )
        return Encoded(prompt, max(1, shared), tuple(answers))

    def _ids(self, text: str, *, markup: bool = False) -> Ids:
        """Unless it is the template's markup, a special token in the text is spelled out as text."""
        ids = self.tokenizer(text, add_special_tokens=False, split_special_tokens=not markup, verbose=False)[
            "input_ids"
        ]
        # A sentencepiece vocabulary has them as ordinary pieces too.
        found = set() if markup else set(ids) & self._special_ids
        if spelled := [
            token for token in self.tokenizer.convert_ids_to_tokens(sorted(found)) if token in text and len(token) > 1
        ]:
            return self._ids(text.replace(spelled[0], f"{spelled[0][0]} {spelled[0][1:]}"))
        return tuple(ids)

    @cached_property
    def _special_ids(self) -> set[int]:
        return set(self.tokenizer.all_special_ids) - {self.tokenizer.unk_token_id}

    @cached_property
    def _frame(self) -> tuple[Ids, Ids, Ids]:
        """The tokens before a prompt, after it, and after an answer."""
        tokenizer = self.tokenizer
        if tokenizer.chat_template and not self._config.is_encoder_decoder:
            turns = [{"role": "user", "content": _SLOT}, {"role": "assistant", "content": _SLOT}]
            options = {"tokenize": False, "enable_thinking": False}
            before, after = tokenizer.apply_chat_template(turns[:1], add_generation_prompt=True, **options).split(_SLOT)
            end = self._ids(
                tokenizer.apply_chat_template(turns, **options).rpartition(_SLOT)[2].strip(" "), markup=True
            )
            return self._ids(before, markup=True), self._ids(after, markup=True), end[:1] or (tokenizer.eos_token_id,)
        framed = tokenizer("a", return_special_tokens_mask=True)
        ids, special = framed["input_ids"], framed["special_tokens_mask"]
        before, after = tuple(ids[: special.index(0)]), tuple(ids[len(ids) - special[::-1].index(0) :])
        if self._config.is_encoder_decoder:
            return before, after, (tokenizer.eos_token_id,)
        return before, (), self._ids("a\n")[len(self._ids("a")) :] or (tokenizer.eos_token_id,)

    def _reply_tokens(self, request: Request) -> int:
        longest = self.count(f" {max(request.answers, key=lambda answer: len(answer.encode()))}") + 1
        return longest + (_SPARE_TOKENS if self.answering == "generate" else _SPARE_TOKENS // 4)

    @cached_property
    def _score(self) -> Callable[[Any, Sequence[Encoded]], list[list[float]]]:
        """The packed scorer, if it agrees with the plain one on a probe: it does not suit every architecture."""
        fast = scoring.packed_seq2seq if self._config.is_encoder_decoder else scoring.PackedCausal(2 * self.batch_size)
        probe = [
            self.encode(Request("One, two, three.\n", "Next:", ("four or five", "four", "six"))),
            self.encode(Request("Red.\n", "Which is a colour?", ("blue", "a table"))),
        ]
        slides = getattr(self._config, "sliding_window", None) and getattr(self._config, "use_sliding_window", True)
        try:
            found, wanted = (torch.tensor(sum(scorer(self.model, probe), [])) for scorer in (fast, scoring.plain))
            if not slides and torch.allclose(found, wanted, atol=1e-3 if self._dtype == torch.float32 else 0.5, rtol=0):
                return fast
        except (RuntimeError, TypeError, ValueError, AttributeError, IndexError):
            pass
        warn(f"{self.name} must score each answer separately, which is slow. --data.answering generate is faster.")
        return scoring.plain

    def _generate(self, batch: Sequence[Encoded], tokens: int) -> list[Reply]:
        seq2seq, end = self._config.is_encoder_decoder, self._frame[2][-1]
        width = max(len(item.prompt) for item in batch)
        ids, mask = torch.full((len(batch), width), end), torch.zeros(len(batch), width, dtype=torch.long)
        for row, item in enumerate(batch):
            filled = slice(len(item.prompt)) if seq2seq else slice(width - len(item.prompt), width)
            ids[row, filled], mask[row, filled] = torch.tensor(item.prompt), 1
        stops = [token for token in {end, self.tokenizer.eos_token_id} if token is not None]
        output = self.model.generate(
            input_ids=ids.to(self.model.device),
            attention_mask=mask.to(self.model.device),
            max_new_tokens=tokens,
            do_sample=False,
            eos_token_id=stops,
            pad_token_id=end,
        )
        replies = []
        for item, row in zip(batch, output[:, 1 if seq2seq else width :].tolist(), strict=True):
            length = next((place + 1 for place, token in enumerate(row) if token in stops), len(row))
            replies.append(
                Reply(
                    self.tokenizer.decode(row[:length], skip_special_tokens=True).strip(),
                    None,
                    len(item.prompt),
                    length,
                )
            )
        return replies
