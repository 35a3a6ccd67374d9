"""Limits far above real use. Past them a file is refused before it can exhaust memory or time."""

from pathlib import Path

from textpare.errors import require

FILE_BYTES = 16 * 2**30
MAIL_BYTES = 256 * 2**20  # of an .eml file, with its attachments
CELL_CHARACTERS = 32 * 2**20
LINE_CHARACTERS = 2 * CELL_CHARACTERS
COLUMNS = 20_000
FEATURE_COLUMNS = 200
LABELS = 5_000
NESTING = 64  # levels of lists and objects in a JSON value
IMAGE_PIXELS = 120_000_000
# A compressed file may grow to this size, or by this factor, whichever is more.
EXPANDED_BYTES = 256 * 2**20
EXPANSION = 200


def check_expansion(path: Path, expanded_bytes: int, compressed_bytes: int) -> None:
    """Refuse a compressed file that grows past the limits when it is unpacked."""
    allowed_bytes = min(FILE_BYTES, max(EXPANDED_BYTES, EXPANSION * compressed_bytes))
    require(
        expanded_bytes <= allowed_bytes,
        f"{path} expands past the limit for a compressed file ({EXPANSION} times its size, and "
        f"{FILE_BYTES >> 30} GiB). If you trust it, save it as plain CSV or JSON Lines.",
    )
