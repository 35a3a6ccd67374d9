"""Turning an image from a folder, a table's cell or a caller into a small upright RGB file without metadata."""

import base64
import io
import json
import re
import warnings
from pathlib import Path
from typing import Any

from textpare.data.formats import limits
from textpare.errors import TextpareError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".webp", ".bmp", ".gif", ".tif", ".tiff")
UNREADABLE = b""  # what `read_image` returns in place of an image that it cannot read

_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF")  # not all that Pillow knows: EPS would start Ghostscript
# A file of one of those formats in base64, known by how it begins.
_BASE64_IMAGE = re.compile(r"(?:iVBOR|/9j/|UklGR|R0lGOD|Qk|SUkq|TU0A)[A-Za-z0-9+/]{40,}={0,2}")
_MAX_SIDE = 512  # pixels; a larger image is scaled down to this
_MAX_PNG_SIDE = 128  # pixels; an image up to this size is kept without loss, and a larger one as JPEG
_JPEG_QUALITY = 90


def holds_image(cell: Any) -> bool:
    """Return whether a cell's type shows it to be an image. A string, though it may be a path or a link, does not."""
    is_pil_image = hasattr(cell, "getbands")
    return isinstance(cell, bytes | Path) or is_pil_image or (isinstance(cell, dict) and "bytes" in cell)


def read_image(cell: Any, folder: Path = Path()) -> bytes:
    """Return a cell's image as the bytes of a small PNG or JPEG file, or `UNREADABLE`.

    The cell may be a path, a file's bytes, a `{bytes, path}` dict, a PIL image or an array. A relative path is looked
    for in `folder` first, which is that of the table. No URL is fetched.
    """
    try:
        from PIL import Image, ImageOps
    except ImportError as error:
        raise TextpareError("Images need textpare's `images` extra (pip install pillow).") from error

    try:
        source = _image_source(cell, folder)
        if source is None:
            return UNREADABLE
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about sizes, which are checked here, and metadata, which is dropped
            image = source if isinstance(source, Image.Image) else Image.open(source, formats=_FORMATS)
            if image.width * image.height > limits.IMAGE_PIXELS:
                return UNREADABLE
            return _encode(ImageOps.exif_transpose(image))
    except Exception:  # each decoder fails in its own way on a damaged file
        return UNREADABLE


def open_image(image: bytes) -> Any:
    """Return a PIL image of the bytes that `read_image` gave."""
    from PIL import Image

    return Image.open(io.BytesIO(image))


def media_type(image: bytes) -> str:
    """Return the MIME type of the bytes that `read_image` gave."""
    return "image/png" if image.startswith(b"\x89PNG") else "image/jpeg"


def _image_source(cell: Any, folder: Path) -> Any:
    """Return what a cell holds as a PIL image, a stream of bytes or the path of an existing file, or else None."""
    from PIL import Image

    # A text file holds a dict as JSON, and bytes as base64.
    if isinstance(cell, str) and cell.startswith('{"'):
        cell = json.loads(cell)
    if isinstance(cell, dict):
        cell = cell.get("bytes") or cell.get("path")
    if isinstance(cell, str) and _BASE64_IMAGE.fullmatch(cell):
        cell = base64.b64decode(cell)

    if isinstance(cell, io.BytesIO):
        return io.BytesIO(cell.getvalue())
    if hasattr(cell, "ndim"):
        return Image.fromarray(cell)
    if isinstance(cell, bytes):
        return io.BytesIO(cell)
    if isinstance(cell, Image.Image):
        return cell
    if isinstance(cell, str):
        cell = folder / cell if (folder / cell).is_file() else Path(cell).expanduser()
    return cell if isinstance(cell, Path) and cell.is_file() else None


def _encode(image: Any) -> bytes:
    """Scale a PIL image down, lay it on a white background, and return it as a PNG or JPEG file."""
    from PIL import Image

    if image.mode.startswith(("I", "F")):  # more than 8 bits, which a conversion would clip to white
        image = _stretch_to_8_bits(image)
    image = image.convert("RGBA")
    image.thumbnail((_MAX_SIDE, _MAX_SIDE))
    opaque = Image.new("RGB", image.size, "white")
    opaque.paste(image, mask=image)
    file = io.BytesIO()
    opaque.save(file, "PNG" if max(opaque.size) <= _MAX_PNG_SIDE else "JPEG", quality=_JPEG_QUALITY)
    return file.getvalue()


def _stretch_to_8_bits(image: Any) -> Any:
    """Map a grey image's darkest value to 0 and its brightest to 255."""
    image = image.convert("F")
    darkest, brightest = image.getextrema()
    scale = 255 / ((brightest - darkest) or 1)
    return image.point(lambda value: (value - darkest) * scale)
