"""Tables, words and figures say no more than the runs show. The scores here are made up."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import dst_nb as dst
from dst_nb.studies.comparison import pool_setups
from dst_nb.studies.store import as_text, columns_of
from dst_nb.training.tracker import TRACKER

MTL = {"aux": "squad", "scheme": "mtl"}
ITFT = {"aux": "squad", "scheme": "itft"}
BASELINE = [80, 84, 82, 74]


def condition(scores, preset="quick", **changes):
    facts = {"corpus": "sim-m", "preset": preset, "dialogues_used": changes.get("train_dialogues", 384)}
    settings = TRACKER.preset_values(preset, None) | changes
    return [facts | settings | {"seed": seed, "test_jga": jga} for seed, jga in enumerate(scores)]


def results_of(*conditions, note=""):
    rows = [row for rows in conditions for row in rows]
    runs = pd.DataFrame([row | {"run": f"run{number}"} for number, row in enumerate(rows)], dtype=object)
    written = as_text(runs.reindex(columns=columns_of(TRACKER)["runs"]))
    return dst.Results("Made up", {"runs": written}, {}, [], TRACKER, note)


def marks(figure, marker):
    lines = [line for line in figure.axes[0].lines if line.get_marker() == marker]
    return [x for line in lines for x in line.get_xdata() if pd.notna(x)]


def latex(results, folder):
    dst.save_table(results, folder / "table.tex")
    return (folder / "table.tex").read_text(encoding="utf-8")


def test_a_row_with_fewer_seeds_shows_the_baseline_on_those(tmp_path):
    results = results_of(condition(BASELINE), condition([81, 83, 80.5], **MTL))
    shown = results.table()[["seeds", "test JGA, measured", "baseline, same seeds", "difference"]]
    assert shown.to_numpy().tolist() == [[4, "80.0 ± 4.3", "", ""], [3, "81.5 ± 1.3", "82.0", "-0.5"]]
    assert "& 82.0 & $-$0.5 &" in latex(results, tmp_path)
    figure = dst.plots.scores(results)
    assert (marks(figure, "|"), marks(figure, "x")) == ([80, 81.5], [82])


def test_seeds_that_the_baseline_lacks_are_in_no_mean_beside_a_difference():
    results = results_of(condition(BASELINE[:3]), condition([81, 83, 80.5, 99], **MTL))
    row = results.table().iloc[1]
    assert row[["seeds", "test JGA, measured", "difference"]].tolist() == [3, "81.5 ± 1.3", "-0.5"]
    assert "unpaired seeds" in row["caveats"] and "baseline, same seeds" not in row
    figure = dst.plots.scores(results)
    assert (marks(figure, "|"), marks(figure, "D")) == ([82, 81.5], [81, 83, 80.5])
    assert results.summary()["seeds"].tolist() == [3, 4]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"encoder": "FacebookAI/roberta-base"}, "+3.3 lies outside"),
        ({"encoder": "google-bert/bert-base-uncased"}, "+2.4 lies inside"),
        ({}, "+3.3 is for another encoder, RoBERTa-base"),
        ({"encoder": "FacebookAI/roberta-large"}, "+3.3 is for another encoder, RoBERTa-base"),
        ({"encoder": "prajjwal1/bert-tiny"}, "+2.4 is for another encoder, BERT-base"),
        ({"encoder": "FacebookAI/roberta-base", "init_from": "earlier"}, "+3.3 is for another encoder"),
    ],
)
def test_only_the_papers_encoder_confirms_or_refutes_it(changes, words):
    results = results_of(condition(BASELINE, **changes), condition([82, 86.5, 83.5, 76], **MTL, **changes))
    ((_, text),) = results.findings().rows
    other = "another" in words
    assert words in text and ("lies" in text) != other
    assert ("other encoder" in str(results)) == other
    assert len(marks(dst.plots.differences(results), "v")) == other


@pytest.mark.parametrize("part", [{"train_share": 0.5}, {"train_dialogues": 20}])
def test_a_part_of_the_corpus_has_no_published_figure(part):
    assert results_of(condition(BASELINE, **part)).summary()["published"].isna().all()


@pytest.mark.parametrize("itft_seed", [0, None])
def test_a_shared_first_phase_is_marked_wherever_its_interval_is(itft_seed, tmp_path):
    results = results_of(condition(BASELINE), condition([81, 83, 80.5], **ITFT, itft_seed=itft_seed))
    shared = itft_seed is not None
    assert results.summary()["shared_first_phase"].tolist() == [False, shared]
    labels = [label.get_text() for label in dst.plots.differences(results).axes[0].get_yticklabels()]
    for text in (results, results.findings(), results.answer(), latex(results, tmp_path), labels):
        assert ("first phase" in str(text)) == shared
    assert ("squad$^{a,b}$" in latex(results, tmp_path)) == shared


def test_a_detectable_difference_is_found_four_times_in_five():
    results = results_of(
        condition(BASELINE), condition([81, 83, 80.5], **ITFT), condition([83, 82, 85, 75], **MTL)
    )
    random = np.random.default_rng(0)
    for row, differences in zip(results.compare().itertuples(), ([1, -1, -1.5], [3, -2, 3, 1]), strict=True):
        noise = random.normal(0, np.std(differences, ddof=1), (40_000, len(differences)))
        for gain, level in ((row.detectable, 0.05), (row.detectable_holm, 0.05 / 2)):
            found = stats.ttest_1samp(gain + noise, 0, axis=1).pvalue < level
            assert found.mean() == pytest.approx(0.8, abs=0.01)
        size = f"{row.detectable_holm:.1f}"
        assert size in set(results.table()["can detect"]) and size in results.answer()
        assert f"{size} ({row.detectable:.1f} without Holm" in str(results.findings())


@pytest.mark.parametrize("scores", [[81, 83], [81, 85, 83, 75]])
def test_without_a_test_nothing_is_detectable(scores):
    results = results_of(condition(BASELINE), condition(scores, **MTL))
    assert results.compare()[["detectable", "detectable_holm"]].isna().all(axis=None)
    assert "power" not in f"{results.findings()} {results.answer()}"


@pytest.fixture(scope="module")
def many_setups():
    noise = np.array([0.0, 0.3, -0.3])
    conditions = []
    for size, level in ((20, 30), (50, 50), (150, 70)):
        scores = level + np.array([0, 4, -4])
        conditions += [
            condition(scores, train_dialogues=size),
            condition(scores + size / 10 + noise, train_dialogues=size, **MTL),
            condition(scores + 600 / size + noise, "few-shot", train_dialogues=size),
        ]
    for encoder, gain in (("FacebookAI/roberta-base", 1), ("sentence-transformers/all-MiniLM-L6-v2", 3)):
        scores = np.array([80, 84, 82]) - 2 * gain
        conditions += [
            condition(scores, "paper", encoder=encoder),
            condition(scores + gain + noise, "paper", encoder=encoder, aux="mrpc+squad", scheme="mtl"),
        ]
    return results_of(*conditions)


def test_each_setup_is_compared_with_its_own_baseline(many_setups):
    compared = many_setups.compare()
    assert compared["baseline"].tolist() == [30, 50, 70, 80, 76]
    assert compared["difference"].tolist() == pytest.approx([2, 5, 15, 1, 3])
    assert compared["published_difference"].isna().all()
    assert marks(dst.plots.differences(many_setups), "D") == pytest.approx([2, 5, 15, 1, 3])


def test_presets_are_compared_at_each_size(many_setups):
    compared = many_setups.against(preset="quick").compare()
    assert compared["setup"].str.extract(r"train_dialogues=(\d+)")[0].tolist() == ["20", "50", "150"]
    assert set(compared["task"]) == {"preset=few-shot"}
    assert compared["difference"].tolist() == pytest.approx([30, 12, 4])


def test_a_learning_curve_joins_the_sizes_of_one_tracker(many_setups):
    lines = [
        line for line in dst.plots.learning_curves(many_setups).axes[0].lines if line.get_marker() == "o"
    ]
    curves = [list(line.get_ydata()) for line in lines if list(line.get_xdata()) == [20, 50, 150]]
    assert np.allclose(sorted(curves), [[30, 50, 70], [32, 55, 85], [60, 62, 74]])
    assert len(lines) == 3 + 4


def test_two_settings_of_one_preset_each_get_a_whole_learning_curve():
    conditions = [
        condition([size / 2 + gain] * 2, train_dialogues=size, value_swap=swap, **task)
        for size in (20, 50)
        for swap, task, gain in ((0.5, {}, 10), (0.0, {}, 0), (0.0, MTL, 3))
    ]
    results = results_of(*conditions, condition([90], train_dialogues=150))
    lines = {line.get_label(): line for line in dst.plots.learning_curves(results).axes[0].lines}
    ours, plain, helped = (lines[f"TripPy, value_swap={name}"] for name in ("0.5", "0", "0, MTL, squad"))
    assert [list(line.get_ydata()) for line in (ours, plain, helped)] == [[20, 35, 90], [10, 25], [13, 28]]
    assert ours.get_color() != plain.get_color() == helped.get_color()
    assert (plain.get_linestyle(), helped.get_linestyle()) == ("-", "--")

    named = results.runs.assign(tracker=results.runs["value_swap"].map({0.5: "ours", 0.0: "theirs"}))
    legend = dst.plots.learning_curves(named).axes[0].get_legend()
    assert [text.get_text() for text in legend.texts] == ["ours", "theirs", "theirs, MTL, squad"]


def test_stars_go_by_the_adjusted_p_and_have_a_footnote(tmp_path):
    lucky = condition([82, 85, 85, 75], **MTL)
    others = [condition([81, 83, 83, 73], aux=task, scheme="mtl") for task in ("rte", "mrpc", "cola", "qqp")]
    among_many = results_of(condition(BASELINE), lucky, *others)
    row = among_many.compare().iloc[0]
    assert row["p"] < 0.05 and row[["stars", "verdict"]].tolist() == ["", "not significant"]
    assert "*" not in str(among_many)

    alone = results_of(condition(BASELINE), lucky)
    dst.save_table(alone.table(), tmp_path / "table.md")
    for text in (
        str(alone),
        alone._repr_html_(),
        latex(alone, tmp_path),
        (tmp_path / "table.md").read_text(),
    ):
        assert "Stars go by Holm" in text
    assert alone.table()["difference"][1] == "+1.8**"


def at_sizes(gains, sizes=(20, 50), **changes):
    "A condition at each size, with one list of gains over the baseline for each."
    return [
        condition(np.add(BASELINE[: len(own)], own) - 1000 / size, train_dialogues=size, **changes)
        for size, own in zip(sizes, gains, strict=True)
    ]


BASELINES = at_sizes([[0] * 4] * 2)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.integers(-9, 9), min_size=4, max_size=4), min_size=2, max_size=4))
def test_pooling_takes_the_seed_as_the_unit(gains):
    rows = [
        {"setup": str(setup), "task": task, "scheme": scheme, "seed": seed, "test_jga": 10.0 * setup + score}
        for setup, own in enumerate(gains)
        for seed, gain in enumerate(own)
        for task, scheme, score in (("none", "baseline", 50), ("rte", "mtl", 50 + gain))
    ]
    (row,) = pool_setups(pd.DataFrame(rows), "test_jga").itertuples()
    by_seed = np.mean(gains, axis=0)
    assert (row.seeds, row.setups) == (4, len(gains)) and row.difference == pytest.approx(by_seed.mean())
    if np.ptp(by_seed) > 1e-9:
        assert (row.low, row.high) == pytest.approx(
            tuple(stats.ttest_1samp(by_seed, 0).confidence_interval())
        )


def test_a_seed_that_lacks_a_setup_is_not_pooled():
    results = results_of(*BASELINES, *at_sizes([[1, 2, 3, 9], [1, 2, 3]], **MTL))
    assert results.pooled()[["seeds", "difference"]].to_numpy().tolist() == [[3, pytest.approx(2)]]
    assert results.pooled_table()["caveats"][0] == "incomplete seeds"


def test_a_condition_is_pooled_against_its_own_control(tmp_path):
    results = results_of(
        *BASELINES,
        *at_sizes([[3, 4, 3, 4], [3, 2, 4, 4]], **MTL),
        *at_sizes([[1, 1, 1, 1], [1, 0, 1, 2]], **MTL, shuffle_aux_labels=True),
        *at_sizes([[9, 9, 8, 9], [9, 9, 9, 9]], aux="rte", scheme="mtl"),
        note="Chosen after the fact.",
    )
    pooled = results.pooled().set_index(["task", "against"])["difference"]
    assert pooled.to_dict() == pytest.approx(
        {
            ("squad", "baseline"): 3.375,
            ("squad", "shuffled labels"): 2.375,
            ("squad with shuffled labels", "baseline"): 1,
            ("rte", "baseline"): 8.875,
        }
    )
    figure = dst.plots.pooled(results)
    assert sorted(marks(figure, "D")) == pytest.approx(sorted(pooled))
    for text in (str(results.findings()), results.answer()):
        assert "squad against shuffled labels, pooled over 2 setups: +2.4" in text
    for text in (
        str(results.findings()),
        results.answer(),
        figure.get_supxlabel(),
        latex(results.pooled_table(), tmp_path),
    ):
        assert "after the fact" in text


@pytest.mark.parametrize("runs", [[], condition(BASELINE) + condition([81, 83, 80.5], **MTL)])
def test_one_setup_without_a_control_has_nothing_to_pool(runs):
    results = results_of(runs)
    assert results.pooled().empty and results.pooled_table().empty and "pooled" not in results.answer()


@pytest.mark.parametrize(
    ("gains", "headline", "status"),
    [
        ([2, 2.5, 1.5, 2], "MTL with squad raises test JGA by 2.0 points.", "Held"),
        (
            [-2, -2.5, -1.5, -2],
            "No condition raises test JGA significantly, and MTL with squad",
            "Did not hold",
        ),
        ([2, -2, 1, 0], "No condition differs significantly", "Open"),
        ([2, 3], "No difference in test JGA can be tested yet", "Open"),
    ],
)
def test_the_answer_is_one_sentence_and_a_claim_follows_the_test(gains, headline, status):
    results = results_of(condition(BASELINE), condition(np.add(BASELINE[: len(gains)], gains), **MTL))
    answer = results.answer()
    assert answer.headline.startswith(headline) and ". " not in answer.headline and answer.details
    assert dst.claim("It helps.", results.compare()).headline == f"{status}: It helps."
    assert dst.claim("It helps.", results.compare(), missing=1).startswith("Open")


def test_a_setup_is_named_by_every_setting_that_differs():
    theirs = {"value_swap": 0.0, "slot_value_dropout": 0.3, "sum_loss": True}
    results = results_of(condition(BASELINE, value_swap=0.5), condition(BASELINE, **theirs))
    assert all(f"{name}=" in setup for name in theirs for setup in results.runs["setup"])


def test_the_baseline_of_any_comparison_is_grey(many_setups):
    lines = dst.plots.scores(many_setups.against(preset="quick")).axes[0].lines
    colours = {marker: {line.get_color() for line in lines if line.get_marker() == marker} for marker in "oD"}
    assert "#444444" in colours["o"] - colours["D"]
