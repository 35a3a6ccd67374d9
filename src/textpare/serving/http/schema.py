"""The bodies of `POST /predict`: what they may hold, and the rows in them."""

import base64
import json
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from textpare.data.example import Example
from textpare.data.formats.columns import Columns
from textpare.data.formats.nested import cell_at
from textpare.data.reader import row_input
from textpare.errors import TextpareError


class Refusal(Exception):
    """A request that gets no predictions, with the HTTP status and the reason that it gets instead."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status, self.detail = status, detail


class Query(BaseModel):
    """An option that is left out is as `serve` was started."""

    model_config = ConfigDict(strict=True, extra="forbid")

    texts: list[Any]
    min_confidence: float = Field(0.0, ge=0, le=1, description="Abstain below this confidence.")
    cascade: bool = Field(True, description="false sends every row to the network or the LLM.")
    out_of_scope: bool = Field(False, description="Leave a row unanswered if it is unlike all training rows.")
    explain: bool = Field(False, description="Add `explanation`.")
    show_stage: bool = Field(False, description="Add `stage`.")
    show_text: bool = Field(False, description="Add `pared_text`.")
    probabilities: bool = Field(False, description="Add `probabilities`.")
    trace: bool = Field(False, description="Add `trace`.")


class Answer(BaseModel):
    model_config = ConfigDict(extra="allow")

    prediction: str | float | list[str] | None
    confidence: float | None
    status: str = Field(description="`ok`, or why the answer is not to be trusted.")


class Answers(BaseModel):
    predictions: list[Answer] = Field(description="One for each of `texts`, in order.")


class Problem(BaseModel):
    detail: str


def query_schema(columns: Columns, defaults: dict[str, Any], max_texts: int) -> dict[str, Any]:
    """`Query`, as this server takes it."""
    schema, example = Query.model_json_schema(), ["A text.", "Another."] if columns.pair else "A text."
    for name, value in defaults.items():
        schema["properties"][name]["default"] = value
    schema["properties"]["texts"] |= {"description": f"Each is {_row_form(columns)}.", "maxItems": max_texts}
    return schema | {"examples": [{"texts": ["iVBORw0KGgo…" if columns.image else example]}]}


def parse(body: bytes) -> Query:
    try:
        fields = json.loads(body)  # pydantic's own parser refuses half an emoji, which `predict` takes
    except (ValueError, RecursionError) as error:
        cause = str(error) if isinstance(error, json.JSONDecodeError) else "it cannot be decoded"
        raise Refusal(400, f'body: not JSON ({cause}). Send {{"texts": ["…"]}}.') from error
    if not isinstance(fields, dict):
        raise Refusal(422, 'body: must be an object, as in {"texts": ["…"]}.')
    try:
        return Query.model_validate(fields)
    except ValidationError as error:
        faults = (f"{str(one['loc'][0] if one['loc'] else 'body')[:60]}: {one['msg']}." for one in error.errors()[:5])
        raise Refusal(422, " ".join(faults)) from error


def rows_of(items: list[Any], columns: Columns) -> list[Example]:
    """An image's bytes are still as they were sent."""
    rows = []
    for place, item in enumerate(items):
        try:
            rows.append(_image(item) if columns.image else _texts(item, columns))
        except (ValueError, TypeError, RecursionError, TextpareError) as error:
            raise Refusal(422, f"texts[{place}]: must be {_row_form(columns)}.") from error
    return rows


def _image(item: Any) -> Example:
    """Never a path or a link, which would be the server's to follow."""
    if not isinstance(item, str | None):
        raise TypeError
    return Example("", image=base64.b64decode("".join((item or "").split(";base64,")[-1].split()), validate=True))


def _texts(item: Any, columns: Columns) -> Example:
    if isinstance(item, dict):
        if not all(name in item or cell_at(item, name) is not None for name in _fields(columns)):
            raise ValueError
        return row_input(item, columns)
    if not columns.pair and isinstance(item, str | None):
        return Example(item or "")
    parts = [None, None] if item is None else item
    if columns.pair and isinstance(parts, list) and all(isinstance(part, str | None) for part in parts):
        first, second = parts
        return Example(first or "", None, second or "")
    raise TypeError


def _fields(columns: Columns) -> list[str]:
    return [*columns.text, *filter(None, [columns.pair])]


def _row_form(columns: Columns) -> str:
    if columns.image:
        return "an image file in base64"
    fields = " and ".join(map(repr, _fields(columns)))
    return f"{'a list of two strings' if columns.pair else 'a string'}, or an object with {fields}"
