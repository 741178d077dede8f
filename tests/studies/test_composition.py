"""Studies of generators and of regimes."""

import pandas as pd
import pytest
from scipy import stats

import dst_nb as dst
from dst_nb.metrics.predictions import Prediction

TINY = {"layers": 1, "width": 32, "max_length": 16, "max_reply_length": 4, "epochs": 1, "epoch_steps": 2}


@pytest.fixture(scope="module")
def generators(tmp_path_factory, small_corpus):
    grid = [{"regime": ["SNG", "SNG+RS"], "k": [1, 2]}, {"regime": "SNG+MUL", "alpha": [0.00001, 0.1]}]
    study = dst.Study(model="generator", corpus=small_corpus, seeds=3, grid=grid, **TINY)
    out = tmp_path_factory.mktemp("generators")
    return study, out, study.run(out, progress=False)


def test_alphas_share_a_baseline_and_k_multiplies_only_synthetic_regimes(generators):
    study, out, results = generators
    assert len(results.runs) == 3 * (1 + 2 + 3) and set(study.plan(out)["status"]) == {"finished"}
    assert results.compare()[["task", "scheme", "seeds"]].to_numpy().tolist() == [
        ["alpha=1e-05", "reversed", 3],
        ["alpha=0.1", "reversed", 3],
    ]
    assert len(study.plan(only={"alpha": "0.00001", "regime": "sng+mul"})) == 3


def test_regimes_are_compared_seed_by_seed(generators):
    results = generators[2]
    compared = results.against(regime="sng").compare("dev_loss").set_index("task")
    assert list(compared.index) == ["regime=SNG+RS, k=1", "regime=SNG+RS, k=2", "regime=SNG+MUL"]
    losses = results.runs.query("alpha == 0").groupby("regime")["dev_loss"].apply(list)
    assert compared["p"]["regime=SNG+MUL"] == pytest.approx(
        stats.ttest_rel(losses["SNG+MUL"], losses["SNG"]).pvalue
    )
    assert results.against(k=1).compare()["task"].tolist() == ["k=2"]
    for baseline, cause in (
        ({"regime": "SNG+RS"}, "Several"),
        ({"regime": "MUL"}, "No runs"),
        ({"seed": 0}, "Unknown"),
    ):
        with pytest.raises(dst.DstError, match=cause):
            results.against(**baseline)


def test_the_figures_draw_the_results(generators, small_corpus):
    _, out, results = generators
    swept = results.runs.query("regime == 'SNG+MUL'").groupby("alpha")["dev_loss"].mean()
    assert (
        list(dst.plots.alpha_sweep(results, "dev_loss").axes[0].containers[0][0].get_ydata())
        == swept.tolist()
    )
    table = dst.ngram_overlap(dst.Corpus({"train": small_corpus["train"], "dev": small_corpus["train"]}), n=2)
    assert len(dst.plots.unseen_and_bleu(results, table).axes[0].containers) == 2 * 2
    page = dst.report(out).read_text(encoding="utf-8")
    assert all(
        words in page
        for words in ("BLEU against alpha", "The discriminator", "Scores by regime", "domains so far")
    )
    with pytest.raises(dst.DstError, match="for trackers"):
        dst.plots.training_curves(results)


def test_a_folder_holds_one_kind_of_model(generators, small_corpus):
    with pytest.raises(dst.DstError, match="holds a study of generators"):
        dst.Study(corpus=small_corpus).run(generators[1])
    with pytest.raises(dst.DstError, match='add model = "generator"'):
        dst.Study(corpus=small_corpus, alpha=[0, 0.1])


def test_a_tracker_that_forgets_the_first_domain_fails_on_composed_turns_alone():
    states = [
        {},
        {"taxi-leaveat": "10:30"},
        {"taxi-leaveat": "10:30", "hotel-area": "north"},
        {"hotel-area": "north"},
    ]
    predictions = [
        Prediction("d1", turn, dict(list(state.items())[-1:]), state) for turn, state in enumerate(states)
    ]
    expected = pd.DataFrame({"turns": [1, 1, 2], "jga": [100.0, 100.0, 50.0]})
    assert dst.score(predictions).by("domain_count")[["turns", "jga"]].reset_index(drop=True).equals(expected)
