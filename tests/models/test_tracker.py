import shutil
from dataclasses import replace
from random import Random

import pytest

import dst_nb as dst


def decided(predictions):
    """All that the tracker decided, without what was added from gold."""
    return [
        (
            each.predicted,
            {slot: (made.gate, made.span) for slot, made in each.updates.items() if made.gate != "none"},
        )
        for each in predictions
    ]


def with_turns(dialogues, change):
    return [replace(dialogue, turns=[change(turn) for turn in dialogue.turns]) for dialogue in dialogues]


@pytest.fixture(scope="module")
def predictions(trained, demo):
    return trained.tracker.track(demo["test"])


def test_the_tracker_under_test_uses_every_way_of_copying(predictions):
    gates = {decision.gate for prediction in predictions for decision in prediction.updates.values()}
    assert gates >= {"span", "inform", "refer", "value", "dontcare"}


def test_scrambling_or_removing_gold_changes_no_prediction(trained, demo, predictions):
    random, states = Random(0), [turn.state for dialogue in demo["test"] for turn in dialogue.turns]
    scrambled = with_turns(demo["test"], lambda turn: replace(turn, state=random.choice(states)))
    removed = with_turns(demo["test"], lambda turn: replace(turn, state=None, spans=()))
    assert decided(trained.tracker.track(scrambled)) == decided(predictions)
    assert decided(trained.tracker.track(removed)) == decided(predictions)


def test_the_paper_preset_sees_no_gold_on_real_data(real_corpus, brief, tmp_path):
    corpus = real_corpus("sim-m")
    fast = {"learning_rate": 5e-3, "batch_size": 8, "train_share": 0.3}
    run = dst.train(corpus, out=tmp_path, preset="paper", **brief, **fast)
    assert (run.settings["delexicalise"], run.settings["slot_value_dropout"]) == (True, 0.3)
    seen = decided(run.tracker.track(corpus["test"][:40]))
    removed = with_turns(corpus["test"][:40], lambda turn: replace(turn, state=None, spans=()))
    assert any(state for state, _ in seen) and decided(run.tracker.track(removed)) == seen


def test_a_prediction_does_not_depend_on_its_batch(trained, demo, predictions):
    alone = [each for dialogue in demo["test"] for each in trained.tracker.track([dialogue])]
    assert decided(alone) == decided(predictions)


@pytest.mark.parametrize("acts", [True, False])
def test_a_conversation_agrees_with_batch_evaluation(trained, demo, acts):
    dialogues = with_turns(demo["test"][:25], lambda turn: turn if acts else replace(turn, informed=None))
    tracker, live = dst.Tracker.load(trained.path), []
    for dialogue in dialogues:
        chat = tracker.conversation()
        live += [
            chat.update(turn.user, system=turn.system, informed=turn.informed) for turn in dialogue.turns
        ]
    assert live == [each.predicted for each in trained.tracker.track(dialogues)]


def test_an_offer_is_taken_from_plain_text(trained):
    chat = trained.tracker.conversation()
    chat.update("I need cinema tickets on Friday.")
    assert chat.update("Perfect.", system="There is a showing at 18:30.")["cinema-time"] == "18:30"


@pytest.mark.parametrize("text", ["", "   ", "[SEP] </s>", "😀 北京 é", "word " * 5000])
def test_odd_text_is_tracked_and_copies_come_from_it(trained, text):
    (prediction,) = trained.tracker.track([dst.Dialogue("d", [dst.Turn(text, text)])])
    assert prediction.gold is None
    assert all(made.span["text"] in text for made in prediction.updates.values() if made.span)


def test_a_model_folder_loads_by_itself_and_says_what_it_lacks(trained, demo, predictions, tmp_path):
    moved = shutil.copytree(trained.path / "model", tmp_path / "moved")
    assert decided(dst.Tracker.load(moved).track(demo["test"])) == decided(predictions)
    (moved / "tokenizer.json").unlink()
    with pytest.raises(dst.DstError, match="incomplete or damaged"):
        dst.Tracker.load(moved)
    shutil.copy(trained.path / "model" / "tokenizer.json", moved)
    (moved / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(dst.DstError, match=r"model\.safetensors is missing or damaged"):
        dst.Tracker.load(moved)
