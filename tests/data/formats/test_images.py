"""Reading images from folders and tables."""

import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import textpare
from tests import tiny
from tests.tiny import read_csv, read_json
from textpare.data.formats.images import UNREADABLE, open_image, read_image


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


def as_bytes(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def test_an_image_is_made_upright_small_and_anonymous():
    exif = Image.Exif()
    exif[0x0112] = 6
    exif[0x010F] = "Camera maker"
    photo = read_image(as_bytes(Image.new("RGB", (2000, 1000)), "JPEG", exif=exif))
    assert open_image(photo).size == (256, 512) and b"Camera maker" not in photo
    assert open_image(read_image(Image.new("RGBA", (4, 4)))).getpixel((0, 0)) == (255, 255, 255)
    deep = as_bytes(Image.fromarray(np.array([[1000, 2000, 3000]], np.uint16)), "PNG")
    assert np.array(open_image(read_image(deep)))[0, :, 0].tolist() == pytest.approx([0, 127, 255], abs=1)
    assert read_image(as_bytes(Image.new("1", (11_000, 11_000)), "PNG")) == UNREADABLE == read_image(photo[:300])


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
    model = textpare.load("run")
    blue = Image.new("RGB", (9, 9), "blue")
    assert {answer.prediction for answer in model.predict([np.array(blue), io.BytesIO(as_bytes(blue, "PNG"))])} == {
        "blue"
    }
    with pytest.raises(textpare.TextpareError, match="a list"):
        model.predict(blue)


def test_a_table_of_texts_is_read_though_a_chart_lies_beside_it(fit_icl):
    Path("download").mkdir()
    tiny.write_csv("download/rows.csv", tiny.topic_rows(30))
    Image.new("RGB", (9, 9)).save("download/chart.png")
    assert "Read 30 of 30" in fit_icl("--data.train=download").err
