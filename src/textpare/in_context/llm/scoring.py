"""Log-probabilities of whole answers under a local model.

`plain` runs each prompt with each answer, and suits any model. The other two give the same numbers for far less: they
lay all of a prompt's answers side by side in one sequence, under a mask that keeps each from seeing the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers import DynamicCache

from textpare.networks.encoder import pad

Ids = tuple[int, ...]
_STEP = 8


@dataclass(frozen=True)
class Encoded:
    """`shared` is how many of the prompt's first tokens its row's other prompts have too. Answers are terminated."""

    prompt: Ids
    shared: int
    answers: tuple[Ids, ...]


def widened(length: int) -> int:
    """Rows are padded to a few widths, so that several have the same one and can share a batch in bf16."""
    return -(-length // _STEP) * _STEP


def seq2seq_shape(item: Encoded) -> tuple[int, int]:
    """The widths of the prompt and of the answers."""
    return widened(len(item.prompt)), widened(sum(map(len, item.answers)))


def causal_shape(item: Encoded) -> tuple[int, int]:
    """The widths of the context, and of the question with the answers."""
    return widened(item.shared), widened(len(item.prompt) - item.shared + len(_tree(item)) - 1)


def plain(model: Any, batch: Sequence[Encoded]) -> list[list[float]]:
    def score(prompt: Ids, answer: Ids) -> float:
        if model.config.is_encoder_decoder:
            start = model.generation_config.decoder_start_token_id
            logits = model(input_ids=_on(model, [prompt]), decoder_input_ids=_on(model, [(start, *answer[:-1])])).logits
        else:
            logits = model(input_ids=_on(model, [prompt + answer[:-1]])).logits
        return logits[0, -len(answer) :].float().log_softmax(-1)[range(len(answer)), answer].sum().item()

    return [[score(item.prompt, answer) for answer in item.answers] for item in batch]


def packed_seq2seq(model: Any, batch: Sequence[Encoded]) -> list[list[float]]:
    """Each answer is its own segment of the decoder's input, which is exact under relative positions such as T5's."""
    start = model.generation_config.decoder_start_token_id
    rows = [[token for answer in item.answers for token in (start, *answer[:-1])] for item in batch]
    read, written = map(max, zip(*map(seq2seq_shape, batch), strict=True))
    numbers = [[n for n, answer in enumerate(item.answers, 1) for _ in answer] for item in batch]
    segments = pad(numbers, 0, written)["input_ids"]
    visible = (segments[:, :, None] == segments[:, None, :]).tril()
    logits = model(
        **pad([item.prompt for item in batch], 0, read, model.device),
        decoder_input_ids=pad(rows, 0, written)["input_ids"].to(model.device),
        decoder_attention_mask=_additive(visible, model),
        use_cache=False,
    ).logits
    scores = []
    for item, row, segment in zip(batch, logits, segments, strict=True):
        targets = [token for answer in item.answers for token in answer]
        picked = row[: len(targets)].float().log_softmax(-1)[range(len(targets)), targets].cpu()
        scores.append(torch.zeros(len(item.answers)).index_add(0, segment[: len(targets)] - 1, picked).tolist())
    return scores


class PackedCausal:
    """Keeps the keys and values of the latest rows' contexts, so that a row's later steps encode only the question."""

    def __init__(self, rows_kept: int) -> None:
        self.rows_kept = rows_kept
        self.contexts: dict[Ids, list[tuple[torch.Tensor, torch.Tensor]]] = {}

    def __call__(self, model: Any, batch: Sequence[Encoded]) -> list[list[float]]:
        past, width = map(max, zip(*map(causal_shape, batch), strict=True))
        cache = self._cache(model, [item.prompt[: item.shared] for item in batch], past)
        trees = [_tree(item) for item in batch]
        ids, positions = torch.zeros(2, len(batch), width, dtype=torch.long)
        visible = torch.zeros(len(batch), width, past + width, dtype=torch.bool)
        visible[:, :, past:] = torch.eye(width, dtype=torch.bool)
        for row, (item, tree) in enumerate(zip(batch, trees, strict=True)):
            # Padding, then the question, then the answers' tokens: what we need logits for is at the end.
            question, root = item.prompt[item.shared :], width - len(tree)
            first = root - len(question) + 1
            ids[row, first:] = torch.tensor([*question, *(node[-1] for node in tree if node)])
            positions[row, first:] = torch.tensor(
                [*range(item.shared, len(item.prompt)), *(len(item.prompt) + len(node) - 1 for node in tree if node)]
            )
            visible[row, first:, : item.shared] = True
            visible[row, first:, past + first : past + root + 1] = (
                torch.ones(width - first, len(question)).tril().bool()
            )
            for node, place in tree.items():
                visible[row, root + place, [past + root + tree[node[:depth]] for depth in range(len(node) + 1)]] = True
        logits = model(
            input_ids=ids.to(model.device),
            position_ids=positions.to(model.device),
            attention_mask=_additive(visible, model),
            cache=cache,
            logits_to_keep=max(map(len, trees)),
        ).logits
        scores = []
        for item, tree, row_logits in zip(batch, trees, logits, strict=True):
            logs = row_logits[-len(tree) :].float().log_softmax(-1)
            scores.append(
                [logs[[tree[answer[:at]] for at in range(len(answer))], answer].sum().item() for answer in item.answers]
            )
        return scores

    def _cache(self, model: Any, contexts: list[Ids], width: int) -> DynamicCache:
        """The contexts' keys and values, padded on the right."""
        if new := [context for context in dict.fromkeys(contexts) if context not in self.contexts]:
            inputs = pad(new, 0, width, model.device)["input_ids"]  # no mask: nothing attends to what comes after it
            layers = model.base_model(input_ids=inputs, use_cache=True).cache.layers
            for row, context in enumerate(new):
                own = slice(len(context))
                self.contexts[context] = [(layer.keys[row, :, own], layer.values[row, :, own]) for layer in layers]
        stacked = [
            tuple(
                torch.stack([torch.nn.functional.pad(one, (0, 0, 0, width - one.shape[1])) for one in side])
                for side in zip(*layer, strict=True)
            )
            for layer in zip(*(self.contexts[context] for context in contexts), strict=True)
        ]
        for context in contexts:
            self.contexts[context] = self.contexts.pop(context)
        for context in list(self.contexts)[: -self.rows_kept]:
            del self.contexts[context]
        return DynamicCache(stacked)


def _tree(item: Encoded) -> dict[Ids, int]:
    """The answers' proper prefixes, numbered from the empty one. Answers that begin alike share those tokens."""
    prefixes = dict.fromkeys(answer[:length] for answer in item.answers for length in range(len(answer)))
    return {prefix: place for place, prefix in enumerate(prefixes)}


def _additive(visible: torch.Tensor, model: Any) -> torch.Tensor:
    mask = torch.zeros(visible.shape, dtype=model.dtype).masked_fill(~visible, torch.finfo(model.dtype).min)
    return mask[:, None].to(model.device)


def _on(model: Any, rows: Sequence[Ids]) -> torch.Tensor:
    return torch.tensor(rows, device=model.device)
