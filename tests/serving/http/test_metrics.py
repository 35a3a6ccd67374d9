from prometheus_client.parser import text_string_to_metric_families

import textpare
from tests import tiny
from tests.served import in_thread
from textpare.serving.http import metrics


def samples_after(run, texts):
    with in_thread(run) as served:
        answers = served.predict(texts)
        families = text_string_to_metric_families(served.send("/metrics")[1])
    samples = [sample for family in families for sample in family.samples]
    return answers, {(sample.name, *sample.labels.values()): sample.value for sample in samples}


def test_labels_confidences_and_unfamiliar_rows_are_counted(rare_run):
    texts = [row["text"] for row in tiny.rare_rows(50, seed=1)] + ["an earthquake, and an aftershock"] * 3
    answers, samples = samples_after(rare_run, texts)
    assert samples["textpare_labels_total", "spam"] == sum(row["prediction"] == "spam" for row in answers)
    assert samples["textpare_confidence_bucket", "0.9"] == sum(row["confidence"] <= 0.9 for row in answers)
    assert samples["textpare_unfamiliar_rows_total",] == 3
    assert set(answers[0]) == {"prediction", "confidence", "status"}


def test_past_the_commonest_labels_the_rest_share_a_series(rare_run, monkeypatch):
    monkeypatch.setattr(metrics, "_MOST_LABELS", 1)
    texts = [row["text"] for row in tiny.rare_rows(50, seed=1)]
    _, samples = samples_after(rare_run, texts)
    spam_count = sum(textpare.load(rare_run).predict_columns(texts)["prediction"] == "spam")
    counts = {key[1]: value for key, value in samples.items() if key[0] == "textpare_labels_total"}
    assert counts == {"ham": 50 - spam_count, "(the rest)": spam_count}
