import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

import textpare
from tests import tiny
from tests.scripted import assert_pickles
from tests.tiny import read_csv, read_json, read_jsonl
from textpare.data.formats.images import UNREADABLE, open_image, read_image
from textpare.in_context.llm import vision
from textpare.in_context.llm.backend import IMAGE, Request

COLOURS = {Image.new("RGB", (1, 1), name).getpixel((0, 0)): name for name in ("red", "green", "blue", "yellow")}


@pytest.fixture(scope="module")
def seeing(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeing")
    return tiny.image_encoder(folder / "encoder"), tiny.vision_llm(folder / "llm")


@pytest.fixture
def fit_images(fit_icl, server, seeing):
    tiny.write_images("squares", 40)
    server.script = lambda asked: asked.answer_for(COLOURS[asked.images[-1].getpixel((5, 5))])
    flags = ["--data.train=squares", f"--data.embedder={seeing[0]}", "--data.shots=2"]
    return lambda *more, **options: fit_icl(*flags, *more, **options)


def as_bytes(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def test_a_folder_of_images_is_classified_behind_a_server(fit_images, server, cli):
    Path("squares/red/broken.jpg").write_text("no image")
    Path("squares/README.txt").write_text("Squares.")
    assert "no readable image: file red/broken.jpg" in fit_images().err
    assert read_json("run/metrics.json")["test/accuracy"] == 1
    for asked in server.asked:
        shown = [f"Image: <image>\nAnswer: {COLOURS[image.getpixel((5, 5))]}\n" for image in asked.images[:-1]]
        assert len(shown) == 2 and "\n".join(shown) in asked.prompt
    cli("predict", "--run=run", "--input=squares/red", "--output=out.csv")
    found = {Path(row["image"]).name: (row["prediction"], row["status"]) for row in read_csv("out.csv")}
    assert found.pop("broken.jpg")[1] == "bad_image" and set(found.values()) == {("red", "ok")}
    inputs = ["squares/blue/2.png", Path("squares/green/1.png").read_bytes(), Image.new("RGB", (9, 9), "yellow"), None]
    answers = textpare.load("run").predict(inputs)
    assert [one.prediction for one in answers[:3]] == ["blue", "green", "yellow"] and answers[3].status == "bad_image"
    cli("test", "--run=run")
    assert all(row["name"].startswith(f"{row['label']}/") for row in read_jsonl("run/evals/test-1/predictions.jsonl"))
    cells = [{"bytes": file.read_bytes(), "path": None} for file in Path("squares/blue").iterdir()]
    pq.write_table(pa.table({"image": cells, "label": ["blue"] * len(cells)}), "blue.parquet")
    cli("predict", "--run=run", "--input=blue.parquet", "--output=blue.csv")
    cli("test", "--run=run", "--input=blue.csv")
    assert read_json("run/evals/test-2/metrics.json")["test/accuracy"] == 1
    cli("report", "run", "--output=page.html")
    assert "Confusion matrix" in Path("page.html").read_text()


@pytest.mark.parametrize("form", ["struct", "binary", "paths"])
def test_a_table_of_images_is_read(form, fit_images):
    files = sorted(Path("squares").glob("*/*.png"))
    cells = {
        "struct": [{"bytes": file.read_bytes(), "path": None} for file in files],
        "binary": [file.read_bytes() for file in files],
        "paths": [str(file.relative_to("squares")) for file in files],
    }[form]
    extra = {} if form == "paths" else {"title": ["a square"] * len(files)}
    pq.write_table(
        pa.table({"img": cells, "label": [file.parent.name for file in files], **extra}), "squares/all.parquet"
    )
    assert "on images" in fit_images("--data.train=squares/all.parquet").err
    assert read_json("run/metrics.json")["test/accuracy"] == 1


def test_a_text_table_with_links_to_images_stays_a_text_task(fit_icl):
    tiny.write_csv("shop.csv", [row | {"image": "shop/1.png"} for row in tiny.topic_rows(30)])
    assert "text = 'text'" in fit_icl("--data.train=shop.csv").err


@pytest.mark.parametrize(("config", "retriever"), [("icl", "icl_rerank"), ("sicl_driven", "cr"), ("sicl_free", "iccl")])
def test_a_local_vision_model_is_fitted_and_saved(config, retriever, cli, backbone, seeing, monkeypatch):
    flags = [*tiny.fit_flags(backbone, tiny.write_images("squares", 16)), f"--data.embedder={seeing[0]}"]
    flags += [f"--data.llm={seeing[1]}", "--data.shots=1", f"--data.retriever={retriever}", "--data.test_share=0.25"]
    cli("fit", f"--config={config}", *flags, "--data.selection_calls=60", "--run=run")
    cli("test", "--run=run")
    assert read_jsonl("run/evals/test-1/predictions.jsonl") == read_jsonl("run/predictions.jsonl")
    assert {row["status"] for row in read_jsonl("run/predictions.jsonl")} == {"ok"}
    assert_pickles(textpare.load("run"), [Image.new("RGB", (9, 9), "blue")], monkeypatch)


@torch.inference_mode()
def test_scores_from_kept_features_and_a_shared_prompt_equal_plain_ones(seeing, monkeypatch):
    llm, replies = vision.VisionLLM(str(seeing[1]), batch_size=2), []
    red, blue = (read_image(Image.new("RGB", (8, 8), name)) for name in ("red", "blue"))
    request = Request(f"One: {IMAGE} <image>\nTwo: {IMAGE}\n", "Answer:", ("red", "a blue one", "soup"), (red, blue))
    llm.answer(
        [request, Request(request.context, "Answer:", request.answers, (blue, red))], lambda _, one: replies.append(one)
    )
    inputs, wanted = llm._processed(request), []
    for answer in llm._answers(request, ""):
        ids = torch.cat([inputs["input_ids"], torch.tensor([answer])], dim=1)
        logs = (
            llm.model(input_ids=ids, pixel_values=inputs["pixel_values"])
            .logits[0, -len(answer) - 1 : -1]
            .log_softmax(-1)
        )
        wanted.append(logs[range(len(answer)), answer].sum().item())
    monkeypatch.setattr(vision, "_SEPARABLE", ())
    llm.answer([request], lambda _, one: replies.append(one))
    assert replies[0].logprobs == pytest.approx(wanted, abs=1e-3) == replies[2].logprobs
    assert replies[1].logprobs != pytest.approx(wanted, abs=1e-3)


def test_an_image_is_made_upright_small_and_anonymous():
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "Camera maker"
    photo = read_image(as_bytes(Image.new("RGB", (2000, 1000)), "JPEG", exif=exif))
    assert open_image(photo).size == (256, 512) and b"Camera maker" not in photo
    assert open_image(read_image(Image.new("RGBA", (4, 4)))).getpixel((0, 0)) == (255, 255, 255)
    deep = as_bytes(Image.fromarray(np.array([[1000, 2000, 3000]], np.uint16)), "PNG")
    assert np.array(open_image(read_image(deep)))[0, :, 0].tolist() == pytest.approx([0, 127, 255], abs=1)
    assert read_image(as_bytes(Image.new("1", (11_000, 11_000)), "PNG")) == UNREADABLE == read_image(photo[:300])


def test_images_and_texts_are_not_mixed_up(fit_images, fit_icl, fit, cli, trained, topics, backbone, llms, seeing):
    assert "text model" in fit_icl("--data.base_url=null", f"--data.llm={seeing[1]}", "--run=text", ok=False).error
    assert "--config icl" in fit("--data.train=squares", ok=False).error
    assert "is for texts" in fit_images("--data.retriever=bm25", ok=False).error
    assert "reads texts" in fit_images(f"--data.embedder={backbone}", ok=False).error
    assert "vision-language" in fit_images("--data.base_url=null", f"--data.llm={llms['llama']}", ok=False).error
    assert "takes texts" in cli("predict", "--run", trained, "--input=squares", "--output=out.csv", ok=False).error
    fit_images("--run=other")
    assert "takes images" in cli("test", "--run=other", "--input", topics, ok=False).error


def test_no_file_of_a_folder_is_passed_over_in_silence(fit_images, cli):
    Path("squares/red").rename("elsewhere")
    Path("squares/red").symlink_to(Path("elsewhere").resolve())
    Path("squares/blue/again").symlink_to(Path("squares").resolve())
    Image.new("RGB", (9, 9), "red").save("squares/loose.png")
    Path("squares/blue/phone.heic").write_bytes(b"")
    tiny.write_csv("squares/credits.csv", [{"photographer": "unknown"}])
    for file in Path("squares/green").glob("*.png"):
        file.with_suffix(".txt").write_text("a caption")
    said = fit_images().err
    assert all(part in said for part in ("Read 40 of 41", "4 labels", "phone.heic", "12 files", "squares/loose.png"))
    Path("squares/credits.csv").unlink()
    for _ in range(2):  # the second time, the output lies among the images
        cli("predict", "--run=run", "--input=squares", "--output=squares/out.csv", "--overwrite")
        assert len(read_csv("squares/out.csv")) == 41
    cli("predict", "--run=run", "--input=squares/loose.png", "--output=one.csv")
    assert [row["prediction"] for row in read_csv("one.csv")] == ["red"]
    model, blue = textpare.load("run"), Image.new("RGB", (9, 9), "blue")
    assert {one.prediction for one in model.predict([np.array(blue), io.BytesIO(as_bytes(blue, "PNG"))])} == {"blue"}
    with pytest.raises(textpare.TextpareError, match="a list"):
        model.predict(blue)


def test_a_table_of_texts_is_read_though_a_chart_lies_beside_it(fit_icl):
    Path("download").mkdir()
    tiny.write_csv("download/rows.csv", tiny.topic_rows(30))
    Image.new("RGB", (9, 9)).save("download/chart.png")
    assert "Read 30 of 30" in fit_icl("--data.train=download").err
