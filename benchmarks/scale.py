"""Time and memory on large files, and on files past the limits. Linux only."""

import csv
import gzip
import random
import zipfile
from argparse import Namespace
from collections.abc import Iterator
from itertools import islice
from multiprocessing import Pool
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.processes import measure
from benchmarks.runs import parse_flags, table_header, table_row
from textpare.storage import read_json


def write_documents(data: Path, path: Path, rows: int, words: int, labels: int) -> None:
    """Write a CSV file of stretches of real reviews and posts. Each text gets three of its label's twenty own words."""

    def documents() -> Iterator[tuple[str, str]]:
        texts = [text for name in ("imdb", "20news") for text in pq.read_table(data / name)["text"].to_pylist()]
        corpus = " ".join(texts).split()
        rng = random.Random(0)
        while True:
            label = rng.randrange(labels)
            starts = [rng.randrange(len(corpus) - words) for _ in range(2)]
            text = [word for start in starts for word in corpus[start : start + words // 2]]
            for _ in range(3):
                text[rng.randrange(len(text))] = f"topic{label}word{rng.randrange(20)}"
            yield " ".join(text), f"label{label}"

    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *islice(documents(), rows)])


def documents_file(flags: Namespace, rows: int, words: int, labels: int) -> Path:
    path = flags.runs / f"documents-{rows}-{words}-{labels}.csv"
    if not path.exists():
        with Pool(1) as helper:  # a process inherits its parent's peak memory, so this one must stay small
            helper.apply(write_documents, (flags.data, path, rows, words, labels))
    return path


def prepare(flags: Namespace) -> None:
    """Measure `fit` on 200,000 documents of 200 words, with a single training step. --only takes numbers of labels."""
    table_header("Labels", "Seconds", "CPU seconds", "Peak MiB", "Phases")
    for labels in map(int, flags.only or [5, 100]):
        run = flags.runs / f"prepare-{labels}"
        source = documents_file(flags, rows=200_000, words=200, labels=labels)
        held_out = ["--data.validation_share=0.001", "--data.test_share=0.001", "--data.refit=false"]
        used = measure("fit", "--data.train", source, "--run", run, "--trainer.max_steps=1", *held_out)
        phases = read_json(run / "resources.json")["phases"]
        phase_times = ", ".join(f"{name} {phase['seconds']:.0f}" for name, phase in phases.items())
        table_row(labels, f"{used.seconds:.0f}", f"{used.cpu_seconds:.0f}", f"{used.peak_mib:,.0f}", phase_times)


def stream(flags: Namespace) -> None:
    """Measure `predict` and `minimize` on 20,000 and 200,000 rows. A tiny network keeps the time in our own code."""
    from tests.tiny import encoder

    run = flags.runs / "stream"
    small_file = documents_file(flags, rows=20_000, words=60, labels=5)
    large_file = documents_file(flags, rows=200_000, words=60, labels=5)
    if not (run / "metrics.json").exists():
        with Pool(1) as helper:
            backbone = helper.apply(encoder, (flags.runs / "tiny",))
        sizes = [f"--data.max_{split}_rows=500" for split in ("train", "validation", "test")]
        measure(
            "fit",
            "--data.train",
            small_file,
            "--model.backbone",
            backbone,
            "--run",
            run,
            "--trainer.max_epochs=1",
            *sizes,
        )
    table_header("Command", "CPU seconds", "Growth", "Peak MiB", "Growth")
    for command in (["predict", "--run", run], ["minimize", "--recipe", "rake:10"]):
        output = ["--output", flags.runs / "streamed.csv", "--overwrite"]
        small = measure(*command, "--input", small_file, *output)
        large = measure(*command, "--input", large_file, *output)
        table_row(
            f"`{command[0]}`",
            f"{small.cpu_seconds:.0f}, {large.cpu_seconds:.0f}",
            f"{large.cpu_seconds / small.cpu_seconds:.1f}×",
            f"{small.peak_mib:,.0f}, {large.peak_mib:,.0f}",
            f"{large.peak_mib / small.peak_mib:.2f}×",
        )


def write_oversized(folder: Path) -> None:
    """Write files that are too large, too deeply nested, or that expand too much when they are read."""
    block = b"a" * 2**20
    with gzip.open(folder / "expanding.csv.gz", "wb", 6) as file:
        file.writelines([b"text,label\n", *[block] * 1024])
    with (
        zipfile.ZipFile(folder / "expanding.xlsx", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("xl/sheet.xml", "w") as sheet,
    ):
        sheet.writelines([block] * 1024)
    repeated = pa.DictionaryArray.from_arrays([0] * 100_000, [block.decode() * 16])
    pq.write_table(
        pa.table({"text": repeated}),
        folder / "expanding.parquet",
        store_schema=False,
        write_statistics=False,
        dictionary_pagesize_limit=2**30,
        compression="zstd",
    )
    (folder / "cell.csv").write_bytes(b"text,label\n" + block * 200)
    (folder / "nested.jsonl").write_text('{"text": ' + "[" * 10**7)
    with (folder / "huge.csv").open("wb") as sparse:
        sparse.truncate(20 * 2**30)


def limits(flags: Namespace) -> None:
    """Measure how files past the limits are refused, under a cap of 4 GiB on the address space."""
    folder = flags.runs / "oversized"
    folder.mkdir(parents=True, exist_ok=True)
    with Pool(1) as helper:
        helper.apply(write_oversized, (folder,))
    table_header("File", "Exit status", "CPU seconds", "Peak MiB")
    for file in sorted(folder.iterdir()):
        used = measure(
            "minimize",
            "--recipe=head",
            "--input",
            file,
            "--output",
            flags.runs / "never.csv",
            check=False,
            address_space=4 * 2**30,
        )
        table_row(file.name, used.status, f"{used.cpu_seconds:.1f}", f"{used.peak_mib:,.0f}")
        file.unlink()


if __name__ == "__main__":
    STUDIES = {"prepare": prepare, "stream": stream, "limits": limits}
    FLAGS = parse_flags(__doc__, STUDIES)
    STUDIES[FLAGS.study](FLAGS)
