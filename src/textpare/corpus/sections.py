"""Labelling an article by the section of the site that its URL names."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

import yaml

from textpare.errors import TextpareError, require

_SHOWN_ERROR_CHARACTERS = 300  # how much of a YAML error a message quotes


@dataclass(frozen=True)
class Sections:
    """The rule that gives a URL its label.

    Attributes:
        labels: The label of each section, which is in lower case. A section is a folder of the URL's path, several
            folders such as `news/world`, or a subdomain. With None, the label is the first folder of the path.
    """

    labels: Mapping[str, str] | None = None

    @classmethod
    def read(cls, path: Path) -> "Sections":
        """Read a YAML file that gives each label its sections. A label without any is its own section."""
        require(path.is_file(), f"There is no file {path}.")
        try:
            sections_by_label = yaml.load(path.read_bytes(), yaml.BaseLoader)  # all values stay text, `no` and `01` too
        except yaml.YAMLError as error:
            cause = " ".join(str(error).split())[:_SHOWN_ERROR_CHARACTERS]
            raise TextpareError(f"{path} is not valid YAML: {cause}") from error
        wrong_form = f"{path} must give each label its sections, as in `sports: [sport, football]`."
        require(isinstance(sections_by_label, dict) and sections_by_label, wrong_form)

        labels: dict[str, str] = {}
        for label, sections in sections_by_label.items():
            if not isinstance(sections, list):
                sections = [sections or label]
            for section in sections:
                require(isinstance(section, str) and section.strip("/ "), wrong_form)
                first_label = labels.setdefault(section.strip("/ ").lower(), label)
                require(
                    first_label == label,
                    f"In {path}, the section {section!r} is under both {first_label!r} and {label!r}.",
                )
        return cls(labels)

    def label(self, url: str) -> str | None:
        """Return the label of the URL's deepest section that has one, or None.

        Of two sections that end in the same folder, the longer wins: `news/world` before `world`.
        """
        address = urlsplit(url)
        path_steps = [unquote(step).lower() for step in address.path.split("/") if step]
        folders = path_steps[:-1]  # the last step is the page
        if self.labels is None:
            return folders[0] if folders else None
        subdomains = (address.hostname or "").split(".")[:-2]
        steps = subdomains + folders
        for end in range(len(steps), 0, -1):
            for start in range(end):
                section = "/".join(steps[start:end])
                if section in self.labels:
                    return self.labels[section]
        return None
