"""Choosing a method on held-out rows, within a budget of LLM calls."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from textpare.data.example import Example
from textpare.data.prediction import OK, Prediction
from textpare.data.streaming import chunks
from textpare.in_context.cascade import is_asked, sure_from
from textpare.in_context.cheap import NO_LLM, Scores
from textpare.in_context.decomposition.method import Method
from textpare.in_context.decomposition.walker import Walk
from textpare.in_context.fusion import fuser_for
from textpare.in_context.model import InContextModel
from textpare.notices import progress, warn
from textpare.tasks.task import Task

_SCREENING_SHARE = 0.3
_FOLDS = 5
_NOISE = 1.65  # standard errors. The best is the best of several, and so is flattered.
_WIDEST_TIE = 0.2  # of the best loss
FEWEST_ROWS = 10


@dataclass(frozen=True)
class Trial:
    """A method's cross-validated outputs for the first held-out rows, each row's loss, and its tokens a row."""

    method: Method
    outputs: np.ndarray
    losses: np.ndarray
    tokens: float


@dataclass(frozen=True)
class Selection:
    model: InContextModel
    trials: list[Trial]
    held_out: list[Example]
    predictions: list[Prediction]


def views(base: Method) -> list[Method]:
    """The ways of asking: flat and decomposed, without demonstrations and with them."""
    return [
        replace(base.questions, policy=policy, shots=shots)
        for shots in dict.fromkeys((0, base.shots))
        for policy in ("flat", "free")
    ]


def select(model: InContextModel, scores: Scores, order: Sequence[int], budget: int) -> Selection:
    """Try every way of asking on a few pool rows, spend the rest of the budget on those still in the race, and ship
    the cheapest method whose loss is within noise of the best.

    `scores` are the cheap side's for each pool row, from models that did not see it; `order` lists the rows to use.
    """
    assert model.cheap is not None
    task, fuser, held_out = model.task, fuser_for(model.task), [model.pool.examples[at] for at in order]
    truth = task.targets([row.label for row in held_out]).ravel()
    cheap = scores[NO_LLM][list(order)]
    walks = _race(model, order, cheap, budget)
    rows = max(map(len, walks.values()), default=len(order))
    trials = [
        Trial(Method("none"), cheap[:rows], task.squared_errors(cheap[:rows].astype(np.float64), truth[:rows]), 0.0)
    ]
    for view, found in walks.items():
        trials += [
            _trial(task, replace(view, fused=fused, ask_below=model.method.ask_below), found, cheap, truth)
            for fused in (False, True)
        ]
    insists = bool(walks and model.method.ask_below)  # the user has said which rows the LLM is to see
    finalists = [trial for trial in trials[insists:] if len(trial.losses) == rows]
    best = min(finalists, key=lambda trial: trial.losses.mean())
    winner = min(
        (trial for trial in finalists if _ties(trial, best)), key=lambda trial: (trial.tokens, trial.losses.mean())
    )

    if task.labels and winner.method.policy != "none" and winner.method.ask_below is None:
        winner = _minimized(winner, cheap[:rows].astype(np.float64), task)
    flats = [trial for trial in finalists if trial.method.policy == "flat" and not trial.method.fused]
    flat = min(flats, key=lambda trial: trial.losses.mean()).method.questions if flats else None
    fusion, near = None, fuser.share_near(cheap, truth)
    if winner.method.policy != "none":
        llm = fuser.outputs(walks[winner.method.questions])
        fusion = fuser.fit(llm, cheap[:rows] if winner.method.fused else None, truth[:rows])
    baselines = {name: task.answers(found[list(order[:rows])]) for name, found in scores.items()}
    if flat:
        baselines["flat"] = [one.best_guess() for one in walks[flat]]
    predictions = [
        Prediction(**fields, baselines={name: answers[row] for name, answers in baselines.items()})
        for row, fields in enumerate(model.scheme.task(fusion.near if fusion else near).predictions(winner.outputs))
    ]
    shipped = replace(model, method=winner.method, cheap=replace(model.cheap, fusion=fusion, flat=flat, near=near))
    return Selection(shipped, trials, held_out[:rows], predictions)


def _minimized(trial: Trial, cheap: np.ndarray, task: Task) -> Trial:
    """The method without the rows that the cheap side is sure of."""
    if (threshold := sure_from(cheap, trial.outputs, task)) is None:
        return trial
    method = replace(trial.method, ask_below=threshold)
    return replace(trial, method=method, outputs=np.where(is_asked(method, cheap)[:, None], trial.outputs, cheap))


def _race(model: InContextModel, order: Sequence[int], cheap: np.ndarray, budget: int) -> dict[Method, list[Walk]]:
    """Decomposing costs two calls a row, so it goes on past the first rows only if it is ahead of the flat question."""
    splits = len(model.asker.root.split(2)) > 1
    walks: dict[Method, list[Walk]] = {view: [] for view in views(model.method) if splits or view.policy == "flat"}

    def calls(racing: Sequence[Method]) -> int:
        return sum(1 if view.policy == "flat" else 2 for view in racing)

    def advance(racing: Sequence[Method], start: int, end: int) -> None:
        with progress(None, "Trying methods", (end - start) * len(racing)) as bar:
            for rows in chunks(range(start, end), model.batch_size):
                held = model.pool.take([order[row] for row in rows])
                for view in racing:
                    walks[view] += model.walk(model.queries(held, view, cheap[rows]), model.policy(view))
                    bar.update(len(rows))

    def mistakes(view: Method) -> float:
        labels = [model.pool.examples[at].label for at in order]
        return sum(
            model.asker.root.loss(one.best_guess(), label or 0.0)
            for one, label in zip(walks[view], labels, strict=False)
        )

    first = min(len(order), max(FEWEST_ROWS, int(_SCREENING_SHARE * budget) // calls(list(walks))))
    if (needed := first * calls(list(walks))) > budget or first < 2:
        warn(f"The LLM was not tried: that takes --data.selection_calls of {needed} or more.")
        return {}
    advance(list(walks), 0, first)
    spent = sum(len(step["replies"]) for found in walks.values() for one in found for step in one.trace)
    cost = max(1.0, spent / needed)  # bad replies are asked again
    racing = [
        view for view in walks if view.policy == "flat" or mistakes(view) < mistakes(replace(view, policy="flat"))
    ]
    advance(racing, first, min(len(order), first + max(0, int((budget - cost * needed) / cost) // calls(racing))))
    tried = [one for found in walks.values() for one in found]
    if flagged := [one for one in tried if one.status != OK]:
        reply = next(step["replies"][-1] for step in flagged[0].trace if step["status"] != OK)
        warn(
            f"{len(flagged):,} of the LLM's {len(tried):,} tries failed, which counts against it. The first was "
            f"{flagged[0].status}: {reply[:200]!r}"
        )
    return walks


def _trial(task: Task, method: Method, walks: list[Walk], cheap: np.ndarray, truth: np.ndarray) -> Trial:
    cheap, truth = cheap[: len(walks)], truth[: len(walks)]
    fuser = fuser_for(task)
    llm, outputs = fuser.outputs(walks), cheap.astype(np.float64)
    asked, folds = is_asked(method, cheap), np.arange(len(walks)) % _FOLDS
    for fold in range(_FOLDS):
        seen, held = folds != fold, (folds == fold) & asked
        fusion = fuser.fit(llm[seen], cheap[seen] if method.fused else None, truth[seen])
        outputs[held] = fusion.apply(llm[held], cheap[held])
    # A server that reports no tokens still costs a call.
    tokens = float(np.mean([max(one.tokens, len(one.steps)) for one in walks] * asked))
    return Trial(method, outputs, task.squared_errors(outputs, truth), tokens)


def _ties(trial: Trial, best: Trial) -> bool:
    """On few rows even a large gap is within noise, and is still no tie."""
    gaps, lowest = trial.losses - best.losses, best.losses.mean()
    noise = _NOISE * gaps.std() / np.sqrt(len(gaps)) + 1e-3 * lowest + 1e-9
    return bool(gaps.mean() <= min(noise, _WIDEST_TIE * lowest + 0.01))
