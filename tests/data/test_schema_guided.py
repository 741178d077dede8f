import json
import shutil
import warnings

from datasets import Dataset

import dst_nb as dst
from dst_nb.core.text import normalise_state
from dst_nb.data.reading import MULTIWOZ_SLOTS
from dst_nb.metrics.predictions import Prediction


def quietly(source):
    with warnings.catch_warnings(action="ignore", category=dst.DstWarning):
        return dst.load_corpus(source)


def test_multiwoz_22(real_data, tmp_path):
    sample = real_data / "layouts" / "multiwoz22"
    corpus = quietly(sample)
    first = corpus["train"][0]
    assert len(corpus["train"]) == 5 and first.id == "PMUL4398" and set(corpus.slots) <= MULTIWOZ_SLOTS
    assert first.turns[0].state == {"restaurant-area": "centre", "restaurant-pricerange": "expensive"}
    assert (first.turns[0].informed, first.turns[1].informed) == ({}, {"restaurant-food": "African"})
    assert quietly(sample / "dialogues_001.json").splits == corpus.splits
    for split in ("dev", "test"):
        (tmp_path / split).mkdir()
        shutil.copy(sample / "dialogues_001.json", tmp_path / split)
    shutil.copy(sample / "dialog_acts.json", tmp_path)
    assert quietly(tmp_path).splits == dict.fromkeys(["dev", "test"], corpus["train"])


def test_every_value_that_the_corpus_accepts_is_right(tmp_path):
    frame = {"service": "Films_1", "state": {"slot_values": {"time": ["18:00", "six pm"]}}}
    record = {
        "dialogue_id": "1_0",
        "turns": [{"speaker": "USER", "utterance": "At six pm", "frames": [frame]}],
    }
    (tmp_path / "test").mkdir()
    (tmp_path / "test" / "dialogues_001.json").write_text(json.dumps([record]))
    (tmp_path / "test" / "schema.json").write_text("[]")
    corpus = quietly(tmp_path)
    assert corpus["test"][0].turns[0].state == {"Films_1-time": "six pm"}
    scores = [
        dst.score([Prediction("1_0", 0, {"Films_1-time": time})], corpus).jga
        for time in ("six pm", "18:00", "6")
    ]
    assert scores == [100, 100, 0]


def test_convlabs_woz_has_the_official_files_sizes_and_states(real_data, real_corpus):
    corpus, official = quietly(real_data / "layouts" / "convlab_woz.zip"), real_corpus("woz2")
    assert corpus.sizes() == official.sizes()

    def values(dialogues):
        return [sorted(normalise_state(turn.state).values()) for each in dialogues for turn in each.turns]

    same = [one == other for one, other in zip(values(corpus["test"]), values(official["test"]), strict=True)]
    assert sum(same) > 0.95 * len(same)


def test_convlabs_multiwoz_has_the_native_ids_slots_and_states(real_data):
    unified = quietly(real_data / "layouts" / "convlab_multiwoz21.json")
    native = quietly(real_data / "layouts" / "multiwoz21")["train"][0]
    same = next(dialogue for dialogue in unified["train"] if dialogue.id == native.id)
    assert len(unified["train"]) == 10 and set(unified.slots) <= MULTIWOZ_SLOTS
    assert [turn.state for turn in same.turns] == [turn.state for turn in native.turns]
    assert any(turn.informed for turn in same.turns)


def test_the_hubs_multiwoz(file):
    values = {"slots_values_name": ["taxi-leaveat"], "slots_values_list": [["10:00", "ten"]]}
    frames = [{"service": [], "state": []}, {"service": ["taxi"], "state": [{"slots_values": values}]}]
    offer = {"act_type": ["Taxi-Inform"], "act_slots": [{"slot_name": ["leaveat"], "slot_value": ["10:00"]}]}
    acts = [{"dialog_act": offer}, {"dialog_act": {"act_type": [], "act_slots": []}}]
    turns = {"speaker": [1, 0], "utterance": ["At 10:00?", "Yes"], "frames": frames, "dialogue_acts": acts}
    row = {"dialogue_id": "D1.json", "turns": turns}
    for source in (file("hub.jsonl", row), Dataset.from_list([row])):
        corpus = dst.load_corpus(source)
        (turn,) = corpus["train"][0].turns
        assert turn.state == turn.informed == {"taxi-leaveat": "10:00"} and corpus.release == "MultiWOZ 2.2"


def test_acts_and_speakers_may_have_any_case(file):
    offer = {"intent": "OFFER", "domain": "ferry", "slot": "time", "value": "9:15"}
    turns = [
        {"speaker": "System", "utterance": "At 9:15?", "dialogue_acts": {"categorical": [offer]}},
        {"speaker": "User", "utterance": "Yes", "state": {"ferry": {"time": "9:15"}}},
    ]
    corpus = dst.load_corpus(file("own.json", [{"dialogue_id": "d", "data_split": "test", "turns": turns}]))
    assert corpus["test"][0].turns[0].informed == {"ferry-time": "9:15"}
