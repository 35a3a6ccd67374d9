"""The score predictor: from a text, its demonstrations and a partition to the loss that the LLM will have."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import nn

from textpare.data.example import Example
from textpare.data.streaming import chunks
from textpare.in_context.decomposition.asking import Question
from textpare.in_context.labels.space import written
from textpare.networks.encoder import Encoder, pad
from textpare.networks.network import load_weights, save_network
from textpare.storage import read_json, write_json
from textpare.text.budget import Budget
from textpare.text.cleaning import bounded, one_line


class QuestionEncoder:
    """Token ids for the two branches. The demonstrations get what the partition leaves of the budget; a partition
    that needs more is read in several pieces, and never cut."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget

    def __call__(self, questions: Sequence[Question], pad_id: int, device: torch.device) -> dict[str, Any]:
        rows = {row: place for place, row in enumerate(dict.fromkeys(query.row for query, _ in questions))}
        texts = self.budget.encode([self.budget.head(_text(row), self.budget.room) for row in rows])
        pieces = [self.pieces(question) for question in questions]
        return {
            "texts": pad(texts, pad_id, device=device),
            "text_of": torch.tensor([rows[query.row] for query, _ in questions], device=device),
            "pieces": pad(self.budget.encode([piece for own in pieces for piece in own]), pad_id, device=device),
            "question_of": torch.tensor([place for place, own in enumerate(pieces) for _ in own], device=device),
        }

    def pieces(self, question: Question) -> list[str]:
        (query, parts), budget = question, self.budget
        rest, pieces = one_line(f"{len(parts)}: " + " | ".join(map(str, parts))), []
        while rest:
            pieces.append(budget.head(rest, budget.room) or rest[0])
            rest = rest[len(pieces[-1]) :].strip()
        each = (budget.room - budget.count(pieces[-1])) // max(1, len(query.demonstrations))
        shown = [budget.head(f"; {_label(row)}: {_text(row)}", each) for row in query.demonstrations if each > 1]
        return [*pieces[:-1], budget.head(" ".join([pieces[-1], *shown]), budget.room)]


def _text(row: Example) -> str:
    return one_line(" | ".join(bounded(text, 4000) for text in (row.text, row.text_pair) if text is not None))


def _label(row: Example) -> str:
    return (
        f"{row.label:.2g}"
        if isinstance(row.label, float) and abs(row.label) < 100
        else one_line(written(row.label or ""))
    )


class ScoreNetwork(nn.Module):
    """One encoder serves both branches. A text is encoded once for all its partitions in a batch."""

    def __init__(self, encoder: Encoder, questions: QuestionEncoder, dropout: float = 0.0) -> None:
        super().__init__()
        self.encoder, self.questions = encoder, questions
        width = encoder.width
        self.head = nn.Sequential(
            nn.Dropout(dropout), nn.Linear(3 * width, width), nn.GELU(), nn.Dropout(dropout), nn.Linear(width, 1)
        )

    def forward(self, questions: Sequence[Question]) -> torch.Tensor:
        """Of an image's row it reads only the partition and the demonstrations' labels."""
        batch = self.questions(questions, self.encoder.pad_id, next(self.head.parameters()).device)
        text = self.encoder(**batch["texts"])[batch["text_of"]]
        pieces = self.encoder(**batch["pieces"]).to(text.dtype)
        summed = torch.zeros_like(text).index_add(0, batch["question_of"], pieces)
        partition = summed / torch.bincount(batch["question_of"])[:, None]
        return self.head(torch.cat([text, partition, text * partition], dim=1))[:, 0]

    @torch.inference_mode()
    def predict_losses(self, questions: Sequence[Question]) -> np.ndarray:
        """Losses on a standardised scale, of which only the order matters."""
        self.eval()
        return torch.cat([self(chunk) for chunk in chunks(questions, 32)]).cpu().numpy()

    def save(self, folder: Path) -> None:
        save_network(self, self.encoder, folder)
        self.questions.budget.tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
        write_json(folder / "inputs.json", {"max_tokens": self.questions.budget.max_tokens})

    @classmethod
    def load(cls, folder: Path) -> "ScoreNetwork":
        budget = Budget(
            Tokenizer.from_file(str(folder / "tokenizer.json")), read_json(folder / "inputs.json")["max_tokens"]
        )
        network = cls(Encoder.from_config((folder / "encoder.json").read_bytes()), QuestionEncoder(budget))
        load_weights(network, (folder / "weights.safetensors").read_bytes())
        return network
