"""The bodies of `POST /predict`: what they may hold, and the rows in them."""

import base64
import json
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from textpare.data.example import Example
from textpare.data.formats.columns import Columns, MissingFeature
from textpare.data.formats.nested import cell_at
from textpare.data.reader import row_input
from textpare.errors import TextpareError

# A refusal names at most so many wrong fields, and cuts each name to this length, since the client chose it.
_MAX_FIELD_ERRORS = 5
_MAX_FIELD_NAME_LENGTH = 60


class Refusal(Exception):
    """A request that gets no predictions, with the HTTP status and the reason that it gets instead."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail


# The names and docstrings of these four classes are published in the OpenAPI description.
class Query(BaseModel):
    """An option that is left out has the value that `serve` was started with."""

    model_config = ConfigDict(strict=True, extra="forbid")

    texts: list[Any]
    min_confidence: float = Field(0.0, ge=0, le=1, description="Abstain below this confidence.")
    min_recall: dict[str, float] = Field({}, description="By label, the share of its rows to find.")
    cascade: bool = Field(True, description="false sends every row to the network or the LLM.")
    out_of_scope: bool = Field(False, description="Leave a row unanswered if it is unlike all training rows.")
    explain: bool = Field(False, description="Add `explanation`.")
    show_stage: bool = Field(False, description="Add `stage`.")
    show_text: bool = Field(False, description="Add `pared_text`.")
    probabilities: bool = Field(False, description="Add `probabilities`.")
    trace: bool = Field(False, description="Add `trace`.")
    vectors: bool = Field(False, description="Add `vector`.")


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
    """Return `Query`'s JSON schema, with this server's defaults and limit, and the form of its model's rows."""
    schema = Query.model_json_schema()
    for name, value in defaults.items():
        schema["properties"][name]["default"] = value
    schema["properties"]["texts"] |= {"description": f"Each is {_describe_item(columns)}.", "maxItems": max_texts}
    schema["examples"] = [{"texts": ["iVBORw0KGgo…" if columns.image else columns.example_input]}]
    return schema


def parse_query(body: bytes) -> Query:
    """Return the query in a request's body, or raise a `Refusal` that says what is wrong with it."""
    try:
        fields = json.loads(body)  # pydantic's parser refuses a lone surrogate (half an emoji), which `predict` takes
    except (ValueError, RecursionError) as error:
        cause = str(error) if isinstance(error, json.JSONDecodeError) else "it cannot be decoded"
        raise Refusal(400, f'body: not JSON ({cause}). Send {{"texts": ["…"]}}.') from error
    if not isinstance(fields, dict):
        raise Refusal(422, 'body: must be an object, as in {"texts": ["…"]}.')
    try:
        return Query.model_validate(fields)
    except ValidationError as error:
        raise Refusal(422, _describe_field_errors(error)) from error


def parse_rows(items: list[Any], columns: Columns) -> list[Example]:
    """Return a row for each item of a query's `texts`. An image's row holds its file's bytes, not yet read."""
    rows = []
    for index, item in enumerate(items):
        try:
            rows.append(_image_row(item) if columns.image else _text_row(item, columns))
        except MissingFeature as error:
            raise Refusal(422, f"texts[{index}]: {error}") from error
        except (ValueError, TypeError, RecursionError, TextpareError) as error:
            raise Refusal(422, f"texts[{index}]: must be {_describe_item(columns)}.") from error
    return rows


def _image_row(item: Any) -> Example:
    """Decode an image in base64, or a `data:` URL. No path or link is taken, which the server would have to follow."""
    if not isinstance(item, str | None):
        raise TypeError
    after_url_prefix = (item or "").split(";base64,")[-1]
    without_whitespace = "".join(after_url_prefix.split())
    return Example("", image=base64.b64decode(without_whitespace, validate=True))


def _text_row(item: Any, columns: Columns) -> Example:
    """Read a string, a pair of strings, or an object with the model's columns. A null is an empty text."""
    if isinstance(item, dict):
        for name in _text_columns(columns):
            if name not in item and cell_at(item, name) is None:
                raise ValueError
        for name in columns.features:
            if name not in item and name.partition(".")[0] not in item:
                raise MissingFeature(f"the feature column {name!r} is missing. Send null for a gap.")
        return row_input(item, columns)
    if columns.features:
        raise TypeError
    if columns.pair:
        return _pair_row(item)
    if not isinstance(item, str | None):
        raise TypeError
    return Example(item or "")


def _pair_row(item: Any) -> Example:
    texts = [None, None] if item is None else item
    if not isinstance(texts, list) or not all(isinstance(text, str | None) for text in texts):
        raise TypeError
    first, second = texts  # a ValueError unless there are two
    return Example(first or "", text_pair=second or "")


def _text_columns(columns: Columns) -> list[str]:
    names = list(columns.text)
    if columns.pair:
        names.append(columns.pair)
    return names


def _describe_item(columns: Columns) -> str:
    """Say in words what each item of `texts` must be."""
    if columns.image:
        return "an image file in base64"
    separator = ", " if columns.features else " and "
    as_object = f"an object with {separator.join(map(repr, [*_text_columns(columns), *columns.features]))}"
    if columns.features:
        return as_object
    plain_form = "a list of two strings" if columns.pair else "a string"
    return f"{plain_form}, or {as_object}"


def _describe_field_errors(error: ValidationError) -> str:
    sentences = []
    for field_error in error.errors()[:_MAX_FIELD_ERRORS]:
        field_name = str(field_error["loc"][0]) if field_error["loc"] else "body"
        sentences.append(f"{field_name[:_MAX_FIELD_NAME_LENGTH]}: {field_error['msg']}.")
    return " ".join(sentences)
