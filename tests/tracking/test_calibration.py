from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.tracking.calibration import fit_curve, through


@given(st.lists(st.tuples(st.floats(0, 1), st.booleans()), max_size=40))
def test_a_calibration_keeps_the_order_and_promises_no_certainty(cases):
    curve = fit_curve([chance for chance, _ in cases], [right for _, right in cases])
    low, middle, high = through(curve, [0.1, 0.5, 0.9])
    assert 0 <= low <= middle <= high <= 1
    assert not cases or 0.01 < through(curve, [chance for chance, _ in cases]).mean() < 0.99


def test_training_calibrates_on_dev_and_the_confidence_tells_right_from_wrong(trained, demo):
    tracker = trained.tracker
    dev, test = (dst.score(tracker.track(demo[split])) for split in ("dev", "test"))
    assert tracker.is_calibrated and dev.calibration_error < 10
    assert 100 * fmean(each.state_confidence for each in dev.predictions) == pytest.approx(dev.jga, abs=1.5)
    curve = test.coverage()
    assert curve["accuracy"].iloc[-1] == pytest.approx(test.jga)
    assert curve.query("kept <= 40")["accuracy"].iloc[-1] > test.jga + 10
    assert list(dst.plots.confidence(test).axes[1].lines[0].get_ydata()) == list(curve["accuracy"])


def test_confidences_survive_the_file_and_are_those_of_a_live_chat(trained, demo, tmp_path):
    predictions = trained.tracker.track(demo["test"][:1], out=tmp_path / "out.jsonl")
    assert dst.score(tmp_path / "out.jsonl").predictions == predictions
    chat = trained.tracker.conversation()
    for turn, prediction in zip(demo["test"][0].turns, predictions, strict=True):
        state = chat.update(turn.user, turn.system, turn.informed)
        assert {slot: chat.confidence[slot] for slot in state} == pytest.approx(
            prediction.confidence, abs=0.002
        )
