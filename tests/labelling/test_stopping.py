import numpy as np
import pytest

from textpare.labelling.stopping import Screening


def screened(is_found, unread_count):
    return Screening("x", is_found, np.ones(len(is_found), bool), unread_count)


@pytest.mark.parametrize("separation", [0, 1.5, 3])
def test_the_stop_has_found_95_per_cent_however_good_the_ranking_is(separation):
    generator = np.random.default_rng(0)
    recalls = []
    shares_read = []
    for _ in range(20):
        has_label = np.arange(1000) < 60
        is_found = has_label[np.argsort(-generator.normal(separation * has_label))]
        steps = range(100, 1001, 50)
        read = next(read for read in steps if screened(is_found[:read], 1000 - read).can_stop)
        recalls.append(is_found[:read].sum() / 60)
        shares_read.append(read / 1000)
    assert np.mean(np.array(recalls) >= 0.95) >= 0.9
    assert (np.mean(shares_read) < 0.75) == (separation == 3)


def test_the_bound_is_the_hypergeometric_one():
    # Of 20 rows, 10 had no find. Two left would all be missed with 10/20 * 9/19, three 11%, and four 4.3%.
    screening = screened(np.array([True] + [False] * 10), unread_count=10)
    assert screening.most_left == 3
    assert "at most 3 are left" in screening.describe() and "Read on" in screening.describe()


def test_rows_that_were_sorted_by_their_label_allow_no_stop():
    screening = screened(np.arange(900) < 60, unread_count=100)
    assert not screening.can_stop and "Keep the rows in their order" in screening.describe()


def test_nor_do_they_after_a_few_known_rows():
    is_found = np.concatenate([[True, False], np.arange(800) < 60])
    assert not Screening("x", is_found, np.arange(802) >= 2, unread_count=100).can_stop


def test_rows_that_the_model_did_not_offer_show_nothing_of_what_is_left():
    is_found = (np.arange(900) < 120) & (np.arange(900) % 2 == 1)
    assert screened(is_found, unread_count=100).can_stop
    from_elsewhere = Screening("x", is_found, np.zeros(900, bool), unread_count=100)
    assert not from_elsewhere.can_stop and "None is marked in `chosen_by`" in from_elsewhere.describe()


def test_the_falling_rate_of_finds_tells_about_how_many_are_left():
    is_found = np.random.default_rng(0).random(2000) < 1 / (1 + (np.arange(2000) / 100) ** 2)
    assert screened(is_found[:400], 1600).expected_left == pytest.approx(is_found[400:].sum(), rel=0.5)
    assert screened(is_found[:100], 1900).expected_left is None
