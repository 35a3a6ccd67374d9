"""Build the wheel, compare it with the tree, and check its layers and types and use it from outside the checkout."""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = {"src/textpare": "textpare"} | {
    name: f"textpare/{name}" for name in ("callbacks", "configs", "datamodules", "lightning_modules")
}


def tree_files() -> set[str]:
    return {
        f"{package}/{file.relative_to(ROOT / folder).as_posix()}"
        for folder, package in FOLDERS.items()
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".py", ".css", ".html", ".js", ".template", ".yaml", ".typed")
    }


def main(scratch: Path) -> None:
    site = scratch / "site"

    def python(*arguments: object) -> None:
        subprocess.run(
            [sys.executable, *map(str, arguments)], cwd=scratch, env=os.environ | {"PYTHONPATH": str(site)}, check=True
        )

    for folder in FOLDERS:  # a copy, so that no earlier build's files get in
        shutil.copytree(ROOT / folder, scratch / "source" / folder)
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, scratch / "source")
    python("-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", scratch, scratch / "source")
    (wheel,) = scratch.glob("*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    if packed != tree_files():
        raise SystemExit(f"The wheel and the tree differ in {sorted(packed ^ tree_files())}. See pyproject.toml.")
    python("-m", "pip", "install", "--quiet", "--no-deps", "--target", site, wheel)
    python("-c", f"import textpare.commands as found; assert found.__file__.startswith({str(site)!r})")
    linter = "import sys; from importlinter.cli import lint_imports; sys.exit(lint_imports(sys.argv[1], no_cache=True))"
    python("-c", linter, ROOT / "pyproject.toml")
    python(
        "-m", "mypy", "--config-file", ROOT / "pyproject.toml", "--cache-dir", ROOT / ".mypy_cache", site / "textpare"
    )
    python(
        site / "bin" / "textpare", "fit", "--config", "quickstart", "--data.max_train_rows=64", "--trainer.max_epochs=1"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
