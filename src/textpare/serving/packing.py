"""A model as bytes, for processes that share no disk with this one, or must not see its folder change."""

import json
from pathlib import Path

from textpare.runs.model_folder import MANIFEST, ModelFolder
from textpare.runs.run_folder import RunFolder
from textpare.serving.loading import found_beside

PIPELINE = "spacy_pipeline"
_HOME = RunFolder(Path())


def pack(folder: ModelFolder) -> dict[Path, bytes]:
    """A spaCy pipeline that lies in a folder comes along. An LLM's or an embedder's folder is only named."""
    files = {_HOME.model / name: (folder.path / name).read_bytes() for name in (MANIFEST, *folder.manifest.checked)}
    if pipeline := (locations := found_beside(folder)).get(PIPELINE):
        own = (file for file in Path(pipeline).rglob("*") if file.is_file())
        files |= {PIPELINE / file.relative_to(pipeline): file.read_bytes() for file in own}
        locations[PIPELINE] = PIPELINE
    return files | {_HOME.locations: json.dumps(locations).encode()}


def unpack(files: dict[Path, bytes], home: Path) -> Path:
    """Returns the model's folder."""
    for name, content in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(content)
    return RunFolder(home).model
