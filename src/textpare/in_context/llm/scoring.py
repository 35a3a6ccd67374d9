"""Log-probabilities of whole answers under a local model.

A scorer takes a model and a batch of requests, and returns for each request a log-probability for each of its answers.
`plain` runs each prompt with each answer, and suits any model. `packed_seq2seq` and `PackedCausal` give the same
numbers at far less cost: they lay all of a prompt's answers side by side in one sequence, under an attention mask that
keeps each answer from seeing the others.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from transformers import DynamicCache

from textpare.in_context.llm.tokenizing import Ids
from textpare.networks.encoder import pad
from textpare.networks.memory import AdaptiveBatcher

_WIDTH_STEP = 8  # rows are padded to a multiple of this, so that several have one width and can share a batch in bf16
_BATCHES_KEPT = 2  # how many batches' worth of contexts `PackedCausal` keeps the keys and values of


@dataclass(frozen=True)
class EncodedRequest:
    """A request as token ids.

    Attributes:
        prompt: The whole prompt, with the special tokens around it.
        context_length: How many of the prompt's first tokens the other prompts about the same row have too.
        answers: Each allowed answer, followed by the tokens that end it.
    """

    prompt: Ids
    context_length: int
    answers: tuple[Ids, ...]

    @property
    def context(self) -> Ids:
        return self.prompt[: self.context_length]

    @property
    def question(self) -> Ids:
        return self.prompt[self.context_length :]


Scorer = Callable[[Any, Sequence[EncodedRequest]], list[list[float]]]
Shape = tuple[int, int]  # the widths in tokens of the two parts in which a model handles a request


def padded_width(length: int) -> int:
    return math.ceil(length / _WIDTH_STEP) * _WIDTH_STEP


def seq2seq_shape(request: EncodedRequest) -> Shape:
    """Return the padded widths of the prompt, and of all the answers end to end."""
    answer_tokens = sum(len(answer) for answer in request.answers)
    return padded_width(len(request.prompt)), padded_width(answer_tokens)


def causal_shape(request: EncodedRequest) -> Shape:
    """Return the padded widths of the context, and of the question followed by the packed answers."""
    answer_tokens = len(_prefix_tree(request.answers)) - 1  # the empty prefix takes no token
    return padded_width(request.context_length), padded_width(len(request.question) + answer_tokens)


def enclosing_shape(shapes: Iterable[Shape]) -> Shape:
    """Return the smallest shape that each of these fits in."""
    first_widths, second_widths = zip(*shapes, strict=True)
    return max(first_widths), max(second_widths)


def answer_logprob(logprobs: torch.Tensor, answer: Ids) -> float:
    """Sum the log-probabilities of the answer's tokens. Row i of `logprobs` (tokens, vocabulary) predicts token i."""
    return logprobs[range(len(answer)), answer].sum().item()


def plain(model: Any, batch: Sequence[EncodedRequest]) -> list[list[float]]:
    """Score with one forward pass for each answer of each request."""
    scores = []
    for request in batch:
        scores.append([_score_alone(model, request.prompt, answer) for answer in request.answers])
    return scores


def _score_alone(model: Any, prompt: Ids, answer: Ids) -> float:
    def as_batch(ids: Ids) -> torch.Tensor:
        return torch.tensor([ids], device=model.device)

    if model.config.is_encoder_decoder:
        output = model(input_ids=as_batch(prompt), decoder_input_ids=as_batch(_decoder_input(model, answer)))
    else:
        output = model(input_ids=as_batch(prompt + answer[:-1]))
    logprobs = output.logits[0, -len(answer) :].float().log_softmax(-1)
    return answer_logprob(logprobs, answer)


def packed_seq2seq(model: Any, batch: Sequence[EncodedRequest]) -> list[list[float]]:
    """Score with one pass of an encoder-decoder, in which each answer is its own segment of the decoder's input.

    That is exact under relative positions such as T5's.
    """
    prompt_width, answers_width = enclosing_shape(seq2seq_shape(request) for request in batch)
    decoder_rows = []
    segment_rows = []  # for each token of the decoder, its answer's number, counted from 1; padding has 0
    for request in batch:
        decoder_row: list[int] = []
        segment_row: list[int] = []
        for number, answer in enumerate(request.answers, start=1):
            decoder_row += _decoder_input(model, answer)
            segment_row += [number] * len(answer)
        decoder_rows.append(decoder_row)
        segment_rows.append(segment_row)

    segments = pad(segment_rows, 0, answers_width)["input_ids"]
    same_segment = segments[:, :, None] == segments[:, None, :]
    logits = model(
        **pad([request.prompt for request in batch], 0, prompt_width, model.device),
        decoder_input_ids=pad(decoder_rows, 0, answers_width)["input_ids"].to(model.device),
        decoder_attention_mask=_additive_mask(same_segment.tril(), model),
        use_cache=False,
    ).logits

    scores = []
    for request, row_logits, row_segments in zip(batch, logits, segments, strict=True):
        targets = [token for answer in request.answers for token in answer]
        logprobs = row_logits[: len(targets)].float().log_softmax(-1)
        target_logprobs = logprobs[range(len(targets)), targets].cpu()
        answer_indices = row_segments[: len(targets)] - 1
        scores.append(torch.zeros(len(request.answers)).index_add(0, answer_indices, target_logprobs).tolist())
    return scores


def _decoder_input(model: Any, answer: Ids) -> Ids:
    """Shift the answer to the right, so that the decoder's output at each position predicts that token of it."""
    return (model.generation_config.decoder_start_token_id, *answer[:-1])


class _LayerCache(NamedTuple):
    """One attention layer's keys and values for one context, each of shape (heads, tokens, head size)."""

    keys: torch.Tensor
    values: torch.Tensor


class _PackedRow(NamedTuple):
    """A causal model's input for one request's question and answers.

    Attributes:
        ids: The token ids, of shape (width,).
        positions: Each token's position in its own prompt and answer, of shape (width,).
        visible: Whether a token attends to another, of shape (width, context width + width).
    """

    ids: torch.Tensor
    positions: torch.Tensor
    visible: torch.Tensor


class PackedCausal:
    """Scores with one pass of a causal model over the questions, each followed by a prefix tree of its answers.

    It keeps the keys and values of the latest contexts, so that later questions about a row do not encode its context
    again. How many it keeps follows the batcher's size, and so shrinks when memory runs out.

    Attributes:
        contexts: Each kept context's keys and values by layer, with the most recently used context last.
    """

    def __init__(self, batcher: AdaptiveBatcher) -> None:
        self.contexts: dict[Ids, list[_LayerCache]] = {}
        self._batcher = batcher

    def __call__(self, model: Any, batch: Sequence[EncodedRequest]) -> list[list[float]]:
        context_width, width = enclosing_shape(causal_shape(request) for request in batch)
        contexts = [request.context for request in batch]
        self._encode_new_contexts(model, contexts, context_width)
        cache = self._batch_cache(contexts, context_width)
        self._forget_oldest_contexts(just_used=contexts)

        trees = [_prefix_tree(request.answers) for request in batch]
        rows = [_pack(request, tree, context_width, width) for request, tree in zip(batch, trees, strict=True)]
        logits = model(
            input_ids=torch.stack([row.ids for row in rows]).to(model.device),
            position_ids=torch.stack([row.positions for row in rows]).to(model.device),
            attention_mask=_additive_mask(torch.stack([row.visible for row in rows]), model),
            cache=cache,
            logits_to_keep=max(len(tree) for tree in trees),
        ).logits

        scores = []
        for request, tree, row_logits in zip(batch, trees, logits, strict=True):
            logprobs = row_logits[-len(tree) :].float().log_softmax(-1)  # of the token that follows each prefix
            scores.append([_score_in_tree(logprobs, tree, answer) for answer in request.answers])
        return scores

    def _encode_new_contexts(self, model: Any, contexts: list[Ids], width: int) -> None:
        new_contexts = [context for context in dict.fromkeys(contexts) if context not in self.contexts]
        if not new_contexts:
            return
        # The padding needs no mask: it is on the right, and no token attends to what comes after it.
        input_ids = pad(new_contexts, 0, width, model.device)["input_ids"]
        layers = model.base_model(input_ids=input_ids, use_cache=True).cache.layers
        for row, context in enumerate(new_contexts):
            length = len(context)
            self.contexts[context] = [
                _LayerCache(layer.keys[row, :, :length], layer.values[row, :, :length]) for layer in layers
            ]

    def _batch_cache(self, contexts: list[Ids], width: int) -> DynamicCache:
        """Return the contexts' keys and values as the cache of one batch, padded on the right to `width` tokens."""
        layers_by_row = [self.contexts[context] for context in contexts]
        batch_layers = []
        for layer_of_each_row in zip(*layers_by_row, strict=True):
            keys = _pad_and_stack([layer.keys for layer in layer_of_each_row], width)
            values = _pad_and_stack([layer.values for layer in layer_of_each_row], width)
            batch_layers.append((keys, values))
        return DynamicCache(batch_layers)

    def _forget_oldest_contexts(self, just_used: list[Ids]) -> None:
        for context in just_used:
            self.contexts[context] = self.contexts.pop(context)  # moves it to the end
        kept_count = _BATCHES_KEPT * self._batcher.size
        for context in list(self.contexts)[:-kept_count]:
            del self.contexts[context]


def _prefix_tree(answers: Sequence[Ids]) -> dict[Ids, int]:
    """Number the answers' distinct proper prefixes, from 0 for the empty one. Answers that begin alike share them."""
    tree: dict[Ids, int] = {}
    for answer in answers:
        for length in range(len(answer)):
            tree.setdefault(answer[:length], len(tree))
    return tree


def _pack(request: EncodedRequest, tree: dict[Ids, int], context_width: int, width: int) -> _PackedRow:
    """Lay out a row as padding, the question, and then the last token of each prefix in the tree.

    The question's last token stands for the empty prefix. So the row's last `len(tree)` logits are those of the
    prefixes, in the tree's order, and no others are needed.
    """
    question = request.question
    prefixes = [prefix for prefix in tree if prefix]
    tree_start = width - len(tree)
    question_start = tree_start - len(question) + 1

    ids = torch.zeros(width, dtype=torch.long)
    prefix_ids = [prefix[-1] for prefix in prefixes]
    ids[question_start:] = torch.tensor([*question, *prefix_ids])

    positions = torch.zeros(width, dtype=torch.long)
    question_positions = range(request.context_length, len(request.prompt))
    prefix_positions = [len(request.prompt) + len(prefix) - 1 for prefix in prefixes]
    positions[question_start:] = torch.tensor([*question_positions, *prefix_positions])

    sees_context = torch.zeros(width, context_width, dtype=torch.bool)
    sees_context[question_start:, : request.context_length] = True

    # Each token sees itself, padding too. The others see the question up to themselves, and a prefix its own prefixes.
    sees_row = torch.eye(width, dtype=torch.bool)
    sees_question = torch.ones(width - question_start, len(question)).tril().bool()
    sees_row[question_start:, question_start : tree_start + 1] = sees_question
    for prefix, node in tree.items():
        path = [tree_start + tree[prefix[:length]] for length in range(len(prefix) + 1)]
        sees_row[tree_start + node, path] = True
    return _PackedRow(ids, positions, torch.cat([sees_context, sees_row], dim=1))


def _score_in_tree(logprobs: torch.Tensor, tree: dict[Ids, int], answer: Ids) -> float:
    """Sum the log-probabilities of the answer's tokens, each after its prefix. `logprobs` is (prefixes, vocabulary)."""
    nodes = [tree[answer[:length]] for length in range(len(answer))]
    return logprobs[nodes, answer].sum().item()


def _pad_and_stack(tensors: list[torch.Tensor], width: int) -> torch.Tensor:
    """Turn tensors of shape (heads, tokens, head size) into one of shape (rows, heads, width, head size)."""
    return torch.stack([torch.nn.functional.pad(tensor, (0, 0, 0, width - tensor.shape[1])) for tensor in tensors])


def _additive_mask(visible: torch.Tensor, model: Any) -> torch.Tensor:
    """Turn booleans of shape (rows, queries, keys) into the (rows, 1, queries, keys) to add to attention scores."""
    mask = torch.zeros(visible.shape, dtype=model.dtype).masked_fill(~visible, torch.finfo(model.dtype).min)
    return mask[:, None].to(model.device)
