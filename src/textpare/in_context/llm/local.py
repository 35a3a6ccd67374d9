"""A causal or encoder-decoder Hugging Face model in this process."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from os.path import commonprefix
from typing import Any, Literal

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM

from textpare.data.streaming import chunks
from textpare.errors import TextpareError, require
from textpare.in_context.llm import scoring
from textpare.in_context.llm.backend import OnReply, Reply, Request
from textpare.in_context.llm.scoring import Encoded, Ids
from textpare.networks.device import (
    Batches,
    best_device,
    chosen_accelerator,
    is_bf16_cpu,
    is_out_of_memory,
    native_half,
    placed,
)
from textpare.networks.pretrained import from_pretrained, load_tokenizer, model_version, position_limit
from textpare.notices import some, warn

SLOT = "TEXTPARE-SLOT"
TOO_LARGE = "one prompt. Use fewer --data.shots, a --data.recipe or a smaller LLM."
_DEFAULT_CONTEXT = 2048
_SPARE_TOKENS = 16  # what a generated reply may have beyond the longest answer


class LocalLLM:
    """`score` picks the allowed answer that is likeliest as a whole; `generate` writes a reply to be parsed.

    The weights load on the first request that the cache cannot answer.
    """

    on_server = False

    def __init__(
        self,
        name: str,
        answering: Literal["score", "generate"] = "score",
        context_tokens: int | None = None,
        batch_size: int = 8,
        chat_template: bool = True,
    ) -> None:
        self.chat_template, self._accelerator = chat_template, chosen_accelerator()
        self._batches = Batches(batch_size, name, TOO_LARGE)
        self.name, self.answering, self.context_tokens, self.batch_size = name, answering, context_tokens, batch_size

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.answering, self.context_tokens, self.batch_size, self.chat_template)

    @cached_property
    def identity(self) -> dict[str, Any]:
        own = {} if self.chat_template else {"chat_template": False}
        return {"version": model_version(self.name), "answering": self.answering, "dtype": str(self._dtype)} | own

    @property
    def _chats(self) -> bool:
        return bool(self.chat_template and self.tokenizer.chat_template and not self._config.is_encoder_decoder)

    @cached_property
    def tokenizer(self) -> Any:
        return load_tokenizer(self.name)

    @cached_property
    def _config(self) -> Any:
        return from_pretrained(AutoConfig, self.name)

    @property
    def _dtype(self) -> torch.dtype:
        """Never fp16 for an encoder-decoder: T5 overflows in it."""
        half = native_half(best_device(self._accelerator).type)
        return torch.float32 if half is None or (half == torch.float16 and self._config.is_encoder_decoder) else half

    @cached_property
    def model(self) -> Any:
        loader = AutoModelForSeq2SeqLM if self._config.is_encoder_decoder else AutoModelForCausalLM
        return placed(from_pretrained(loader, self.name, dtype=self._dtype), self.name, self._accelerator)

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
        shapes, alike = list(map(self._shape, requests, encoded)), defaultdict(list)
        shape = shapes.__getitem__ if is_bf16_cpu(best_device(self._accelerator)) else None
        for place in sorted(range(len(requests)), key=shapes.__getitem__):
            request = requests[place]
            alike[self._writes(request), request.writes, request.draw].append(place)

        def replies_to(places: Sequence[int]) -> list[Reply]:
            return self._reply([requests[place] for place in places], [encoded[place] for place in places])

        for (_, _, draw), group in alike.items():
            batches = Batches(1, self.name, TOO_LARGE) if draw else self._batches
            for places, replies in batches.map(replies_to, group, shape):
                for place, reply in zip(places, replies, strict=True):
                    on_reply(place, reply)

    def _reply(self, requests: Sequence[Request], batch: Sequence[Encoded]) -> list[Reply]:
        if self._writes(first := requests[0]):
            width, tokens = map(max, zip(*map(self._shape, requests, batch), strict=True))
            return self._generate(self._padded(batch, width), tokens, first.writes, first.draw)
        if isinstance(self._score, scoring.PackedCausal):  # fewer contexts are kept, once the batch has been halved
            self._score.rows_kept = 2 * self._batches.size
        return list(map(likeliest, requests, batch, self._score(self.model, batch)))

    def _shape(self, request: Request, item: Encoded) -> tuple[int, int]:
        """The widths that a request has alone. A prompt is not padded past the window, where it is to be continued."""
        if self._writes(request):
            spare = max(0, self.room(request))
            return min(scoring.widened(len(item.prompt)), len(item.prompt) + spare), self._reply_tokens(request)
        return (scoring.seq2seq_shape if self._config.is_encoder_decoder else scoring.causal_shape)(item)

    def _writes(self, request: Request) -> bool:
        return bool(request.writes) or (self.answering == "generate" and not request.scored)

    def encode(self, request: Request) -> Encoded:
        before, after, _ = self._frame
        prompt = before + self._ids(request.prompt) + after
        shared = len(commonprefix([prompt[:-1], before + self._ids(request.context)]))
        space = "" if self._config.is_encoder_decoder or self._chats else " "
        return Encoded(prompt, max(1, shared), self._answers(request, space))

    def _answers(self, request: Request, space: str) -> tuple[Ids, ...]:
        answers = [self._ids(space + answer) + self._frame[2] for answer in request.answers]
        if len(set(answers)) < len(answers):
            alike = [name for name, ids in zip(request.answers, answers, strict=True) if answers.count(ids) > 1]
            raise TextpareError(
                f"The tokenizer of {self.name} cannot tell the labels {some(alike)} apart. Choose a multilingual "
                "--data.llm, or rename the labels."
            )
        return tuple(answers)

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
        if self._chats:
            turns = [{"role": "user", "content": SLOT}, {"role": "assistant", "content": SLOT}]
            options = {"tokenize": False, "enable_thinking": False}
            asked = tokenizer.apply_chat_template(turns[:1], add_generation_prompt=True, **options)
            require(SLOT in asked, f"The chat template of {self.name} takes no plain text. Name a text model.")
            before, after = asked.split(SLOT, 1)
            after += "\n</think>\n\n" * after.rstrip().endswith("<think>")  # a thought that cannot be turned off
            end = self._ids(tokenizer.apply_chat_template(turns, **options).rpartition(SLOT)[2].strip(" "), markup=True)
            return self._ids(before, markup=True), self._ids(after, markup=True), end[:1] or (tokenizer.eos_token_id,)
        framed = tokenizer("a", return_special_tokens_mask=True)
        ids, special = framed["input_ids"], framed["special_tokens_mask"]
        before, after = tuple(ids[: special.index(0)]), tuple(ids[len(ids) - special[::-1].index(0) :])
        if self._config.is_encoder_decoder:
            return before, after, (tokenizer.eos_token_id,)
        return before, (), self._ids("a\n")[len(self._ids("a")) :] or (tokenizer.eos_token_id,)

    def _reply_tokens(self, request: Request) -> int:
        if request.writes:
            return request.tokens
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
        except (RuntimeError, TypeError, ValueError, AttributeError, IndexError) as error:
            if is_out_of_memory(error):
                raise
        warn(f"{self.name} must score each answer separately, which is slow. --data.answering generate is faster.")
        return scoring.plain

    def _padded(self, batch: Sequence[Encoded], width: int) -> dict[str, Any]:
        ids, mask = (
            torch.full((len(batch), width), self._frame[2][-1]),
            torch.zeros(len(batch), width, dtype=torch.long),
        )
        for row, item in enumerate(batch):
            left = 0 if self._config.is_encoder_decoder else width - len(item.prompt)
            ids[row, left : left + len(item.prompt)] = torch.tensor(item.prompt)
            mask[row, left : left + len(item.prompt)] = 1
        return {"input_ids": ids.to(self.model.device), "attention_mask": mask.to(self.model.device)}

    def _generate(self, inputs: dict[str, Any], tokens: int, writes: int, draw: int) -> list[Reply]:
        """Several texts are the best of a beam search or, in a later draw, seeded samples."""
        end, count = self._frame[2][-1], max(1, writes)
        stops = [token for token in {end, self.tokenizer.eos_token_id} if token is not None]
        with torch.random.fork_rng():
            torch.manual_seed(draw)
            output = self.model.generate(
                **inputs,
                min_new_tokens=min(1, writes),
                max_new_tokens=tokens,
                do_sample=bool(draw),
                num_beams=1 if draw else count,
                num_return_sequences=count,
                eos_token_id=stops,
                pad_token_id=end,
            )
        written = output[:, 1 if self._config.is_encoder_decoder else inputs["input_ids"].shape[1] :].tolist()
        written = [row[: next((at + 1 for at, token in enumerate(row) if token in stops), len(row))] for row in written]
        replies = []
        for read, rows in zip(inputs["attention_mask"].sum(dim=1).tolist(), chunks(written, count), strict=True):
            texts = [self.tokenizer.decode(row, skip_special_tokens=True).strip() for row in rows]
            cut_off = [text for text, row in zip(texts, rows, strict=True) if row[-1] not in stops]
            replies.append(Reply(texts[0], None, read, sum(map(len, rows)), others=texts[1:], cut_off=cut_off))
        return replies


def likeliest(request: Request, item: Encoded, scores: list[float]) -> Reply:
    best = scores.index(max(scores))
    return Reply(request.answers[best], scores, len(item.prompt), len(item.answers[best]))
