"""Finding the columns that hold the text, its pair or an image, and the label."""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

from textpare.errors import TextpareError, require, suggestion
from textpare.notices import some

# For each role, tiers of names. The first tier that has a match decides; two matches in it are an error.
_NAMES = {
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
        ("tags", "cats", "accept", "choices", "choice"),
        ("score", "rating", "stars", "similarity"),
        ("summary", "translation", "reference", "output"),
    ),
    "image": (("image",), ("img", "image_path")),
}
KNOWN = frozenset(name for tiers in _NAMES.values() for tier in tiers for name in tier) | {"prediction"}
IMAGES, TEXTS = (frozenset(name for tier in _NAMES[role] for name in tier) for role in ("image", "text"))
TARGETS = frozenset({"target", *_NAMES["label"][-1]})

_LATER_OR_PREDICTED = re.compile(r"\.[1-9]\d*\.|^(predictions|drafts|options|spans|tokens)\.")

Named = str | Sequence[str] | None


class NoSuchColumn(TextpareError):
    """No column has a name that we know for the text, or for the label."""


class Unlabelled(NoSuchColumn):
    """The table has no labels."""


def plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


@dataclass(frozen=True)
class Columns:
    """Several text columns are joined, in this order. `tags` stand in for `label` where each tag has a column."""

    text: tuple[str, ...]
    pair: str | None = None
    label: str | None = None
    image: str | None = None
    tags: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return [name for name in (*self.text, self.pair, self.label, self.image, *self.tags) if name]

    def __str__(self) -> str:
        if self.image:
            return f"image = {self.image!r}" + (f", label = {self.label!r}" if self.label else "")
        roles = {"text": " + ".join(map(repr, self.text)), "pair": repr(self.pair), "label": repr(self.label)}
        roles |= {"tags": some(map(repr, self.tags), 8)} if self.tags else {}
        return ", ".join(f"{role} = {name}" for role, name in roles.items() if name != "None")


@dataclass(frozen=True)
class Hints:
    """What a reader is told. `names` mark a row as the header, and `flag` is how the command's flags begin."""

    names: Set[str] = KNOWN
    encoding: str | None = None
    header: bool = True
    flag: str = "--"


NO_HINTS = Hints()


@dataclass(frozen=True)
class ColumnChoice:
    """What the user said of a table, if anything; `flag` is the prefix of the flags that do it."""

    text: Named = None
    pair: str | None = None
    label: Named = None
    image: str | None = None
    flag: str = "--data."
    encoding: str | None = None
    header: bool = True
    group: str | None = None

    @property
    def names(self) -> set[str]:
        """Every name that would mark a row as the header."""
        named = [
            name
            for one in (self.text, self.label)
            for name in ([one, *one.split(",")] if isinstance(one, str) else one or ())
        ]
        return {plain(name) for name in [*named, self.pair, self.image, self.group] if name} | KNOWN

    def hints(self, trained: Columns | None = None) -> Hints:
        names = self.names | {plain(name) for name in (trained.names if trained else ()) if not name.isdecimal()}
        return Hints(names, self.encoding, self.header, self.flag)

    def following(self, trained: Columns | None, present: Sequence[str]) -> "ColumnChoice":
        """Where the user named nothing, the columns that a model was trained on, if the table has them."""
        known, found = set(map(plain, present)), dict[str, Any]()
        roles = vars(trained) | {"label": trained.label or trained.tags, "tags": ()} if trained else {}
        for role, used in roles.items():
            if used and not getattr(self, role):
                there = [plain(column) in known for column in ([used] if isinstance(used, str) else used)]
                require(
                    all(there) or not any(there),
                    f"The model was trained on the columns {', '.join(used)}, and the file has only some of "
                    f"them. Name the ones to read with {self.flag}{role}_column.",
                )
                found[role] = used if all(there) else None
        return replace(self, **found)

    def find(self, columns: Sequence[str], where: str, *, labelled: bool) -> Columns:
        labels = _listed(self.label, columns) or [None] if labelled else []
        found = [self._one("label", name, columns, where) for name in labels]
        label, tags = (None, tuple(filter(None, found))) if found[1:] else (next(iter(found), None), ())
        others, named = [column for column in columns if column not in found], _listed(self.text, columns)
        text = [self._one("text", name, others, where) for name in named]
        pair = self._one("pair", self.pair, [column for column in others if column not in text], where)
        require(
            not (self.image and (named or self.pair)),
            f"A row is an image or a text: leave out {self.flag}image_column, or the flags for the text's columns.",
        )
        if not text and not self.image:
            text = [self._one("text", None, [column for column in others if column != pair], where)]
        image = None if any(text) else self._one("image", self.image, others, where)
        if None in text and not image:
            raise self._missing("text", columns, where)
        if labelled and label is None and not tags and not {"prediction", "status"} <= set(columns):
            raise self._missing("label", columns, where)
        return Columns(tuple(filter(None, text)), None if image else pair, label, image, tags)

    def find_group(self, columns: Sequence[str], where: str) -> str | None:
        return self._one("group", self.group, columns, where) if self.group else None

    def _one(self, role: str, named: str | None, columns: Sequence[str], where: str) -> str | None:
        if named in columns:
            return named
        # A path is known by its last step, and only where no column will do.
        tiers = [(tier, nested) for nested in (False, True) for tier in _NAMES.get(role, ())]
        for tier, nested in [((plain(named),), False)] if named else tiers:
            found = [column for column in columns if plain(column.rpartition(".")[2] if nested else column) in tier]
            found = [column for column in found if not nested or not _LATER_OR_PREDICTED.search(column)]
            if nested and role != "label":  # a list's first item, such as a ticket's first comment, is not the input
                found = [column for column in found if ".0." not in column]
            require(
                len(found) < 2,
                f"In {where}, the columns {some(map(repr, found))} could each be the {role}. Name one with "
                f"{self.flag}{role}_column"
                + (
                    ", or several to join them: a,b. If each row is a pair, name the other with "
                    f"{self.flag}pair_column."
                    if role == "text"
                    else "."
                ),
            )
            if found:
                return found[0]
        if named:
            raise TextpareError(
                f"{where} has no column {named!r} for {self.flag}{role}_column.{suggestion(named, columns)} "
                f"Its columns: {some(map(repr, columns), 30)}."
            )
        return None

    def _missing(self, role: str, columns: Sequence[str], where: str) -> TextpareError:
        return (Unlabelled if role == "label" else NoSuchColumn)(
            f"{where} has no {role} column. Its columns: {some(map(repr, columns), 30)}. Name it with "
            f"{self.flag}{role}_column."
            + (
                " With only the labels' names, use --config icl --data.labels."
                if role == "label" and self.flag != "--"
                else ""
            )
        )


def _listed(named: Named, columns: Sequence[str]) -> list[Any]:
    """Commas separate names, unless a column has the whole for its name."""
    if isinstance(named, str):
        return [named] if plain(named) in map(plain, columns) else named.split(",")
    return list(named or ())
