"""The classifier as it is saved and used: a cascade that also explains itself and flags rows that are out of scope."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from textpare.cascade.column_join import COLUMNS_ALONE
from textpare.cascade.model import FULL, NO_LLM, CascadeModel
from textpare.cascade.recall import RecallEvidence
from textpare.cascade.scorer import LoadContext, ScorerOutput
from textpare.cascade.storage import load_cascade
from textpare.classifier.network_scorer import NETWORK_VECTORS, NetworkScorer
from textpare.classifier.older_formats import describe_older_classifier
from textpare.classifier.out_of_scope import OutOfScopeDetector, static_row_vectors
from textpare.classifier.stored_network import StoredNetwork
from textpare.data.batch import Batch
from textpare.data.example import Example
from textpare.data.feature_encoding import ColumnEncoder
from textpare.data.prediction import Prediction, changed, withheld
from textpare.errors import TextpareError, require
from textpare.linear.ensemble import LINEAR_MODEL, LinearEnsemble
from textpare.linear.explanation import explanations, with_columns
from textpare.linear.features import SIMILARITY, STATIC
from textpare.linear.scorer import LinearScorer
from textpare.runs.model_folder import CASCADE
from textpare.storage import read_json
from textpare.tasks.predictor import DEFAULTS, NO_EXPLANATION, NO_SCOPE, Options

_ROWS_AT_ONCE_WITH_AN_LLM = 256  # enough to fill the LLM's batches, and few enough for progress to show


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MinimizedClassifier(CascadeModel):
    """Its stages are the linear model, then the network unless it is `fast`, and then perhaps an LLM."""

    detector: OutOfScopeDetector | None = None

    @property
    def linear_scorer(self) -> LinearScorer:
        first = self.cascade.scorers[0]
        assert isinstance(first, LinearScorer)
        return first

    @property
    def linear_model(self) -> LinearEnsemble:
        return self.linear_scorer.ensemble

    @property
    def column_encoder(self) -> ColumnEncoder | None:
        column_model = self.linear_scorer.column_model
        return column_model.encoder if column_model else None

    @property
    def network(self) -> NetworkScorer | None:
        return next((scorer for scorer in self.cascade.scorers if isinstance(scorer, NetworkScorer)), None)

    @property
    def is_linear(self) -> bool:
        return len(self.cascade.stages) == 1

    @property
    def batch_size(self) -> int:
        return _ROWS_AT_ONCE_WITH_AN_LLM if self.calls_llm else super().batch_size

    def without_llm(self) -> "MinimizedClassifier":
        return replace(self, cascade=self.cascade.without_external_stages())

    def check(self, options: Options) -> None:
        require(self.detector or not options.out_of_scope, NO_SCOPE)
        require(self._can_explain or not options.explain, NO_EXPLANATION)
        self.recall_rules(options)

    def answer(self, rows: Sequence[Example], options: Options = DEFAULTS) -> list[Prediction]:
        self.check(options)
        batch = Batch.of(rows, self.text_rules)
        if options.out_of_scope:
            predictions, is_out_of_scope = self._answer_in_scope(batch, send_all=not options.cascade)
        else:
            predictions = self.under(options).run(batch, send_all=not options.cascade)
            is_out_of_scope = np.zeros(len(batch), bool)
        if options.explain:
            predictions = self.explained(batch, predictions)
        for index in np.flatnonzero(is_out_of_scope).tolist():
            predictions[index] = withheld(predictions[index], "out_of_scope")
        return predictions

    def compare(self, rows: Sequence[Example]) -> list[Prediction]:
        batch = Batch.of(rows, self.text_rules)
        return self.compared(batch, self._score_every_row(batch))

    def compared(self, batch: Batch, outputs: Sequence[ScorerOutput]) -> list[Prediction]:
        """Return the cascade's own predictions, with the baselines' answers for every row.

        `outputs` are the linear model's and the network's for all the rows. An LLM is asked only as usual.
        """
        predictions = self.run(batch, known=outputs)
        local = self.without_llm()
        stages = local.cascade.stages
        results = local.cascade.blend_all(outputs)
        baselines = {
            name: rule.answers(result.scores[name])
            for stage, result in zip(stages, results, strict=True)
            for name, rule in stage.baselines.items()
        }
        margins = [None] * len(batch)
        if self.calls_llm:
            baselines[NO_LLM] = [prediction.prediction for prediction in local.run(batch, known=outputs)]
        elif stages[0].threshold is not None:
            baselines[FULL] = stages[-1].decision_rule.answers(results[-1].blended)
            margins = self.task.margins(results[0].blended).tolist()
        return [
            changed(prediction, baselines={name: answers[row] for name, answers in baselines.items()}, margin=margin)
            for row, (prediction, margin) in enumerate(zip(predictions, margins, strict=True))
        ]

    def explained(self, rows: Sequence[Example], predictions: list[Prediction]) -> list[Prediction]:
        if not self._can_explain or not rows:
            return predictions
        directions = np.array([self.task.explanation_direction(prediction) for prediction in predictions])
        weights = self.cascade.stages[0].blend.weights
        texts = Batch.of(rows, self.text_rules).texts
        words = explanations(self.linear_model, texts, weights[LINEAR_MODEL] * directions)
        if column_model := self.linear_scorer.column_model:
            contributions = column_model.contributions(rows, weights[COLUMNS_ALONE] * directions)
            words = map(with_columns, words, column_model.fields(rows), contributions)
        return [
            changed(prediction, explanation=explanation)
            for prediction, explanation in zip(predictions, words, strict=True)
        ]

    def scope_scores(self, batch: Batch, outputs: Sequence[ScorerOutput], confidences: np.ndarray) -> np.ndarray:
        """Return how like the training rows each row is, from the scorers' outputs for every row."""
        if self.detector is None:
            raise TextpareError(NO_SCOPE)
        vectors = dict(outputs[-1].vectors)
        if self.linear_model.static:
            vectors[STATIC] = static_row_vectors(self.linear_model.static, batch)
        return self.detector.scores(confidences, vectors)

    def raw_vectors(self, rows: Sequence[Example]) -> np.ndarray:
        batch = Batch.of(rows, self.text_rules)
        output = self.network.score(batch, None) if self.network else None
        if output and NETWORK_VECTORS in output.vectors:
            return output.vectors[NETWORK_VECTORS]
        static = self.linear_model.static
        return static_row_vectors(static, batch) if static else super().raw_vectors(rows)

    def input_texts(self, batch: Batch) -> list[str]:
        return self.network.input_texts(batch) if self.network else super().input_texts(batch)

    def write_files(self, folder: Path) -> None:
        super().write_files(folder)
        if self.detector:
            self.detector.save(folder)

    @property
    def _can_explain(self) -> bool:
        return not self.linear_model.is_baseline_only and SIMILARITY not in self.linear_model.members

    def _score_every_row(self, batch: Batch) -> list[ScorerOutput]:
        """Return the linear model's and the network's outputs, with no row spared."""
        return [result.output for result in self.cascade.without_external_stages().run(batch, send_all=True)]

    def _answer_in_scope(self, batch: Batch, *, send_all: bool) -> tuple[list[Prediction], np.ndarray]:
        """Return the predictions, and mark the rows that are out of scope. An LLM is not asked about those."""
        assert self.detector is not None
        outputs = self._score_every_row(batch)  # the detector needs the network's vector of each
        predictions = self.without_llm().run(batch, send_all=send_all, known=outputs)
        confidences = np.array([prediction.confidence for prediction in predictions])
        is_out_of_scope = self.scope_scores(batch, outputs, confidences) < self.detector.threshold
        if self.calls_llm:
            in_scope = np.flatnonzero(~is_out_of_scope)
            known = [output.take(in_scope) for output in outputs]
            with_llm = self.run(batch.take(in_scope), send_all=send_all, known=known)
            for index, prediction in zip(in_scope.tolist(), with_llm, strict=True):
                predictions[index] = prediction
        return predictions, is_out_of_scope


def load(context: LoadContext) -> MinimizedClassifier:
    folder = context.folder
    description = read_json(folder / CASCADE) if (folder / CASCADE).is_file() else describe_older_classifier(folder)
    model = MinimizedClassifier(
        cascade=load_cascade(description, context),
        recall_evidence=RecallEvidence.load(folder),
        detector=OutOfScopeDetector.load(folder),
    )
    sends_every_row = model.cascade.stages[0].threshold is None
    if sends_every_row and model.network and isinstance(model.network.backend, StoredNetwork):
        model.network.backend.built()  # now, so that it counts as loading and a damaged file shows at once
    return model
