"""Trying `--data.unlabelled`: the pile is kept if the linear model's held-out scores are the better for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from textpare.data.batch import Batch
from textpare.data.example import Example
from textpare.data.provenance import has_marked_rows
from textpare.linear.ensemble import LinearEnsemble
from textpare.linear.features import pair_differences
from textpare.linear.static import StaticVectors
from textpare.linear.teaching import StudentTrainer, cross_validated_loss, teach
from textpare.linear.trainer import LinearTrainer
from textpare.notices import counted, inform
from textpare.resources import ResourceTracker
from textpare.vectors import smoothed, unit


@dataclass(frozen=True)
class PileTrial:
    """What came of learning from the pile.

    Attributes:
        student: The trainer that has the pile, with its linear model, unless the pile is left out.
        metrics: Additions to metrics.json.
        notes: Lines for the summary.
    """

    student: tuple[StudentTrainer, LinearEnsemble] | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def try_pile(
    pile_rows: Sequence[Example],
    trainer: LinearTrainer,
    linear_model: LinearEnsemble,
    static: StaticVectors | None,
    backbone: str,
    tracker: ResourceTracker,
) -> PileTrial:
    """`trainer` has the labelled rows, and `linear_model` is fitted on them alone."""
    if not pile_rows:
        note = "The pile is left out: each of its rows is blank, or a copy of a labelled row."
        return PileTrial(None, {"unlabelled/rows": 0, "unlabelled/used": 0}, [note])

    inform("Learning from the pile.")
    with tracker.phase("embedding"):
        vectors = _teacher_vectors([*trainer.batch, *pile_rows], backbone)
    with tracker.phase("teacher"):
        pile = teach(trainer, linear_model, Batch.of(pile_rows), vectors)
        character_gain = trainer.character_gain if linear_model.characters else None
        student = StudentTrainer(
            trainer.batch, pile, trainer.task, static, name_rows=trainer.unscored_rows, character_gain=character_gain
        )
        taught_model = student.fit_ensemble()
        loss_without = cross_validated_loss(trainer, linear_model)
        loss_with = cross_validated_loss(student, taught_model)

    is_used = loss_with < loss_without
    metrics = {
        "unlabelled/rows": len(pile_rows),
        "unlabelled/used": int(is_used),
        "unlabelled/loss_without": loss_without,
        "unlabelled/loss_with": loss_with,
    }
    scored_rows = counted(len(trainer.scored_rows), "cross-validated row")
    if has_marked_rows(trainer.batch):  # those can tell which of two models is better, if not how good either is
        scored_rows += ", any chosen or model-labelled ones included"
    evidence = f"on {scored_rows}, the linear model's loss is {loss_with:.3f} with it and {loss_without:.3f} without"
    pile_size = counted(len(pile_rows), "unlabelled row")
    if not is_used:
        return PileTrial(None, metrics, [f"The pile of {pile_size} is left out: {evidence}."])
    note = f"The model learned from the pile of {pile_size}: {evidence}."
    return PileTrial((student, taught_model), metrics, [note])


def _teacher_vectors(rows: Sequence[Example], backbone: str) -> np.ndarray:
    """Return what the teacher's head reads of each row: how a pair's texts differ, or a text's smoothed embedding."""
    from textpare.networks.embedder import Embedder  # which imports torch

    embeddings = Embedder.as_published(backbone).embed(rows, cached=True)
    if rows[0].text_pair is not None:
        return pair_differences(embeddings)
    centred = unit(embeddings - embeddings.mean(axis=0))
    return smoothed(centred, centred)
