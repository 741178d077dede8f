import pytest

import dst_nb as dst


def card(folder):
    return (folder / "README.md").read_text(encoding="utf-8")


def test_a_run_s_card_has_its_data_and_scores_through_save_and_export(small_corpus, brief, tmp_path):
    run = dst.train(small_corpus, out=tmp_path / "run", **brief)
    tracker = run.tracker
    assert "None were recorded" in card(tracker.save(tmp_path / "early"))
    scores = run.evaluate(progress=False)
    text = card(tracker.save(tmp_path / "saved"))
    assert (
        "12 dialogues of corpus" in text and f"| corpus, test | {scores.turns} | {scores.jga:.1f} |" in text
    )
    assert "**Starter:** None" in text and str(tmp_path.parent) not in text
    assert card(dst.Tracker.load(tmp_path / "saved").export(tmp_path / "served")) == text


def test_a_card_has_the_starter_s_licence_and_no_open_value(trackers, tmp_path):
    slots = {"name": {"values": ["Ada Quill"], "private": True, "description": "who | <b>calls</b>"}}
    text = card(trackers["schema"].with_slots({"slots": slots}).save(tmp_path / "saved"))
    assert "CC BY-SA 4.0" in text and "| dog, cat |" in text
    assert "Ada" not in text and "<b>" not in text
    assert "Ada" not in (tmp_path / "saved" / "tracker.json").read_text()


def test_an_earlier_tracker_with_private_examples_is_not_copied(trackers, tmp_path):
    tracker = trackers["schema"].with_slots({"slots": {"name": {"values": ["Ada Quill"]}}})
    tracker.schema.private.append("name")
    with pytest.raises(dst.DstError, match="examples of the private name"):
        tracker.save(tmp_path / "saved")
    assert not any(tmp_path.rglob("*.*"))
