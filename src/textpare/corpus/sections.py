"""An article's label, from the section in its URL."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

import yaml

from textpare.errors import TextpareError, require


@dataclass(frozen=True)
class Sections:
    """`labels` is by section: a folder of the path, several such as `news/world`, or a subdomain."""

    labels: Mapping[str, str] | None = None

    @classmethod
    def read(cls, path: Path) -> "Sections":
        require(path.is_file(), f"There is no file {path}.")
        try:
            saved = yaml.load(path.read_bytes(), yaml.BaseLoader)  # every value stays text, `no` and `01` too
        except yaml.YAMLError as error:
            raise TextpareError(f"{path} is not valid YAML: {' '.join(str(error).split())[:300]}") from error
        form = f"{path} must give each label its sections, as in `sports: [sport, football]`."
        require(isinstance(saved, dict) and saved, form)
        labels: dict[str, str] = {}
        for label, sections in saved.items():
            for section in sections if isinstance(sections, list) else [sections or label]:
                require(isinstance(section, str) and section.strip("/ "), form)
                other = labels.setdefault(section.strip("/ ").lower(), label)
                require(other == label, f"In {path}, the section {section!r} is under both {other!r} and {label!r}.")
        return cls(labels)

    def label(self, url: str) -> str | None:
        """The deepest section that has a label, and of two that end alike the longer. Without a mapping, the first
        folder of the path."""
        address = urlsplit(url)
        folders = [unquote(name).lower() for name in address.path.split("/") if name][:-1]
        if self.labels is None:
            return next(iter(folders), None)
        names = (address.hostname or "").split(".")[:-2] + folders
        sections = ("/".join(names[start:end]) for end in range(len(names), 0, -1) for start in range(end))
        return next((self.labels[section] for section in sections if section in self.labels), None)
