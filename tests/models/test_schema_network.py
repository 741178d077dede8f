"""The schema network and typed slots, on the tiny encoder."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.core.dialogues import without_acts
from dst_nb.core.text import DONTCARE
from dst_nb.models.encoder import load_encoder, save_tiny_encoder
from dst_nb.models.hardware import seeded
from dst_nb.models.schema_heads import SlotEncoder
from dst_nb.models.schema_network import SchemaNetwork, collate_examples
from dst_nb.models.trippy import IMPOSSIBLE, TorchPredictor
from dst_nb.tracking.memory import Memory
from dst_nb.tracking.settings import TrackerSettings
from dst_nb.tracking.slot_features import MarkingFeaturiser, slot_examples
from dst_nb.training.pretraining import STARTER
from dst_nb.training.runs import train_model

FROM_NOTHING = {
    "learning_rate": 2e-3,
    "head_learning_rate": 2e-3,
    "freeze_embeddings": False,
    "precision": "fp32",
}


def about_cinemas(dialogues):
    return [each for each in dialogues if all(slot.startswith("cinema") for slot in each.turns[-1].state)]


@pytest.fixture(scope="module")
def learnt(tmp_path_factory, tiny_encoder, demo):
    return dst.train(
        dst.Corpus({"train": about_cinemas(demo["train"])}),
        out=tmp_path_factory.mktemp("learnt"),
        preset="few-shot",
        encoder=tiny_encoder,
        starter=None,
        epochs=4,
        progress=False,
        **FROM_NOTHING,
    )


@pytest.fixture(scope="module")
def dialogues(demo):
    return about_cinemas(demo["dev"])


def states(tracker, dialogues):
    return [each.predicted for each in tracker.track(dialogues)]


def test_it_learns_and_finds_offers_without_acts(learnt, dialogues, demo):
    dialogues = dialogues + about_cinemas(demo["test"])
    for given_as in (dialogues, list(map(without_acts, dialogues))):
        predictions = learnt.tracker.track(given_as)
        offers = [each.updates["cinema-time"] for each in predictions if "cinema-time" in each.updates]
        taken = [each.gate == "inform" for each in offers if each.label == "inform"]
        assert len(taken) > 3 and sum(taken) > 0.8 * len(taken)
        assert dst.score(predictions).per_slot.loc["cinema-day", "sa"] > 90


def test_prediction_sees_no_gold_and_is_the_same_live(learnt, dialogues):
    dialogues = list(map(without_acts, dialogues))
    blind = [
        replace(each, turns=[dst.Turn(turn.system, turn.user) for turn in each.turns]) for each in dialogues
    ]
    live = []
    for dialogue in dialogues:
        chat = learnt.tracker.conversation()
        live += [chat.update(turn.user, turn.system) for turn in dialogue.turns]
    assert states(learnt.tracker, dialogues) == states(learnt.tracker, blind) == live and any(live)


def test_a_slot_is_added_without_training_and_saved(learnt, dialogues, tmp_path):
    larger = learnt.tracker.with_slots(
        {"slots": {"cinema-seat": {"values": ["aisle", "front"], "closed": True}}}
    )
    assert larger.slots == [*learnt.tracker.slots, "cinema-seat"]
    days = [
        [state.get("cinema-day") for state in states(each, dialogues)] for each in (learnt.tracker, larger)
    ]
    assert sum(old == new for old, new in zip(*days, strict=True)) > 0.9 * len(days[0])
    assert states(dst.Tracker.load(larger.save(tmp_path / "larger")), dialogues) == states(larger, dialogues)
    with pytest.raises(dst.DstError, match="already in use"):
        larger.save(tmp_path / "larger")


def test_trippy_says_that_it_cannot_take_a_slot(trained):
    with pytest.raises(dst.DstError, match="few-shot"):
        trained.tracker.with_slots({"slots": {"pet": {}}})


@pytest.fixture(scope="module")
def untrained(tiny_encoder):
    with seeded("test"):
        network = SchemaNetwork(
            load_encoder(tiny_encoder, "fp32"),
            None,
            TrackerSettings(network="schema", history_turns=0, max_length=24),
        )
        torch.nn.init.normal_(network.heads.gate.gates.weight)  # so that every gate is taken
    return network.eval(), SlotEncoder(network.encoder, tiny_encoder)


def test_a_schema_gives_the_same_logits_beside_a_larger_one(untrained):
    network, slot_encoder = untrained
    small = dst.Schema.load({"slots": {"day": {}, "price": {"values": ["cheap"]}}})
    large = dst.Schema.load(
        {"slots": {f"hotel-{name}": {"values": ["north", "south", "east"]} for name in "abcd"}}
    )
    turns = [
        dst.Turn("Which day?", "Friday, cheap."),
        dst.Turn("", "A hotel in the north for two people on Monday."),
    ]

    def logits(schemas):
        examples = []
        for schema, turn in zip(schemas, turns, strict=False):
            featuriser = MarkingFeaturiser(network.encoder.tokenizer, network.settings, schema)
            example = slot_examples(featuriser, schema, [dst.Dialogue("d", [turn])])[0][0][0]
            examples.append(replace(example, memory=Memory({"day": "Monday"})))
        slots = slot_encoder(schemas)
        return network(**collate_examples(network.encoder, examples, slots)[0], slots=slots)

    for alone, together in zip(logits([small]), logits([small, large]), strict=True):
        possible = alone > IMPOSSIBLE / 2
        assert torch.allclose(alone[possible], together[tuple(map(slice, alone.shape))][possible], atol=1e-3)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.text(max_size=60), st.text(max_size=60)), min_size=1, max_size=4), st.booleans())
def test_a_closed_slot_holds_only_its_own_values(untrained, turns, with_acts):
    network, slot_encoder = untrained
    closed = {
        name: {"values": ["Red", "2"], "closed": True} for name in ("colour", "hotel", "size", "price", "day")
    }
    schema = dst.Schema.load({"slots": closed | {"name": {}, "time": {"type": "time"}}})
    chat = dst.Tracker(TorchPredictor(network.set_schema(schema, slot_encoder))).conversation()
    for system, user in turns:
        state = chat.update(user, system, dict.fromkeys(schema.slots, "7 blue") if with_acts else None)
        assert {state[slot] for slot in closed if slot in state} <= {"Red", "2", DONTCARE}


@pytest.mark.parametrize("preset", ["quick", "few-shot"])
def test_a_time_that_training_never_had_is_copied_and_converted(tiny_encoder, tmp_path, preset):
    def booking(hour, minute):
        turn = dst.Turn(
            "", f"book it at {hour}:{minute} pm please", {"time": f"{hour + 12}:{minute}", "owner": "Zebedee"}
        )
        return dst.Dialogue(f"{hour}-{minute}", [turn])

    corpus = dst.Corpus(
        {
            "train": [booking(hour, minute) for hour in range(1, 8) for minute in (10, 30, 45)],
            "test": [booking(9, 15)],
        }
    )
    schema = {"slots": {"time": {"type": "time"}, "owner": {"private": True}}}
    brief = {"encoder": tiny_encoder, "starter": None, "use_dev": "no", "epochs": 1, "progress": False}
    run = dst.train(corpus, out=tmp_path, preset=preset, schema=schema, **brief, **FROM_NOTHING)
    assert run.evaluate("test", progress=False).per_slot.loc["time", "sa"] == 100
    assert dst.Tracker.load(run).conversation().update("book it at 9:15 pm please")["time"] == "21:15"
    assert not any(
        b"zebedee" in file.read_bytes().lower()
        for file in [*(tmp_path / "model").iterdir(), tmp_path / "values.json"]
    )


def test_labels_are_checked_against_the_schema_before_training(small_corpus, brief, tmp_path):
    schema = tmp_path / "schema.toml"
    schema.write_text("[slots.pet]")
    with pytest.raises(dst.DstError, match="none of the slots"):
        dst.train(small_corpus, out=tmp_path / "run", schema=schema, **brief)
    schema.write_text("[slots.cinema-day]\nvalues = ['Monday']\nclosed = true")
    with pytest.warns(dst.DstWarning, match=r"does not allow.*cinema-day = \w+day \(dialogue train-"):
        run = dst.train(small_corpus, out=tmp_path / "run", schema=schema, **brief)
    assert run.tracker.slots == ["cinema-day"]
    schema.write_text("[slots.cinema-day]")
    with pytest.warns(dst.DstWarning), pytest.raises(dst.DstError, match="schema data"):
        dst.train(small_corpus, out=tmp_path / "run", schema=schema, **brief)


@pytest.mark.parametrize("scheme", ["itft", "mtl"])
def test_it_trains_with_an_auxiliary_task(small_corpus, brief, tmp_path, scheme):
    task = {"aux": "demo-span", "aux_rows": 16, "scheme": scheme}
    run = dst.train(small_corpus, out=tmp_path, preset="few-shot", starter=None, **task, **brief)
    assert run.history[["loss", "aux_loss", "aux_score"]].count().all()


def test_a_starter_of_ones_own_serves_both_uses_and_checks_its_encoder(small_corpus, tmp_path, cli):
    encoder = save_tiny_encoder(tmp_path / "tiny")
    changes = {"encoder": encoder, "epochs": 1, "epoch_steps": 2, "batch_size": 8}
    starter = train_model(STARTER, small_corpus, tmp_path / "starter", "default", changes, progress=False)
    assert starter.result["dev_jga_simulated"] is not None
    (tmp_path / "schema.toml").write_text("[slots.pet]")
    status, out, _ = cli("zero-shot", "schema.toml", "--out", "pets", "--starter", "starter", "--json")
    assert status == 0 and json.loads(out)["slots"] == dst.Tracker.load("pets").slots == ["pet"]
    brief = {"preset": "few-shot", "epochs": 1, "epoch_steps": 1, "progress": False}
    assert dst.train(small_corpus, out="run", starter=starter, **brief).settings["encoder"] == encoder

    shutil.rmtree(encoder)
    assert dst.Tracker.load("pets").slots == ["pet"]
    save_tiny_encoder(encoder, layers=2)
    with pytest.raises(dst.DstError, match="are not those"):
        dst.Tracker.zero_shot("schema.toml", starter=starter)
    with pytest.raises(dst.DstError, match="has changed"):
        dst.Tracker.load("pets").with_slots({"slots": {"day": {}}})
    with pytest.raises(dst.DstError, match="not a starter"):
        dst.Tracker.zero_shot("schema.toml", starter="run")


def test_a_private_slot_stays_private_when_slots_are_added(learnt):
    first = learnt.tracker.with_slots({"slots": {"guest": {"private": True}}})
    second = first.with_slots({"slots": {"guest": {"description": "who is coming"}, "seat": {}}})
    assert first.schema.private == second.schema.private == ["guest"]
