import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dst_nb.metrics.mistakes import Compared
from dst_nb.metrics.scores import RATIOS, ratios, tally
from dst_nb.metrics.significance import holm, interval, paired_bootstrap, paired_t_test, resampled, stars


def test_the_t_test_is_scipys_paired_one():
    ours, baseline = [90.1, 91.4, 89.0, 92.2, 90.6], [89.3, 90.0, 89.4, 90.1, 89.9]
    expected = stats.ttest_rel(ours, baseline)
    found = paired_t_test(np.subtract(ours, baseline))
    assert (found["p"], found["low"], found["high"]) == pytest.approx(
        (expected.pvalue, *expected.confidence_interval())
    )


@pytest.mark.parametrize("seeds", [3, 5])
def test_one_null_comparison_in_twenty_gets_two_stars(seeds):
    random = np.random.default_rng(0)
    luck_of_the_seed = random.normal(88, 2, (1500, seeds))
    ours, baseline = (luck_of_the_seed + random.normal(0, 1, (1500, seeds)) for _ in range(2))
    marks = [stars(paired_t_test(differences)["p"]) for differences in ours - baseline]
    assert 0.035 < marks.count("**") / len(marks) < 0.065
    assert 0.08 < 1 - marks.count("") / len(marks) < 0.12


def test_holm_keeps_false_findings_to_one_table_in_twenty():
    tables = np.random.default_rng(0).uniform(size=(3000, 18))
    assert 0.035 < np.mean([holm(p).min() < 0.05 for p in tables]) < 0.065


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm_lies_between_the_raw_p_and_bonferronis_and_keeps_their_order(p):
    adjusted = holm(p)
    assert (adjusted >= p).all() and (adjusted <= np.minimum(1, len(p) * np.array(p)) + 1e-12).all()
    assert (np.diff(adjusted[np.argsort(p)]) >= 0).all()


def system(random, difficulty, skill=0.0):
    """A tally of dialogues of 4 turns, each wrong from its first mistake on."""
    wrong = np.maximum.accumulate(
        random.uniform(size=(len(difficulty), 4)) + skill < difficulty[:, None], axis=1
    )
    turns = [
        Compared(*place, {}, {"area": "north"} if missed else {}) for place, missed in np.ndenumerate(wrong)
    ]
    return tally(turns, 1)


def jga_p(first, second):
    observed = pd.Series({"jga": ratios(first)["jga"] - ratios(second)["jga"]})
    return paired_bootstrap(first, second, {"jga": RATIOS["jga"]}, observed).loc["jga", "p"]


def test_the_bootstrap_keeps_its_level_and_finds_a_real_gap(monkeypatch):
    monkeypatch.setattr("dst_nb.metrics.significance.RESAMPLES", 200)
    random = np.random.default_rng(0)
    difficulty = random.uniform(0, 0.4, 80)
    p = np.array([jga_p(system(random, difficulty), system(random, difficulty)) for _ in range(150)])
    assert 0.015 < np.mean(p < 0.05) < 0.1
    assert jga_p(system(random, difficulty, skill=0.2), system(random, difficulty)) < 0.01


def test_the_interval_is_scipys():
    random = np.random.default_rng(0)
    table = system(random, random.uniform(0, 0.4, 200))
    by_dialogue = 100 * table.groupby("dialogue")["right"].mean()
    expected = stats.bootstrap([by_dialogue], np.mean, method="percentile", rng=1).confidence_interval
    assert interval(resampled(table, RATIOS)).loc["jga"].tolist() == pytest.approx(list(expected), abs=0.6)
    assert interval(resampled(table[:8], RATIOS)).isna().all(axis=None)
