"""The file of labels loses no work, and has as labels only what was checked for the schema."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.viz import labelling
from dst_nb.viz.labelling import Entry, LabelFile, Suggester, corrected

VALUES = st.sampled_from([None, "a", "b"])
KEY = ("train", "d0")
WORDS = "I should like to bring the old ferret in on Friday"


def schema_of(*slots):
    return dst.Schema.load({"slots": {slot: {} for slot in slots}})


def corpus_of(*states, split="train", words=WORDS):
    turns = [dst.Turn("", f"{words} {number}", state) for number, state in enumerate(states)]
    return dst.Corpus({split: [dst.Dialogue(f"d{number}", [turn]) for number, turn in enumerate(turns)]})


@pytest.fixture
def out(tmp_path):
    return tmp_path / "done.jsonl"


@pytest.fixture
def reopen(out):
    return lambda corpus, *slots: LabelFile(corpus, out, schema_of(*slots or ("pet", "day")))


def confirm(file, state):
    slots = frozenset(file.schema.slots)
    file.save({KEY: Entry(file.entries[KEY].source, [state], slots, slots, confirmed=True)})


def mend(file, state):
    file.save({KEY: replace(file.entries[KEY], states=[state])})


def saved(out, split="train"):
    return [each.turns[0].state for each in dst.load_corpus(out)[split]]


@given(st.lists(VALUES, min_size=1), st.data(), VALUES)
def test_a_correction_lasts_until_the_slot_next_changes(values, data, new):
    turn = data.draw(st.integers(0, len(values) - 1))
    states = [{"other": "x"} | ({"slot": value} if value else {}) for value in values]
    end = next((at for at in range(turn, len(values)) if values[at] != values[turn]), len(values))
    found = corrected(states, turn, "slot", new)
    assert [state.get("slot") for state in found] == [*values[:turn], *[new] * (end - turn), *values[end:]]
    assert all(state["other"] == "x" for state in found)


@pytest.mark.parametrize("state", [None, {"pet": "stoat"}])
def test_an_added_slot_takes_labels_out_of_training_and_loses_none(reopen, out, state):
    corpus = corpus_of(state)
    confirm(reopen(corpus), {"pet": "ferret"})
    before = out.read_bytes()
    file = reopen(corpus, "pet", "day", "vet")
    assert not file.done and not file.labelled("train") and saved(out) == [None]
    assert reopen(corpus).done == {KEY} and out.read_bytes() == before


def test_a_slot_added_since_the_file_was_open_is_not_trained_as_empty(reopen, out, brief, tmp_path):
    confirm(reopen(corpus_of(None)), {"pet": "ferret"})
    with pytest.warns(dst.DstWarning, match="until checked.*vet"), pytest.raises(dst.DstError):
        dst.train(out, out=tmp_path / "run", schema=schema_of("pet", "day", "vet"), use_dev="no", **brief)


def test_opening_an_unchanged_file_does_not_write_it(reopen, out):
    one = reopen(corpus_of(None))
    confirm(one, {"pet": "ferret"})
    reopen(corpus_of(None))
    confirm(one, {"pet": "stoat"})
    assert saved(out) == [{"pet": "stoat"}]


def test_a_review_has_unconfirmed_mends_and_later_fixes_to_the_source(reopen, out):
    mend(reopen(corpus_of({"pet": "stoat", "day": "Fri"}, {"pet": "mink"}, {})), {"day": "Fri"})
    assert saved(out) == [{"day": "Fri"}, {"pet": "mink"}, {}]
    reopen(corpus_of({"pet": "stoat", "day": "Friday"}, {"pet": "otter"}))
    assert saved(out) == [{"day": "Friday"}, {"pet": "otter"}]


def test_a_fix_to_the_source_brings_a_confirmed_dialogue_back(reopen, out):
    confirm(reopen(corpus_of({"pet": "stoat"})), {"pet": "ferret"})
    assert reopen(corpus_of({"pet": "stoat"})).done
    assert not reopen(corpus_of({"pet": "stoat", "day": "Friday"})).done
    assert saved(out) == [{"pet": "ferret", "day": "Friday"}]


def test_a_slot_that_the_source_gains_with_its_labels_is_kept_as_labelled(reopen, out):
    mend(reopen(corpus_of({"pet": "stoat"}), "pet"), {"pet": "ferret"})
    reopen(corpus_of({"pet": "stoat", "day": "Friday"}))
    assert saved(out) == [{"pet": "ferret", "day": "Friday"}]


def test_work_follows_its_dialogue(reopen, out):
    confirm(reopen(corpus_of(None)), {"pet": "ferret"})
    reopen(corpus_of(None, split="test"))
    assert list(dst.load_corpus(out)) == ["test"] and saved(out, "test") == [{"pet": "ferret"}]
    others = dst.Corpus({"train": [dst.Dialogue("other", [dst.Turn("", "Hello")])]})
    for _ in range(2):
        assert reopen(others).done == {("test", "d0")}
    file = reopen(corpus_of(None, split="test", words=WORDS.replace("Friday", "Monday")))
    assert file.entries["test", "d0"].states == [{"pet": "ferret"}] and not file.labelled("test")


def test_no_work_is_overwritten(reopen, out):
    one, other = reopen(corpus_of(None)), reopen(corpus_of(None))
    confirm(one, {"pet": "ferret"})
    before = out.read_bytes()
    with pytest.raises(dst.DstError, match="Something else has changed"):
        confirm(other, {})
    assert not other.done
    with pytest.raises(dst.DstError, match="another dialogue under the id"):
        reopen(corpus_of(None, words="Other words"))
    with pytest.raises(dst.DstError, match="not be the corpus itself"):
        dst.label(out, out=out)
    assert out.read_bytes() == before


def test_a_released_file_with_a_draft_beside_its_labels_or_a_renamed_slot(reopen, out):
    turns = [{"user": f"{WORDS} 0", "state": {"pet": "stoat"}}]
    line = json.dumps({"id": "d0", "turns": turns, "draft": [{"pet": "ferret"}], "confirmed": True})
    out.write_text(line)
    assert not reopen(corpus_of(None)).done and saved(out) == [{"pet": "ferret"}]
    out.write_text(line)
    assert reopen(corpus_of(None), "animal").entries[KEY].states == [{"pet": "ferret"}]
    assert saved(out) == [None]


def test_retraining_is_judged_on_unseen_dialogues_and_outlives_a_new_slot(
    trained, demo, brief, tmp_path, monkeypatch
):
    trained_on, judged_on = [], []

    def train(corpus, **options):
        trained_on.append({each.id for each in corpus["train"]})
        return dst.train(corpus, **options | brief | {"starter": None, "epochs": 1, "epoch_steps": 1})

    def predict(tracker, dialogues, schema, real=labelling._predict):
        judged_on.append({each.id for each in dialogues})
        return real(tracker, dialogues, schema)

    monkeypatch.setattr(labelling, "train", train)
    monkeypatch.setattr(labelling, "_predict", predict)
    schema, dialogues = trained.tracker.schema, demo["train"][:10]
    suggester = Suggester(schema, trained.tracker, tmp_path)
    with pytest.raises(dst.DstError, match="No training dialogue is confirmed"):
        suggester.retrain([], [])
    outcome = suggester.retrain(dialogues[:5], [])
    before = dst.score(trained.tracker.track([each for each in dialogues if each.id in judged_on[0]]))
    assert "on 4 of the dialogues" in outcome and "worse on 1 held out" in outcome and "rough" in outcome
    assert f"of {before.turns} turns, against {before.jga * before.turns / 100:.0f} before" in outcome

    larger = dst.Schema.load({"slots": schema.to_dict()["slots"] | {"mood": {}}})
    again = Suggester(larger, trained.tracker, tmp_path)
    assert list(again.changed) == ["mood"] and "mood" in again.tracker.slots
    again.retrain(dialogues, [])
    assert len(judged_on[-1]) == 2 and judged_on[-1].isdisjoint(trained_on[0] | trained_on[1])
    assert not again.changed


@pytest.mark.parametrize("route", ["path", "loaded", "saved", "datasets", "joined", "study"])
def test_labels_from_before_a_slot_was_added_are_left_out_on_every_route(reopen, out, brief, tmp_path, route):
    confirm(reopen(corpus_of(None)), {"pet": "ferret"})
    for split in ("train", "test"):
        turn = {"user": f"A stoat for Ola, to {split}", "state": {"pet": "stoat", "vet": "Ola"}}
        with out.open("a") as file:
            print(json.dumps({"id": split, "split": split, "turns": [turn]}), file=file)
    corpus = out if route in ("path", "study") else dst.load_corpus(out)
    if route == "saved":
        dst.save_corpus(corpus, tmp_path / "copy.jsonl")
        corpus = dst.load_corpus(tmp_path / "copy.jsonl")
    elif route == "datasets":
        corpus = dst.load_corpus(corpus.to_datasets())
    settings = {"encoder": brief["encoder"], "epochs": 1, "epoch_steps": 1, "use_dev": "no"}
    settings |= {} if route == "joined" else {"schema": schema_of("pet", "day", "vet")}
    with pytest.warns(dst.DstWarning) as caught:
        if route == "study":
            dst.Study(corpus=corpus, **settings).run(tmp_path / "run", progress=False)
        else:
            dst.train(corpus, out=tmp_path / "run", progress=False, **settings)
    (record,) = (tmp_path / "run").rglob("run.json")
    assert json.loads(record.read_text())["corpus"]["trained_on"]["dialogues"] == 1
    assert any("until checked in `dst.label` for: vet" in str(each.message) for each in caught)


def test_labels_from_before_a_slot_was_added_are_not_scored(reopen, out):
    confirm(reopen(corpus_of(None)), {"pet": "ferret"})
    other = dst.Corpus({"train": [dst.Dialogue("d1", [dst.Turn("", "Ola", {"vet": "Ola"})])]})
    found = [{"dialogue_id": name, "turn": 0, "predicted": {"vet": "Ola"}} for name in ("d0", "d1")]
    with pytest.warns(dst.DstWarning):
        assert dst.score(found, dst.load_corpus(out) + other, schema=schema_of("pet", "vet")).jga == 100
