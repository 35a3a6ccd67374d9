"""Classifying images with a vision-language model, local or behind a server."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

import textpare
from tests import tiny
from tests.scripted import COLOURS, assert_pickles
from tests.tiny import read_csv, read_json, read_jsonl
from textpare.data.formats.images import read_image
from textpare.in_context.llm import vision
from textpare.in_context.llm.backend import IMAGE, Request


def test_a_folder_of_images_is_classified_behind_a_server(fit_images, server, cli):
    Path("squares/red/broken.jpg").write_text("no image")
    Path("squares/README.txt").write_text("Squares.")
    assert "no readable image: file red/broken.jpg" in fit_images().err
    assert read_json("run/metrics.json")["test/accuracy"] == 1
    for asked in server.asked:
        shown = [f"Image: <image>\nAnswer: {COLOURS[image.getpixel((5, 5))]}\n" for image in asked.images[:-1]]
        assert len(shown) == 2 and "\n".join(shown) in asked.prompt
    cli("predict", "--run=run", "--input=squares/red", "--output=out.csv")
    by_file = {Path(row["image"]).name: (row["prediction"], row["status"]) for row in read_csv("out.csv")}
    assert by_file.pop("broken.jpg")[1] == "bad_image" and set(by_file.values()) == {("red", "ok")}
    inputs = ["squares/blue/2.png", Path("squares/green/1.png").read_bytes(), Image.new("RGB", (9, 9), "yellow"), None]
    answers = textpare.load("run").predict(inputs)
    assert [answer.prediction for answer in answers[:3]] == ["blue", "green", "yellow"] and answers[
        3
    ].status == "bad_image"
    cli("test", "--run=run")
    assert all(row["name"].startswith(f"{row['label']}/") for row in read_jsonl("run/evals/test-1/predictions.jsonl"))
    cells = [{"bytes": file.read_bytes(), "path": None} for file in Path("squares/blue").iterdir()]
    pq.write_table(pa.table({"image": cells, "label": ["blue"] * len(cells)}), "blue.parquet")
    cli("predict", "--run=run", "--input=blue.parquet", "--output=blue.csv")
    cli("test", "--run=run", "--input=blue.csv")
    assert read_json("run/evals/test-2/metrics.json")["test/accuracy"] == 1
    cli("report", "run", "--output=page.html")
    assert "Confusion matrix" in Path("page.html").read_text()


@pytest.mark.parametrize(("config", "retriever"), [("icl", "icl_rerank"), ("sicl_driven", "cr"), ("sicl_free", "iccl")])
def test_a_local_vision_model_is_fitted_and_saved(config, retriever, cli, backbone, vision_models, monkeypatch):
    flags = [*tiny.fit_flags(backbone, tiny.write_images("squares", 16)), f"--data.embedder={vision_models[0]}"]
    flags += [
        f"--data.llm={vision_models[1]}",
        "--data.shots=1",
        f"--data.retriever={retriever}",
        "--data.test_share=0.25",
    ]
    cli("fit", f"--config={config}", *flags, "--data.selection_calls=60", "--run=run")
    cli("test", "--run=run")
    assert read_jsonl("run/evals/test-1/predictions.jsonl") == read_jsonl("run/predictions.jsonl")
    assert {row["status"] for row in read_jsonl("run/predictions.jsonl")} == {"ok"}
    assert_pickles(textpare.load("run"), [Image.new("RGB", (9, 9), "blue")], monkeypatch)


@torch.inference_mode()
def test_scores_from_kept_features_and_a_shared_prompt_equal_plain_ones(vision_models, monkeypatch):
    llm = vision.VisionLLM(str(vision_models[1]), batch_size=2)
    replies = []
    red, blue = (read_image(Image.new("RGB", (8, 8), name)) for name in ("red", "blue"))
    request = Request(f"One: {IMAGE} <image>\nTwo: {IMAGE}\n", "Answer:", ("red", "a blue one", "soup"), (red, blue))
    llm.answer(
        [request, Request(request.context, "Answer:", request.answers, (blue, red))],
        lambda _, reply: replies.append(reply),
    )
    inputs = llm._processed(request)
    wanted = []
    for answer in llm._answers(request, ""):
        ids = torch.cat([inputs["input_ids"], torch.tensor([answer])], dim=1)
        logs = (
            llm.model(input_ids=ids, pixel_values=inputs["pixel_values"])
            .logits[0, -len(answer) - 1 : -1]
            .log_softmax(-1)
        )
        wanted.append(logs[range(len(answer)), answer].sum().item())
    monkeypatch.setattr(vision, "_SEPARABLE", ())
    llm.answer([request], lambda _, reply: replies.append(reply))
    assert replies[0].logprobs == pytest.approx(wanted, abs=1e-3) == replies[2].logprobs
    assert replies[1].logprobs != pytest.approx(wanted, abs=1e-3)


def test_images_and_texts_are_not_mixed_up(
    fit_images, fit_icl, fit, cli, trained, topics, backbone, llms, vision_models
):
    assert (
        "text model" in fit_icl("--data.base_url=null", f"--data.llm={vision_models[1]}", "--run=text", ok=False).error
    )
    assert "--config icl" in fit("--data.train=squares", ok=False).error
    assert "is for texts" in fit_images("--data.retriever=bm25", ok=False).error
    assert "reads texts" in fit_images(f"--data.embedder={backbone}", ok=False).error
    assert "vision-language" in fit_images("--data.base_url=null", f"--data.llm={llms['llama']}", ok=False).error
    assert "takes texts" in cli("predict", "--run", trained, "--input=squares", "--output=out.csv", ok=False).error
    fit_images("--run=other")
    assert "takes images" in cli("test", "--run=other", "--input", topics, ok=False).error
