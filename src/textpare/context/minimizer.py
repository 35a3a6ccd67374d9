"""A recipe fitted on training rows."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from joblib import Parallel, cpu_count, delayed
from tokenizers import Tokenizer

from textpare.context import evidence
from textpare.context.annotation import Annotator
from textpare.context.features import ENGLISH_ONLY, LAYERS, extract
from textpare.context.keywords import Idf
from textpare.context.pipeline import DEFAULT_PIPELINE, pipeline_identity
from textpare.context.recipe import EVIDENCE, Recipe
from textpare.data.streaming import chunks
from textpare.linear.ensemble import FOLDS, CrossFit, LinearEnsemble
from textpare.linear.features import Batch
from textpare.notices import progress, warn
from textpare.storage import read_json, write_json
from textpare.text.budget import Budget, share
from textpare.text.cleaning import clean, looks_english, one_line
from textpare.text.splitting import SplitTexts

if TYPE_CHECKING:
    from textpare.linear.trainer import LinearTrainer

_ROWS_A_TASK = 5_000  # a worker needs some seconds to start, and is sent the teacher with each task
_UNWATCHED = 100
_FEW_LONG = 0.02

# A clean text, its annotations by layer, its fold if it is a training row, and its tokens.
_Row = tuple[str, dict[str, Any], int, int]


@dataclass
class Minimizer:
    """Minimizes raw texts to a token budget.

    With `share_budget` every part of the recipe gets some tokens; without it the joined parts are cut at the end, as
    in the paper. `counts` tells how many texts had no features and fell back to their leading tokens.
    """

    recipe: Recipe
    budget: Budget
    share_budget: bool = True
    annotator: Annotator = field(default_factory=lambda: Annotator(DEFAULT_PIPELINE))
    idf: Idf | None = None
    teacher: LinearEnsemble | None = None
    evidence_mode: evidence.Mode = "words"
    each_label: bool = False
    counts: Counter[str] = field(default_factory=Counter)

    @property
    def needs_pipeline(self) -> bool:
        """Whether the recipe takes a trained spaCy pipeline. Sentences are found without one."""
        return any(LAYERS.get(feature) in ("tags", "entities") for feature in self.recipe.features)

    def fit(self, texts: Sequence[str]) -> None:
        """Learn what the recipe needs from the training texts. `evidence` needs `fit_evidence` as well."""
        english_only = self.recipe.features & ENGLISH_ONLY
        if self.annotator.pipeline != DEFAULT_PIPELINE:
            english_only -= set(LAYERS)
        if english_only and not looks_english(texts):
            warn(
                f"The texts do not look English, and these features are made for English: "
                f"{', '.join(sorted(english_only))}. The recipe `evidence` works in any language."
            )
        if "tfidf" in self.recipe.features:
            self.idf = Idf.fit([clean(text) for text in texts])

    def fit_evidence(
        self, trainer: "LinearTrainer", teacher: LinearEnsemble, mode: evidence.Mode | None = None
    ) -> CrossFit:
        """Select by this teacher from now on. Its own training rows must be minimized with the returned `CrossFit`."""
        folds, texts, sides = set(range(FOLDS)), trainer.batch.texts, trainer.batch.sides
        self.each_label = trainer.task.several_a_row
        if self.recipe.features == {EVIDENCE}:  # short texts are left alone, and need neither a mode nor weights
            room, lengths = self.budget.room_for(sides) // sides, np.diff(texts.starts).tolist()
            long = [
                count > room or not self.budget.fits(one_line(text), room)
                for count, text in zip(lengths, texts.unmarked, strict=True)
            ]
            folds, mode = (
                set(np.repeat(trainer.folds, sides)[long].tolist()) & folds,
                mode or ("words" if np.mean(long) < _FEW_LONG else None),
            )
        self.teacher, self.evidence_mode = teacher, mode or trainer.evidence_mode()
        if self.evidence_mode == "head":
            warn("A linear model is no better than chance on these rows, so `evidence` keeps the start of each text.")
        return trainer.cross_fit(() if self.evidence_mode == "head" else folds)

    def minimize(
        self,
        texts: Sequence[str],
        *,
        cached: bool = False,
        cross_fit: CrossFit | None = None,
        whole: Sequence[str] = (),
        rooms: Sequence[int] = (),
    ) -> list[str]:
        """Minimize each text. `cached` keeps spaCy's annotations. `cross_fit` is for the teacher's training rows, and
        `whole` has those as the teacher read them, where the texts are only a part. `rooms` are their tokens, where
        they share a budget."""
        split, layers = SplitTexts.of(texts), sorted({LAYERS[feature] for feature in self.recipe.annotated})
        plain = list(map(one_line, split.unmarked))
        annotations = {layer: self.annotator.annotate(plain, layer, cached=cached) for layer in layers}
        rows = [
            (
                text,
                {layer: values[row] for layer, values in annotations.items()},
                cross_fit.fold(raw) if cross_fit else -1,
                rooms[row] if rooms else self.budget.room,
            )
            for row, (text, raw) in enumerate(zip(plain, whole or split.raw, strict=True))
        ]
        weights = cross_fit.weights if cross_fit else {}
        if (workers := min(cpu_count(), len(rows) // (2 * _ROWS_A_TASK))) > 1:
            batches = zip(split.batches(_ROWS_A_TASK), chunks(rows, _ROWS_A_TASK), strict=True)
            tasks = (delayed(_listed)(self._minimize_all, *batch, weights) for batch in batches)
            found: Iterator[tuple[str, bool]] = chain.from_iterable(Parallel(workers, return_as="generator")(tasks))
        else:
            found = self._minimize_all(split, rows, weights)
        minimized = list(progress(found, "Minimizing", len(rows)) if len(rows) > _UNWATCHED else found)
        self.counts["fallbacks"] += sum(fell_back for _, fell_back in minimized)
        return [text for text, _ in minimized]

    def minimize_rows(
        self, batch: Batch, *, cached: bool = False, cross_fit: CrossFit | None = None
    ) -> list[tuple[str, ...]]:
        """The two texts of a pair share the budget: what a short one leaves goes to the other."""
        if batch.sides == 1:
            return batch.by_row(self.minimize(batch.texts, cached=cached, cross_fit=cross_fit))
        room = self.budget.room_for(batch.sides)
        wanted = batch.by_row([self.budget.cut(one_line(text), room)[1] for text in batch.texts.unmarked])
        rooms = [max(1, tokens) for demands in wanted for tokens in share(demands, room)]
        whole = [text for text in batch.whole for _ in range(batch.sides)]
        return batch.by_row(self.minimize(batch.texts, cached=cached, cross_fit=cross_fit, whole=whole, rooms=rooms))

    def _minimize_all(
        self, split: SplitTexts, rows: list[_Row], weights: dict[int, np.ndarray]
    ) -> Iterator[tuple[str, bool]]:
        """Each minimized text, and whether it fell back to its leading tokens."""
        teacher = self.teacher if EVIDENCE in self.recipe.features else None
        all_words = evidence.words_of(split, teacher.vocabulary) if teacher else repeat(None)
        for (text, annotations, fold, room), words in zip(rows, all_words, strict=False):
            select = None
            if teacher and words:
                own = weights.get(fold, teacher.evidence_weights)
                select = partial(
                    evidence.select, text, words, own, self.evidence_mode, self.budget, each_label=self.each_label
                )
            kept = self._minimize(text, annotations, select, room)
            yield kept or self.budget.head(text, room), not kept

    def _minimize(self, text: str, annotations: dict[str, Any], select: Callable[[int], str] | None, room: int) -> str:
        budget = self.budget
        if self.recipe.control == "head+tail" and not budget.fits(text, room):
            return budget.head(f"{budget.head(text, room // 2)} {budget.tail(text, room - room // 2)}", room)
        if self.recipe.control:
            return budget.head(text, room)
        if select and len(self.recipe.parts) == 1:
            return select(room)

        pieces: dict[str, str] = {}
        for part in self.recipe.parts:
            piece = text if part.feature == EVIDENCE else " ".join(extract(part, text, annotations, self.idf))
            repeated_sentence = LAYERS.get(part.feature) == "sentences" and piece in pieces.values()
            if piece and not repeated_sentence:
                pieces[part.feature] = piece
        if self.share_budget and len(pieces) > 1:
            shares = share([budget.count(f" {budget.head(piece, room)}") for piece in pieces.values()], room)
        else:
            shares = [room] * len(pieces)
        kept = [
            select(tokens) if select and feature == EVIDENCE else budget.head(f" {piece}", tokens).strip()
            for (feature, piece), tokens in zip(pieces.items(), shares, strict=True)
        ]
        return budget.head(" ".join(filter(None, kept)), room)

    def save(self, folder: Path) -> None:
        """Write everything but the teacher, which a model keeps once for all its users."""
        folder.mkdir()
        settings = {
            "recipe": str(self.recipe),
            "max_tokens": self.budget.max_tokens,
            "share_budget": self.share_budget,
            "evidence_mode": self.evidence_mode,
            "each_label": self.each_label,
            "spacy_pipeline": pipeline_identity(self.annotator.folder) if self.needs_pipeline else None,
            "idf": asdict(self.idf) if self.idf else None,
        }
        write_json(folder / "minimizer.json", settings)
        self.budget.tokenizer.save(str(folder / "tokenizer.json"), pretty=False)

    @classmethod
    def load(cls, folder: Path, teacher: LinearEnsemble | None, spacy_pipeline: str | None = None) -> "Minimizer":
        settings = read_json(folder / "minimizer.json")
        trained_with = settings["spacy_pipeline"]
        annotator = Annotator(spacy_pipeline or (trained_with["name"] if trained_with else DEFAULT_PIPELINE))
        if trained_with and (found := pipeline_identity(annotator.folder)) != trained_with:
            warn(f"The model was trained with the spaCy pipeline {trained_with}, and runs with {found}.")
        return cls(
            Recipe.parse(settings["recipe"]),
            Budget(Tokenizer.from_file(str(folder / "tokenizer.json")), settings["max_tokens"]),
            settings["share_budget"],
            annotator,
            Idf(**settings["idf"]) if settings["idf"] else None,
            teacher,
            settings["evidence_mode"],
            settings.get("each_label", False),
        )


def _listed(make: Callable[..., Iterator[Any]], *arguments: Any) -> list[Any]:
    return list(make(*arguments))
