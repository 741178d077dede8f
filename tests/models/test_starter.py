"""The shipped starter: with no labels, and with a few."""

import pytest

import dst_nb as dst
from dst_nb.core.dialogues import without_acts
from dst_nb.models.encoder import load_encoder
from dst_nb.models.schema_heads import SlotEncoder
from dst_nb.models.schema_network import SchemaNetwork
from dst_nb.models.starter import SHIPPED, save_starter, starter_file
from dst_nb.tracking.settings import TrackerSettings
from dst_nb.training.pretraining import by_service

REPAIRS = {
    "slots": {
        "device": {"description": "the device that is broken", "values": ["laptop", "phone"]},
        "city": {},
        "time": {"type": "time"},
    }
}


def test_it_is_small_and_has_its_note():
    path = starter_file(SHIPPED)
    assert path.stat().st_size <= 15_000_000
    assert "CC BY-SA 4.0" in path.with_name("README.md").read_text(encoding="utf-8")


def test_a_schema_alone_tracks_a_chat_and_so_does_its_folder(tmp_path):
    tracker = dst.Tracker.zero_shot(REPAIRS)
    for each in (tracker, dst.Tracker.load(tracker.save(tmp_path / "saved"))):
        chat = each.conversation()
        assert chat.update("Hello there!") == {}
        chat.update("My tablet is broken, and I live in Leeds.", system="How can I help?")
        state = chat.update("Yes, that works.", system="Could you come at 3 pm?")
        assert state == {"device": "tablet", "city": "Leeds", "time": "15:00"}


def test_it_tracks_a_service_that_pre_training_never_had(real_corpus, real_data):
    dialogues = by_service(real_corpus("sgd")["dev"])["Banks_2"]
    tracker = dst.Tracker.zero_shot(dst.Schema.load(real_data / "sgd", domains=["Banks_2"]))
    assert dst.score(tracker.track(map(without_acts, dialogues))).jga > 45


@pytest.mark.filterwarnings("error::dst_nb.DstWarning")
def test_ten_dialogues_improve_on_none(real_corpus, tmp_path):
    woz = real_corpus("woz2")
    corpus = dst.Corpus({"train": woz["train"][:10]})
    run = dst.train(corpus, out=tmp_path, preset="few-shot", epochs=1, progress=False)
    trackers = [dst.Tracker.zero_shot({"slots": {slot: {} for slot in woz.slots}}), run.tracker]
    before, after = (dst.score(each.track(woz["dev"][::3])).jga for each in trackers)
    assert after > max(before + 5, 50)


def test_a_starter_with_changed_weights_is_refused(tiny_encoder, tmp_path):
    network = SchemaNetwork(load_encoder(tiny_encoder), None, TrackerSettings(network="schema"))
    path = tmp_path / "starter.safetensors"
    save_starter(network, network.encoder.state_dict(), SlotEncoder(network.encoder, tiny_encoder), path)
    assert dst.Tracker.zero_shot(REPAIRS, starter=path).slots == list(REPAIRS["slots"])
    path.write_bytes(path.read_bytes()[:-100] + bytes(range(100)))
    with pytest.raises(dst.DstError, match="damaged"):
        dst.Tracker.zero_shot(REPAIRS, starter=path)


@pytest.mark.parametrize(
    ("turns", "state"),
    [
        ([("", "Thursday is impossible for me.")], {}),
        ([("Would Thursday suit you?", "No, sorry.")], {}),
        ([("Which day?", "Wednesday, no, I meant Sunday.")], {"day": "Sunday"}),
        ([("Which day?", "Sunday."), ("Okay.", "Sunday has fallen through, so forget it.")], {}),
        ([("Which day?", "Sunday."), ("Okay.", "Just never on Thursday.")], {"day": "Sunday"}),
        ([("What is your name?", "Bear with me.")], {}),
    ],
)
def test_it_understands_no(appointments, turns, state):
    chat = appointments.conversation()
    assert [chat.update(user, system) for system, user in turns][-1] == state


@pytest.mark.parametrize("sentences", [1, 12, 40])
def test_a_correction_counts_however_long_the_utterance_is(appointments, sentences):
    story = "My brother has been telling me a very long story about his garden. " * sentences
    chat = appointments.conversation()
    assert chat.update(f"I'd like to come at 9 am. {story}Sorry, change that to 11 am.")["time"] == "11:00"


@pytest.fixture(scope="module")
def appointments():
    return dst.Tracker.zero_shot({"slots": {"day": {}, "time": {"type": "time"}, "name": {}}})


@pytest.mark.parametrize(
    ("user", "animal"), [("Can I bring my ferret at 3 pm?", "ferret"), ("My hamster is ill.", "hamster")]
)
def test_an_open_list_takes_the_users_words_and_not_its_nearest_example(user, animal):
    tracker = dst.Tracker.zero_shot(
        {"slots": {"animal": {"values": ["dog", "cat"]}, "time": {"type": "time"}}}
    )
    assert tracker.conversation().update(user)["animal"] == animal
