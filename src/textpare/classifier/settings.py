"""The settings that shape a classifier, and checking them against the data."""

from dataclasses import dataclass
from typing import Any

from textpare.context.evidence import Mode
from textpare.context.recipe import EVIDENCE, Recipe
from textpare.data.dataset import Dataset
from textpare.data.label_values import named_label
from textpare.errors import require
from textpare.networks.pretrained import from_pretrained, load_tokenizer, position_limit
from textpare.tasks.kinds import task_of
from textpare.tasks.task import Task
from textpare.text.budget import Budget

_USUAL_POSITION_LIMIT = 512  # for a backbone that states none
_FEWEST_PAIR_TOKENS = 4


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The `--data` flags that shape the model. `ClassifierRows` describes each."""

    recipe: Recipe
    max_tokens: int | None
    predict_tokens: int | None
    share_budget: bool
    evidence_mode: Mode | None
    blend: bool
    refit: bool
    spacy_pipeline: str
    network: bool
    static_vectors: bool
    character_ngrams: bool | None
    cascade_loss: float | None
    stop_early: bool
    descriptions: dict[Any, str] | None
    has_pile: bool = False
    balanced: bool = False  # from --model.class_weights

    def __post_init__(self) -> None:
        require(
            self.cascade_loss is None or 0 <= self.cascade_loss <= 100,
            "--data.cascade_loss is in points, from 0 to 100, or null.",
        )
        require(self.predict_tokens is None or self.predict_tokens > 0, "--data.predict_tokens must be 1 or more.")
        require(self.network or self.blend, "Without --data.network and --data.blend there is no model left.")
        require(self.blend or not self.character_ngrams, "--data.character_ngrams needs --data.blend.")
        require(self.blend or not self.has_pile, "--data.unlabelled teaches the linear model: leave out --data.blend.")

    @property
    def cascades(self) -> bool:
        """Whether the network is to see only the rows that the linear model is unsure of."""
        return self.network and self.blend and self.cascade_loss is not None

    @property
    def selects_evidence(self) -> bool:
        return self.network and EVIDENCE in self.recipe.features

    def descriptions_by_label(self, task: Task) -> dict[str, str]:
        """Return the descriptions under the labels as the data spells them."""
        descriptions = self.descriptions or {}
        return {named_label(key, task.labels, "--data.descriptions"): text for key, text in descriptions.items()}


def has_too_few_rows_to_fine_tune(dataset: Dataset) -> bool:
    """Say whether a rare class is cross-validated. A fine-tuned encoder would learn its rows by heart, unnoticed."""
    is_cross_validated = dataset.few_labels and not dataset.columns.pair
    return is_cross_validated and task_of(dataset).for_imbalance(dataset.labels_in("train")).is_mostly_rare


def check_dataset(dataset: Dataset, settings: Settings) -> None:
    """Refuse data that a classifier cannot learn from, before any model is loaded."""
    require(dataset.columns.image is None, "The rows are images, and this preset reads texts. Use --config icl.")
    task = task_of(dataset)
    require(
        task.width,
        f"The labels are {task.noun}, and this preset trains a classifier. Use --config icl; or, if "
        f"{dataset.columns.label!r} is the wrong column, --data.label_column; or, if they are classes, --data.task "
        "classification.",
    )
    require(task.has_named_labels or not settings.balanced, f"--model.class_weights has no meaning for {task.noun}.")
    require(
        not settings.descriptions or (task.has_named_labels and not dataset.columns.pair),
        "--data.descriptions is for the classes or tags of single texts. For pairs, --config icl reads it.",
    )
    require(
        not settings.character_ngrams or not dataset.columns.pair,
        "--data.character_ngrams is for single texts. Those of a pair are compared by their letters anyway.",
    )
    require(settings.blend or not dataset.columns.features, "--data.feature_columns needs --data.blend.")
    settings.descriptions_by_label(task)  # which refuses a label that the data lacks


def token_budget(backbone: str, recipe: Recipe, max_tokens: int | None, dataset: Dataset) -> Budget:
    """Return the budget in the backbone's tokens: `max_tokens`, or else the recipe's default for each text of a row."""
    from transformers import AutoConfig

    tokenizer = load_tokenizer(backbone)
    limit = position_limit(from_pretrained(AutoConfig, backbone))
    texts_a_row = 2 if dataset.columns.pair else 1
    if max_tokens is None:
        max_tokens = min(texts_a_row * recipe.default_tokens(limit), limit or _USUAL_POSITION_LIMIT)
    require(not limit or max_tokens <= limit, f"{backbone} reads at most {limit} tokens: lower --data.max_tokens.")

    budget = Budget(tokenizer.backend_tokenizer, max_tokens)
    if dataset.columns.pair:
        require(
            budget.separator is not None, f"The tokenizer of {backbone} has no form for pairs. Use another backbone."
        )
        require(
            budget.room_for(texts_a_row) >= _FEWEST_PAIR_TOKENS,
            f"{max_tokens} tokens leave no room for two texts: raise --data.max_tokens.",
        )
    return budget


def prediction_budget(backbone: str, training_budget: Budget, predict_tokens: int) -> Budget:
    """Return a budget of `predict_tokens`, but no less than that of training, and no more than the backbone reads."""
    from transformers import AutoConfig

    limit = position_limit(from_pretrained(AutoConfig, backbone)) or predict_tokens
    return Budget(training_budget.tokenizer, max(training_budget.max_tokens, min(predict_tokens, limit)))
