"""Sharing work among threads."""

import threading
from itertools import count, islice

import pytest

from textpare.threads import in_threads


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")


def test_results_come_in_order_and_few_items_are_drawn_ahead():
    numbers = count()
    assert list(islice(in_threads(lambda number: -number, numbers), 20)) == [-number for number in range(20)]
    assert next(numbers) < 30


def test_a_nested_call_starts_no_threads_and_an_error_arrives():
    def threads_used(_):
        return set(in_threads(lambda _: threading.current_thread(), range(5))) - {threading.current_thread()}

    assert list(in_threads(threads_used, range(4))) == [set()] * 4
    with pytest.raises(ZeroDivisionError):
        list(in_threads(lambda number: 1 / number, range(-3, 3)))
