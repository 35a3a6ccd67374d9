"""Which of a folder's files are its texts or its images."""

import os
from dataclasses import dataclass
from pathlib import Path

from textpare.data.formats.images import SUFFIXES

ABOUT = ("readme", "license")


@dataclass(frozen=True)
class Listing:
    """Hidden files and a README or LICENSE beside the subfolders are in none of these."""

    texts: list[Path]
    images: list[Path]
    others: list[Path]

    @classmethod
    def of(cls, folder: Path) -> "Listing":
        listing = cls([], [], [])
        for file in sorted(_files(folder)):
            if file.parent != folder or file.stem.lower() not in ABOUT:
                suffix = file.suffix.lower()
                kind = listing.texts if suffix == ".txt" else listing.images if suffix in SUFFIXES else listing.others
                kind.append(file)
        return listing

    @property
    def of_images(self) -> bool:
        """A text file that is named after an image is about that image, and does not count."""
        named = {file.with_suffix("") for file in self.images}
        return len(self.images) > sum(file.with_suffix("") not in named for file in self.texts)


def _files(folder: Path) -> list[Path]:
    """Links are followed, but not round in a circle."""
    found = []
    for place, folders, names in os.walk(folder, followlinks=True):
        here = Path(place)
        above = {path.resolve() for path in (here, *here.parents)}
        folders[:] = [name for name in folders if _is_shown(name) and (here / name).resolve() not in above]
        found += [here / name for name in names if _is_shown(name) and (here / name).is_file()]
    return found


def _is_shown(name: str) -> bool:
    return not name.startswith((".", "__MACOSX")) and name.lower() not in ("thumbs.db", "desktop.ini")
