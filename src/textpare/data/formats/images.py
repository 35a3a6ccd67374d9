"""Images from a folder, a table's cells or a caller, as small upright RGB files without metadata."""

import base64
import io
import json
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from textpare.data.formats import limits
from textpare.data.formats.header import Record
from textpare.errors import TextpareError

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".webp", ".bmp", ".gif", ".tif", ".tiff")
UNREADABLE = b""

_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF")  # not all that Pillow knows: EPS would start Ghostscript
_BASE64 = re.compile(r"(?:iVBOR|/9j/|UklGR|R0lGOD|Qk|SUkq|TU0A)[A-Za-z0-9+/]{40,}={0,2}")
_LONGEST_SIDE = 512
_LOSSLESS_SIDE = 128


def read_image_files(folder: Path, files: list[Path]) -> Iterator[Record]:
    """A file's label is the name of its subfolder."""
    for number, path in enumerate(files, 1):
        name = path.relative_to(folder)
        yield number, {"image": path} | ({"label": name.parts[0]} if name.parts[1:] else {})


def holds_image(cell: Any) -> bool:
    """A string may be a path or a link to one, and does not count."""
    return isinstance(cell, bytes | Path) or hasattr(cell, "getbands") or (isinstance(cell, dict) and "bytes" in cell)


def read_image(cell: Any, folder: Path = Path()) -> bytes:
    """The image of a path, of a file's bytes, of a `{bytes, path}` cell, of a PIL image or of an array; else
    `UNREADABLE`.

    A relative path in a table is looked for beside the table first. No URL is fetched.
    """
    try:
        from PIL import Image, ImageOps
    except ImportError as error:
        raise TextpareError("Images need textpare's `images` extra (pip install pillow).") from error

    try:
        if isinstance(cell, str) and cell.startswith('{"'):  # this and base64 are how a text file holds such cells
            cell = json.loads(cell)
        if isinstance(cell, dict):
            cell = cell.get("bytes") or cell.get("path")
        if isinstance(cell, str) and _BASE64.fullmatch(cell):
            cell = base64.b64decode(cell)
        if isinstance(cell, io.BytesIO):
            cell = cell.getvalue()
        elif hasattr(cell, "ndim"):
            cell = Image.fromarray(cell)
        elif isinstance(cell, str):
            cell = folder / cell if (folder / cell).is_file() else Path(cell).expanduser()
        if not isinstance(cell, bytes | Image.Image) and not (isinstance(cell, Path) and cell.is_file()):
            return UNREADABLE
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of sizes, which are checked here, and of metadata, which is dropped
            source = io.BytesIO(cell) if isinstance(cell, bytes) else cell
            image = source if isinstance(source, Image.Image) else Image.open(source, formats=_FORMATS)
            if image.width * image.height > limits.IMAGE_PIXELS:
                return UNREADABLE
            return _written(ImageOps.exif_transpose(image))
    except Exception:  # each decoder fails in its own way on a damaged file
        return UNREADABLE


def open_image(image: bytes) -> Any:
    from PIL import Image

    return Image.open(io.BytesIO(image))


def media_type(image: bytes) -> str:
    return "image/png" if image.startswith(b"\x89PNG") else "image/jpeg"


def _written(image: Any) -> bytes:
    from PIL import Image

    if image.mode.startswith(("I", "F")):  # more than 8 bits, which a conversion would clip to white
        image = image.convert("F")
        low, high = image.getextrema()
        image = image.point(lambda value: (value - low) * (255 / ((high - low) or 1)))
    image = image.convert("RGBA")
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    flat, file = Image.new("RGB", image.size, "white"), io.BytesIO()
    flat.paste(image, mask=image)
    flat.save(file, "PNG" if max(flat.size) <= _LOSSLESS_SIDE else "JPEG", quality=90)
    return file.getvalue()
