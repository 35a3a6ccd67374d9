"""The inputs that a model's `predict` takes and refuses."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import textpare
from tests.data.frames import FRAME_FORMS, NEW_ROWS


@pytest.mark.parametrize("form", FRAME_FORMS)
def test_predict_reads_a_frames_rows(form, trained):
    assert [row.prediction for row in textpare.load(trained).predict(FRAME_FORMS[form](NEW_ROWS))] == ["food", "sport"]


def test_predict_takes_columns_and_missing_texts_and_refuses_the_rest(trained):
    model = textpare.load(trained)
    texts = ["soup", None, float("nan"), pd.NA]
    columns = [pd.Series(texts, dtype="string"), np.array(texts, object), pl.Series(["soup", None, None, None])]
    for given in (texts, iter(texts), *columns, pa.array(["soup", None, None, None]), pd.DataFrame({"any": texts})):
        assert [row.status for row in model.predict(given)] == ["ok", "empty_text", "empty_text", "empty_text"]
    assert model.predict(pd.DataFrame({"text": []})) == []
    for wrong, words in (("soup", "list of texts"), (pd.DataFrame({"a": [1], "b": [2]}), "'a', 'b'"), ([3], "Input 0")):
        with pytest.raises(textpare.TextpareError, match=words):
            model.predict(wrong)


def test_predict_wants_a_list_of_texts(trained):
    model = textpare.load(trained)
    assert model.predict([]) == [] and model.predict([None])[0].status == "empty_text"
    for wrong in ("one text", [5]):
        with pytest.raises(textpare.TextpareError):
            model.predict(wrong)
