"""Choosing a method on held-out rows, within a budget of LLM calls."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from textpare.data.example import Example
from textpare.data.streaming import chunks
from textpare.in_context.decomposition.walker import Walk
from textpare.in_context.labels.space import Interval
from textpare.linear.blend import softmax
from textpare.in_context.cheap import NO_LLM
from textpare.in_context.cheap import Scores
from textpare.in_context.fusion import Fusion
from textpare.in_context.fusion import llm_outputs
from textpare.in_context.fusion import share_near
from textpare.in_context.model import InContextModel
from textpare.in_context.model import is_asked
from textpare.in_context.model import plain_answer
from textpare.tasks.intervals import encode
from textpare.in_context.decomposition.method import Method
from textpare.data.prediction import OK
from textpare.data.prediction import Prediction
from textpare.notices import progress
from textpare.notices import warn

_SCREENING_SHARE = 0.3
_FOLDS = 5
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
    the cheapest method whose loss is within one standard error of the best.

    `scores` are the cheap side's for each pool row, from models that did not see it; `order` lists the rows to use.
    """
    labels = [model.pool.examples[at].label for at in order]
    truth = encode(labels, model.labels) if model.labels else np.array(labels, dtype=float)
    cheap = scores[NO_LLM][list(order)]
    walks = _race(model, order, cheap, truth, budget)
    rows = max(map(len, walks.values()), default=len(order))
    trials = [Trial(Method("none"), cheap[:rows], _losses(model, cheap[:rows], truth[:rows]), 0.0)]
    for view, found in walks.items():
        trials += [
            _trial(model, replace(view, fused=fused, ask_below=model.method.ask_below), found, cheap, truth)
            for fused in (False, True)
        ]
    finalists = [trial for trial in trials if len(trial.losses) == rows]
    best = min(finalists, key=lambda trial: trial.losses.mean())
    winner = min(
        (trial for trial in finalists if _ties(trial, best)), key=lambda trial: (trial.tokens, trial.losses.mean())
    )

    flats = [trial for trial in finalists if trial.method.policy == "flat" and not trial.method.fused]
    flat = min(flats, key=lambda trial: trial.losses.mean()).method.questions if flats else None
    near = share_near(cheap, truth, model.root) if isinstance(model.root, Interval) else 0.0
    fusion = None
    if winner.method.policy != "none":
        llm = llm_outputs(walks[winner.method.questions], model.root)
        fusion = Fusion.fit(llm, cheap[:rows] if winner.method.fused else None, truth[:rows], model.root)
    predictions = []
    for row, at in enumerate(order[:rows]):
        baselines = {name: model.label(found[at]) for name, found in scores.items()}
        baselines |= {"flat": plain_answer(walks[flat][row])} if flat else {}
        predictions.append(model.prediction(winner.outputs[row], fusion.near if fusion else near, baselines=baselines))
    shipped = replace(model, method=winner.method, fusion=fusion, flat=flat, near=near)
    return Selection(shipped, trials, [model.pool.examples[at] for at in order[:rows]], predictions)


def _race(
    model: InContextModel, order: Sequence[int], cheap: np.ndarray, truth: np.ndarray, budget: int
) -> dict[Method, list[Walk]]:
    """Decomposing costs two calls a row, so it goes on past the first rows only if it is ahead of the flat question."""
    splits = len(model.root.split(2)) > 1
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
            model.root.loss(plain_answer(one), label or 0.0) for one, label in zip(walks[view], labels, strict=False)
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


def _trial(model: InContextModel, method: Method, walks: list[Walk], cheap: np.ndarray, truth: np.ndarray) -> Trial:
    cheap, truth = cheap[: len(walks)], truth[: len(walks)]
    llm, outputs = llm_outputs(walks, model.root), cheap.astype(np.float64)
    asked, folds = is_asked(method, cheap), np.arange(len(walks)) % _FOLDS
    for fold in range(_FOLDS):
        seen, held = folds != fold, (folds == fold) & asked
        fusion = Fusion.fit(llm[seen], cheap[seen] if method.fused else None, truth[seen], model.root)
        outputs[held] = fusion.apply(llm[held], cheap[held])
    # A server that reports no tokens still costs a call.
    tokens = float(np.mean([max(one.tokens, len(one.steps)) for one in walks] * asked))
    return Trial(method, outputs, _losses(model, outputs, truth), tokens)


def _losses(model: InContextModel, outputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Squared error: for classes the Brier score, which ranks methods more surely than accuracy does on few rows."""
    if isinstance(model.root, Interval):
        return np.square(np.clip(outputs, model.root.low, model.root.high) - truth)
    return np.square(softmax(outputs) - np.eye(len(model.labels))[truth]).sum(axis=1)


def _ties(trial: Trial, best: Trial) -> bool:
    gaps = trial.losses - best.losses
    return bool(gaps.mean() <= gaps.std() / np.sqrt(len(gaps)) + 1e-3 * best.losses.mean() + 1e-9)
