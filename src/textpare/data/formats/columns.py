"""Finding the columns that hold the text, its pair or an image, the label, and any features."""

import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal

from textpare.data.formats import limits
from textpare.errors import TextpareError, require, suggestion
from textpare.notices import first_few

_GENERATED_TEXT_NAMES = ("summary", "translation", "reference", "output")
# For each role, tiers of names. The first tier that has a match decides; two matches in it are an error.
_NAME_TIERS = {
    "text": (
        ("text",),
        (
            *("review", "sentence", "content", "body", "message", "document", "comment", "tweet", "article"),
            *("utterance", "description", "abstract", "post", "query", "question", "input", "feedback"),
            *("texts", "review_text", "comment_text", "text1", "text_1", "text_a", "sentence1", "sentence_1"),
        ),
        ("title", "headline", "subject", "email", "source", "data"),
    ),
    "pair": (("text_pair",), ("text2", "text_2", "text_b", "sentence2", "sentence_2")),
    "label": (
        ("label_text", "label_name"),
        ("label",),
        ("labels", "category", "class", "sentiment", "intent", "topic", "emotion", "polarity", "tag", "target"),
        ("tags", "cats", "accept", "choices", "choice", "taxonomy"),
        ("score", "rating", "stars", "similarity"),
        _GENERATED_TEXT_NAMES,
    ),
    "image": (("image",), ("img", "image_path")),
}


def _role_names(role: str) -> frozenset[str]:
    return frozenset(chain.from_iterable(_NAME_TIERS[role]))


TEXTS = _role_names("text")
IMAGES = _role_names("image")
# Every column name that we recognize.
KNOWN = TEXTS | IMAGES | _role_names("pair") | _role_names("label") | {"prediction"}
# The names of label columns that may hold a text to generate.
TARGETS = frozenset({"target", *_GENERATED_TEXT_NAMES})

# Dotted paths that are never chosen by their name: those through a list's later items, and those into an annotation
# tool's predictions, drafts, options, spans or tokens.
_IGNORED_PATH = re.compile(r"\.[1-9]\d*\.|^(predictions|drafts|options|spans|tokens)\.")
_ANSWER_NAMES = ("prediction", "confidence", "status", "stage")  # of those that `predict` adds, the likely features
EXAMPLE_TEXTS = ("A text.", "Another.")
_SHOWN_COLUMNS = 30  # how many of a table's columns an error lists
_SHOWN_TAGS = 8  # how many tag or feature columns a `Columns` lists when it is printed

# One column's name, several names joined by commas, a sequence of names, or None where the user named nothing.
ColumnNames = str | Sequence[str] | None


class NoSuchColumn(TextpareError):
    """No column has a name that we know for the text, or for the label."""


class Unlabelled(NoSuchColumn):
    """The table has no labels."""


class MissingFeature(TextpareError):
    """The rows lack a feature column."""


def plain(name: str) -> str:
    """Normalize a column's name for comparison: "Review Text" and "review-text" both become "review_text"."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def feature_key(name: str) -> str:
    """Return a key that is equal for a feature column's spellings, and for the name under which `predict` keeps it."""
    bare_name = plain(name).removeprefix("input_")
    return bare_name if bare_name in _ANSWER_NAMES else plain(name)


def has_usual_text(columns: Sequence[str]) -> bool:
    """Return whether any of these columns or paths would be taken for the text by its name."""
    return bool(_match_usual_names("text", columns))


def possible_text_names(header_names: Set[str]) -> Set[str]:
    """Return the names that a text column may have: the usual ones, and any in `Hints.names` that the user added."""
    return TEXTS | (set(header_names) - KNOWN)


@dataclass(frozen=True)
class Columns:
    """The columns of a table that a model reads. Each is a column's name, or a dotted path into a nested cell.

    Attributes:
        text: The columns that are joined, in this order, to make the text. Empty where the rows are images.
        pair: The column of the second text, where each row is a pair.
        label: The column of the labels.
        image: The column of the images.
        tags: The columns that stand in for `label` where each tag, or each level of a class, has its own.
        features: The columns of numbers, categories, booleans and dates that are read beside the text.
    """

    text: tuple[str, ...]
    pair: str | None = None
    label: str | None = None
    image: str | None = None
    tags: tuple[str, ...] = ()
    features: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        """The names of all the columns that are read."""
        return [name for name in (*self.text, self.pair, self.label, self.image, *self.tags, *self.features) if name]

    @property
    def is_one_text(self) -> bool:
        """Whether a row's whole input is one column's text."""
        return len(self.text) == 1 and not self.pair and not self.features

    @property
    def example_input(self) -> Any:
        """A row of texts as `predict` and `serve` take it, for their instructions."""
        text, second_text = EXAMPLE_TEXTS
        if self.features:
            record = dict.fromkeys(self.text, text) | ({self.pair: second_text} if self.pair else {})
            return record | dict.fromkeys(self.features)
        return EXAMPLE_TEXTS if self.pair else text

    def __str__(self) -> str:
        if self.image:
            label = f", label = {self.label!r}" if self.label else ""
            return f"image = {self.image!r}{label}"
        roles = ["text = " + " + ".join(map(repr, self.text))]
        if self.pair is not None:
            roles.append(f"pair = {self.pair!r}")
        if self.label is not None:
            roles.append(f"label = {self.label!r}")
        if self.tags:
            roles.append(f"labels = {first_few(map(repr, self.tags), _SHOWN_TAGS)}")
        if self.features:
            roles.append(f"features = {first_few(map(repr, self.features), _SHOWN_TAGS)}")
        return ", ".join(roles)


@dataclass(frozen=True)
class Hints:
    """What a reader is told about a file before it opens it.

    Attributes:
        names: The column names, normalized with `plain`, that mark a row as the header.
        encoding: The text encoding, or None to detect it.
        header: Whether a CSV file or a sheet has a header.
        flag: How the command's flags begin, "--" or "--data.", so that a message can name them.
    """

    names: Set[str] = KNOWN
    encoding: str | None = None
    header: bool = True
    flag: str = "--"


NO_HINTS = Hints()


@dataclass(frozen=True)
class ColumnChoice:
    """What the user's flags say about a table. A text, pair, label or image that is not named is found by its name.

    Attributes:
        text: The column of the text, or several to join.
        pair: The column of the second text, where each row is a pair.
        label: The column of the labels, or several where each tag has a column of its own.
        image: The column of the images.
        flag: How the command's flags begin, "--" or "--data.", so that a message can name them.
        encoding: The text encoding, or None to detect it.
        header: Whether a CSV file or a sheet has a header.
        group: The column of the group keys.
        time: The column of the rows' times.
        features: The feature columns. They are never guessed.
        weight: The column of the rows' weights.
    """

    text: ColumnNames = None
    pair: str | None = None
    label: ColumnNames = None
    image: str | None = None
    flag: str = "--data."
    encoding: str | None = None
    header: bool = True
    group: str | None = None
    time: str | None = None
    features: ColumnNames = None
    weight: str | None = None

    @property
    def names(self) -> set[str]:
        """Every name that marks a row as the header: the known ones and the user's, normalized with `plain`."""
        given = [self.pair, self.image, self.group, self.time, self.weight]
        for named in (self.text, self.label, self.features):
            if isinstance(named, str):
                given += [named, *named.split(",")]  # a comma may separate names, or be part of one
            elif named:
                given += named
        return {plain(name) for name in given if name} | KNOWN

    def hints(self, trained: Columns | None = None) -> Hints:
        """Return the hints for a reader. The columns that a model was `trained` on mark a row as the header too."""
        names = self.names
        if trained:
            # A file without a header has numbers for names, and those must not make a row of data look like a header.
            names |= {plain(name) for name in trained.names if not name.isdecimal()}
        return Hints(names, self.encoding, self.header, self.flag)

    def with_trained_columns(self, trained: Columns | None, present: Sequence[str]) -> "ColumnChoice":
        """Fill in each role that the user did not name with the columns that a model was trained on.

        A role is filled in only if its columns are among those `present` in the table. The features always are.
        """
        if trained is None:
            return self
        present_names = set(map(plain, present))
        trained_roles: dict[str, ColumnNames] = {
            "text": trained.text,
            "pair": trained.pair,
            "label": trained.label or trained.tags,
            "image": trained.image,
        }
        filled_in: dict[str, Any] = {"features": trained.features}
        for role, named in trained_roles.items():
            if not named or getattr(self, role):
                continue
            names = [named] if isinstance(named, str) else named
            is_present = [plain(name) in present_names for name in names]
            require(
                all(is_present) or not any(is_present),
                f"The model was trained on the columns {', '.join(names)}, and the file has only some of "
                f"them. Name the ones to read with {self.flag}{role}_column.",
            )
            filled_in[role] = named if all(is_present) else None
        return replace(self, **filled_in)

    def find(self, columns: Sequence[str], where: str, *, labelled: bool) -> Columns:
        """Choose the column for each role among a table's `columns`. `where` names the table in errors.

        Labels are looked for only if `labelled` is true.
        """
        features = self.find_features(columns, where)
        free_columns = [column for column in columns if column not in features]
        label_columns = self._find_labels(free_columns, where) if labelled else []
        unused = [column for column in free_columns if column not in label_columns]

        text_names = _split_names(self.text, columns)
        text_columns = [self._find_column("text", name, unused, where) for name in text_names]
        pair_candidates = [column for column in unused if column not in text_columns]
        pair = self._find_column("pair", self.pair, pair_candidates, where)
        require(
            not (self.image and (text_names or self.pair)),
            f"A row is an image or a text: leave out {self.flag}image_column, or the flags for the text's columns.",
        )
        if not text_names and not self.image:
            text_candidates = [column for column in unused if column != pair]
            text_columns = [self._find_column("text", None, text_candidates, where)]
        image = None if any(text_columns) else self._find_column("image", self.image, unused, where)
        if None in text_columns and not image:
            raise NoSuchColumn(self._missing_message("text", columns, where))

        label = label_columns[0] if len(label_columns) == 1 else None
        tags = tuple(filter(None, label_columns)) if len(label_columns) > 1 else ()
        is_predictions_file = {"prediction", "status"} <= set(columns)
        if labelled and label is None and not tags and not is_predictions_file:
            if likely_labels := _match_usual_names("label", features):
                raise Unlabelled(
                    f"{where} has no label column but {likely_labels[0]!r}, which is named as a feature. Name the "
                    f"labels with {self.flag}label_column, or leave it out of the features."
                )
            raise Unlabelled(self._missing_message("label", columns, where))
        require(not image or not features, f"{self.flag}feature_columns go beside a text, and these rows are images.")
        text = tuple(filter(None, text_columns))
        return Columns(text, pair=None if image else pair, label=label, image=image, tags=tags, features=features)

    def find_features(self, columns: Sequence[str], where: str) -> tuple[str, ...]:
        """Return the feature columns as the table spells them."""
        other_roles = [*_split_names(self.text, columns), *_split_names(self.label, columns), self.pair or ""]
        features = []
        for name in filter(str.strip, _split_names(self.features, columns)):
            require(
                plain(name) not in map(plain, other_roles),
                f"The column {name!r} is the text or the label, and so cannot be a feature too.",
            )
            matches = [column for column in columns if feature_key(column) == feature_key(name)]
            if f"input_{feature_key(name)}" in map(plain, matches):  # the other is then an answer of `predict`
                matches = [column for column in matches if plain(column).startswith("input_")]
            elif name in matches:
                matches = [name]
            if not matches:
                raise MissingFeature(
                    f"The feature column {name!r} is missing from {where}.{suggestion(name, columns)} Its columns: "
                    f"{first_few(map(repr, columns), _SHOWN_COLUMNS)}."
                )
            require(
                len(matches) == 1, f"In {where}, the columns {first_few(map(repr, matches))} could each be {name!r}."
            )
            features += matches
        require(
            len(set(features)) <= limits.FEATURE_COLUMNS, f"At most {limits.FEATURE_COLUMNS} feature columns are read."
        )
        return tuple(dict.fromkeys(features))

    def find_named(self, role: Literal["group", "time", "weight"], columns: Sequence[str], where: str) -> str | None:
        """Return the column of the group keys, the times or the weights, if the user named one."""
        name = getattr(self, role)
        return self._find_column(role, name, columns, where) if name else None

    def _find_labels(self, columns: Sequence[str], where: str) -> list[str | None]:
        """Return the label columns that the user named, or else the one with a usual name, or else `[None]`."""
        names = _split_names(self.label, columns)
        if not names:
            candidates = [column for column in columns if plain(column) != plain(self.weight or "")]
            return [self._find_column("label", None, candidates, where)]
        return [self._find_column("label", name, columns, where) for name in names]

    def _find_column(self, role: str, name: str | None, columns: Sequence[str], where: str) -> str | None:
        """Return the column that the user named or, without a `name`, any column with a usual name for the role."""
        if name in columns:
            return name
        if not name:
            matches = _match_usual_names(role, columns)
        else:
            matches = [column for column in columns if plain(column) == plain(name)]
            if not matches:
                raise TextpareError(
                    f"{where} has no column {name!r} for {self.flag}{role}_column.{suggestion(name, columns)} "
                    f"Its columns: {first_few(map(repr, columns), _SHOWN_COLUMNS)}."
                )
        if len(matches) > 1:
            raise TextpareError(self._ambiguous_message(role, matches, where))
        return matches[0] if matches else None

    def _ambiguous_message(self, role: str, matches: Sequence[str], where: str) -> str:
        message = (
            f"In {where}, the columns {first_few(map(repr, matches))} could each be the {role}. Name one with "
            f"{self.flag}{role}_column"
        )
        if role == "text":
            message += ", or several to join them: a,b. "
            message += f"If each row is a pair, name the other with {self.flag}pair_column"
        return f"{message}."

    def _missing_message(self, role: str, columns: Sequence[str], where: str) -> str:
        message = (
            f"{where} has no {role} column. Its columns: {first_few(map(repr, columns), _SHOWN_COLUMNS)}. Name it with "
            f"{self.flag}{role}_column."
        )
        takes_data_flags = self.flag != "--"
        if role == "label" and takes_data_flags:
            message += " With only the labels' names, use --config icl --data.labels."
        return message


def _split_names(named: ColumnNames, columns: Sequence[str]) -> list[str]:
    """Return the user's names as a list. Commas separate names, unless a column has the whole string for its name."""
    if not isinstance(named, str):
        return list(named or ())
    if plain(named) in map(plain, columns):
        return [named]
    return named.split(",")


def _match_usual_names(role: str, columns: Sequence[str]) -> list[str]:
    """Return the columns that match the role's first tier of names with any match.

    A dotted path is matched by its last step, and only where no column's whole name matches any tier.
    """
    whole_names = [(column, plain(column)) for column in columns]
    last_steps = [(path, plain(path.rpartition(".")[2])) for path in _eligible_paths(role, columns)]
    for candidates in (whole_names, last_steps):
        for tier in _NAME_TIERS[role]:
            matches = [column for column, name in candidates if name in tier]
            if matches:
                return matches
    return []


def _eligible_paths(role: str, paths: Sequence[str]) -> Iterator[str]:
    """Yield the dotted paths that may be chosen for a role without the user naming them."""
    for path in paths:
        if _IGNORED_PATH.search(path):
            continue
        # A list's first item may hold the label. It is not the input: a ticket's first comment, say, is not its text.
        if role == "label" or ".0." not in path:
            yield path
