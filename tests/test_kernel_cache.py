"""Keeping compiled kernels on disk."""

import numpy as np
import pytest

from textpare import kernel_cache
from textpare.compiling import Kernel
from textpare.text.hash_index import HashIndex, _find


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """Run a new copy of a kernel, whose package cannot be written to. Return how many times it has been compiled."""
    (tmp_path / "file").touch()
    monkeypatch.setattr(kernel_cache, "_writable_folders", lambda: [tmp_path / "file" / "folder", tmp_path / "kept"])
    announcements = []
    monkeypatch.setattr(kernel_cache, "_announce_compiling", lambda: announcements.append(1))

    def run():
        indices = np.empty(1, np.int32)
        Kernel(_find.function)(*HashIndex(np.array([3, 5], np.uint64)).arrays, np.array([5], np.uint64), indices)
        assert indices == [1]
        return len(announcements)

    return run


def test_a_kernel_is_compiled_once_and_again_if_its_file_is_damaged(compilations, tmp_path):
    assert [compilations(), compilations()] == [1, 1]
    (file,) = (tmp_path / "kept").iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert [compilations(), compilations()] == [2, 2]
