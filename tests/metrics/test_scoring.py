import json
import shutil
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.core.files import write_lines, write_record
from dst_nb.core.run_folder import RunFolder, model_digest, save_evaluation
from dst_nb.metrics.predictions import Prediction, save_predictions
from dst_nb.metrics.scores import score_predictions
from dst_nb.metrics.scoring import on_the_same_turns


@pytest.fixture
def saved(tmp_path):
    """Writes rows of (dialogue, turn, predicted, gold) in our layout."""

    def save(*rows, name="mine.jsonl"):
        records = [dict(zip(["dialogue_id", "turn", "predicted", "gold"], row, strict=False)) for row in rows]
        (tmp_path / name).write_text("".join(f"{json.dumps(record)}\n" for record in records))
        return tmp_path / name

    return save


NORTH, EAST = {"area": "north"}, {"area": "east"}


def corpus_of(**splits):
    def dialogue(name, states):
        return dst.Dialogue(name, [dst.Turn(user="...", state=state) for state in states])

    return dst.Corpus({split: [dialogue(*pair) for pair in each.items()] for split, each in splits.items()})


def test_the_trade_layout(real_data):
    scores = dst.score(real_data / "predictions" / "trade_layout.json.gz")
    assert (scores.turns, round(scores.jga, 2)) == (7368, 51.95)
    assert set(scores.by("domain").index) == {"attraction", "hotel", "restaurant", "taxi", "train"}


def test_the_gt_pr_layout(real_data):
    scores = dst.score(real_data / "predictions" / "gt_pr_layout.json", slot_count=30)
    found = [round(score, 2) for score in (scores.jga, scores.aga, scores.rsa, scores.fga, scores.sa)]
    assert (scores.turns, found) == (3110, [33.47, 24.57, 18.26, 64.99, 96.54])


def test_the_mwzeval_layout_is_joined_to_a_corpus(real_data, real_corpus):
    path = real_data / "predictions" / "mwzeval_layout.json.gz"
    with pytest.raises(dst.DstError, match="no gold state"):
        dst.score(path)
    scores = dst.score(path, real_corpus("multiwoz21-heldout"))
    assert (scores.turns, scores.slot_count) == (7372, 30)
    renamed = ["hotel-bookday", "hotel-bookstay", "train-leaveat", "taxi-arriveby", "restaurant-booktime"]
    assert (scores.per_slot.loc[renamed, "slot_f1"] > 50).all()
    assert (scores.per_slot["slot_precision"][scores.per_slot["slot_recall"].isna()] == 0).sum() > 0


def test_a_runs_score_is_that_of_its_saved_predictions(trained, demo, tmp_path):
    expected = trained.evaluate("test", progress=False)
    copy = shutil.copy(trained.path / "predictions" / "test.jsonl", tmp_path)
    for scores in (
        dst.score(trained),
        dst.score(trained.path / "predictions" / "test.jsonl"),
        dst.score(copy, demo),
    ):
        assert scores.to_dict() | {"title": ""} == expected.to_dict() | {"title": ""}
        assert scores.by("seen").equals(expected.by("seen"))
    assert 0 < dst.score(copy).jga == expected.jga


@pytest.mark.parametrize("slot", ["hotel-semi-pricerange", "hotel-price range", "hotel-priceRange"])
def test_a_slots_spellings_are_one_slot(saved, tmp_path, slot):
    assert dst.score(saved(("d", 0, {slot: "cheap"}, {"hotel-pricerange": "cheap"}))).jga == 100
    turn = {"turn_belief": ["hotel-pricerange-cheap"], "pred_bs_ptr": [f"{slot}-cheap"]}
    (tmp_path / "trade.json").write_text(json.dumps({"d": {"0": turn}}))
    assert dst.score(tmp_path / "trade.json").jga == 100


@pytest.mark.parametrize(
    ("turns", "named", "common"),
    [
        ([("a", 0), ("b", 0)], r"1 missing \(a turn 1\)", 2),
        ([("a", 0), ("a", 1), ("b", 0), ("c", 0)], r"1 extra \(c turn 0\)", 3),
        ([("a", 0), ("a", 1), ("b", 0), ("a", 1)], r"1 repeated \(a turn 1\)", 3),
    ],
)
def test_turns_that_do_not_match_are_named(saved, turns, named, common):
    path, corpus = saved(*((*turn, NORTH) for turn in turns)), corpus_of(test={"a": [NORTH] * 2, "b": [EAST]})
    with pytest.raises(dst.DstError, match=named):
        dst.score(path, corpus)
    with pytest.warns(dst.DstWarning, match=named):
        assert dst.score(path, corpus, common=True).turns == common


def test_a_key_that_json_would_drop_is_an_error(tmp_path):
    (tmp_path / "theirs.json").write_text('{"d": {"0": {"gt": {}, "pr": {}}, "0": {"gt": {}, "pr": {}}}}')
    with pytest.raises(dst.DstError, match="'0' is repeated"):
        dst.score(tmp_path / "theirs.json")


def test_a_named_corpus_replaces_the_files_gold_and_says_so(saved):
    path = saved(("a", 0, NORTH, NORTH))
    with pytest.warns(dst.DstWarning, match="differ on 1 of 1 turns"):
        assert (dst.score(path).jga, dst.score(path, corpus_of(test={"a": [EAST]})).jga) == (100, 0)


def test_splits_with_the_same_ids_need_a_choice(saved):
    path, corpus = saved(("1", 0, NORTH)), corpus_of(dev={"1": [NORTH]}, test={"1": [EAST]})
    with pytest.raises(dst.DstError, match="dev and test splits"):
        dst.score(path, corpus)
    assert [dst.score(path, corpus, split=split).jga for split in corpus] == [100, 0]


def test_variants_give_a_second_score_and_leave_the_first(saved, tmp_path):
    path = saved(
        ("d", 0, {"area": "Center"}, {"area": "centre"}), ("d", 1, {"area": "centre"}, {"area": "center"})
    )
    (tmp_path / "variants.csv").write_text("Slot;Value;Variant\narea;centre;center\nfood;center;centre\n")
    (tmp_path / "variants.json").write_text('{"label_maps": {"centre": ["center"]}}')
    for variants in (tmp_path / "variants.csv", tmp_path / "variants.json", {"centre": ["center"]}):
        scores = dst.score(path, variants=variants)
        assert (scores.jga, scores.lenient.jga, scores.to_dict()["lenient"]["jga"]) == (0, 50, 50)
    assert "lenient" in repr(scores) and "lenient" not in repr(dst.score(path))


def test_the_parts_on_a_worked_example(saved):
    hotel, taxi = {"hotel-area": "north"}, {"taxi-leaveat": "10:30"}
    corpus = corpus_of(train={"t": [hotel]}, test={"a": [hotel, hotel | taxi, hotel | taxi]})
    scores = dst.score(saved(("a", 0, hotel), ("a", 1, hotel), ("a", 2, hotel | taxi)), corpus)
    assert scores.by("domain")[["turns", "jga"]].to_dict("list") == {"turns": [3, 2], "jga": [100, 50]}
    assert scores.by("seen")["slot_recall"].to_dict() == {"seen": 100, "unseen": 50}
    assert scores.by("turn")["jga"].tolist() == [100, 0, 100]
    assert (scores.aga, scores.rsa, scores.fga) == pytest.approx((250 / 3, 250 / 3, 200 / 3))


def test_a_made_up_slot_does_not_raise_slot_accuracy(saved):
    corpus = corpus_of(test={"a": [NORTH, NORTH]})
    assert dst.score(saved(("a", 0, NORTH), ("a", 1, NORTH | {"colour": "red"})), corpus).sa == 50


def test_two_systems_need_the_same_turns_and_gold(saved):
    first = saved(*((f"d{number}", 0, NORTH, NORTH) for number in range(20)))
    second = saved(
        *((f"D{number}.json", 0, EAST if number % 2 else NORTH, NORTH) for number in range(20)),
        name="b.jsonl",
    )
    table = dst.compare(first, second)
    assert table.loc["jga", "difference"] == 50 and table.loc["jga", "p"] < 0.01
    with pytest.raises(dst.DstError, match="19 dialogues are missing"):
        dst.compare(first, saved(("d0", 0, NORTH, NORTH), name="c.jsonl"))
    with pytest.raises(dst.DstError, match=r"gold states .* differ"):
        dst.compare(first, saved(*((f"d{number}", 0, NORTH, EAST) for number in range(20)), name="d.jsonl"))


STATES = st.dictionaries(st.sampled_from("abc"), st.sampled_from(["x", "y", "dontcare"]))


@given(st.lists(st.tuples(STATES, STATES), min_size=1, max_size=8))
def test_the_scores_keep_their_order(pairs):
    predictions = [Prediction("d", turn, *pair) for turn, pair in enumerate(pairs)]
    scores = score_predictions(predictions, "abc", variants={("", "x"): ["y"]})
    assert (
        scores.jga <= scores.fga + 1e-9
        and scores.rsa <= scores.sa + 1e-9
        and scores.jga <= scores.lenient.jga
    )
    assert scores.sa == pytest.approx(scores.per_slot["sa"].mean())


def test_free_parking_is_right_only_where_gold_says_free(saved, tmp_path):
    log = [{"text": "Free parking"}, {"text": "Yes", "metadata": {"hotel": {"semi": {"parking": "free"}}}}]
    (tmp_path / "test.json").write_text(json.dumps({"d": {"log": log}}))
    with pytest.warns(dst.DstWarning, match="without acts"):
        corpus = dst.load_corpus(tmp_path / "test.json")
    free, yes = {"hotel-parking": "free"}, {"hotel-parking": "yes"}
    assert corpus["test"][0].turns[0].state == yes
    assert [dst.score(saved(("d", 0, state)), corpus).jga for state in (free, yes)] == [100, 100]
    assert dst.score(saved(("d", 0, free, yes))).jga == 0


def test_systems_with_only_empty_states_can_be_compared(saved):
    path = saved(("d", 0, {}, {}))
    assert dst.compare(path, path).loc["jga", "difference"] == 0


def test_on_the_same_turns_each_keeps_its_training_values_and_borrows_dialogues(saved):
    corpus = corpus_of(train={"t": [NORTH]}, test={"a": [EAST]})
    bare = dst.score(saved(("A.json", 0, NORTH, EAST)))
    full = dst.score(saved(("a", 0, EAST), name="b.jsonl"), corpus, variants={})
    assert full.lenient.known_values == full.known_values == {"area": {"north"}}
    first, second = on_the_same_turns(full, bare, common=False)
    assert (first.known_values, second.known_values) == (full.known_values, None)
    assert first.dialogues == second.dialogues == {"a": corpus["test"][0]}
    first, second = on_the_same_turns(bare, full, common=False)
    assert (first.known_values, second.known_values) == (None, full.known_values)
    assert first.dialogues == second.dialogues == {second.predictions[0].dialogue_id: corpus["test"][0]}


@pytest.fixture
def run(tmp_path):
    """A run of a kind of model that has no name here, with a saved evaluation of JGA 50."""
    folder = RunFolder(tmp_path / "run")
    write_record(folder.record, {"model": "another kind", "settings": {}, "corpus": {}, "fingerprints": {}})
    write_record(folder.values, {"values": {"area": ["north"], "food": []}})
    write_lines(folder.model / "model.safetensors", ["weights"])
    predictions = [Prediction("a", 0, NORTH, NORTH), Prediction("b", 0, NORTH, EAST)]
    record = {"fingerprint": "rows", "model_digest": model_digest(folder), "turns": 2}
    save_evaluation(folder, "test", record, "predictions", lambda path: save_predictions(predictions, path))
    return folder


@pytest.mark.filterwarnings("error")
def test_any_run_with_predictions_is_scored_over_its_own_slots_and_values(run):
    for source in (run.path, run.outputs("test")):
        scores = dst.score(source)
        assert (scores.jga, scores.slot_count) == (50, 2)
        assert scores.by("seen")["jga"].to_dict() == {"seen": 100, "unseen": 0}


def test_a_run_without_predictions_is_refused(run):
    with pytest.raises(dst.DstError, match=r"no predictions for its dev split.*test\.jsonl"):
        dst.score(run.path, split="dev")
    (run.path / "predictions").rename(run.path / "replies")
    with pytest.raises(dst.DstError, match="no predictions for its test split"):
        dst.score(run.path)


def test_a_stale_evaluation_is_scored_only_by_its_file(run, monkeypatch):
    before = dst.score(run.path)
    write_lines(run.model / "model.safetensors", ["later weights"])
    with pytest.raises(dst.DstError, match="earlier model"):
        dst.score(run.path)
    with pytest.raises(dst.DstError, match="earlier model"):
        dst.compare(before, run.path)
    monkeypatch.chdir(run.outputs("test").parent)
    for path in (run.outputs("test"), "test.jsonl", "../predictions/test.jsonl"):
        with pytest.warns(dst.DstWarning, match="earlier model"):
            assert dst.score(path).jga == 50


@pytest.mark.parametrize("has_digests", [True, False])
def test_a_runs_predictions_that_are_cut_short_are_refused(run, has_digests):
    if not has_digests:
        write_record(run.scores("test"), {"turns": 2, "outputs_digest": None, "model_digest": None})
    before = dst.score(run.path)
    write_lines(run.outputs("test"), run.outputs("test").read_text().splitlines()[:1])
    for source in (run.path, run.outputs("test")):
        with pytest.raises(dst.DstError, match="cut short"):
            dst.score(source)
        with pytest.raises(dst.DstError, match="cut short"):
            dst.compare(before, source, common=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["test.jsonl", "predictions/test.json", "predictions/mine.jsonl"])
def test_another_file_in_a_run_is_not_held_to_its_evaluation(run, name):
    write_lines(run.model / "model.safetensors", ["later weights"])
    save_predictions([Prediction("a", 0, NORTH, NORTH)], run.path / name)
    assert dst.score(run.path / name).jga == 100


CLOCK = {"slots": {"slot": {"type": "time"}}}


def record(name, predicted, gold=None, turn=0):
    return {"dialogue_id": name, "turn": turn, "predicted": predicted, "gold": gold}


@pytest.mark.filterwarnings("error")
def test_a_list_of_dicts_is_scored_as_its_file_is(saved):
    rows = [(1, 0, {"guests": 2, "area": None}, {"guests": "2"}), (2, 0, NORTH, EAST)]
    scores = dst.score([record(name, predicted, gold) for name, _, predicted, gold in rows])
    assert scores.jga == 50 and scores.predictions == dst.score(saved(*rows)).predictions
    with pytest.raises(dst.DstError, match="record 2: the field 'turn' is missing"):
        dst.score([record("a", {}, {}), {"dialogue_id": "b", "predicted": {}}])
    with pytest.raises(dst.DstError, match="list of dicts"):
        dst.score(["a"])


def test_slot_accuracy_is_given_only_where_the_slots_are_known():
    rows = [record(f"d{number}", NORTH, EAST | {"food": "thai"}) for number in range(5)]
    for scores in (dst.score(rows), dst.score(rows, schema={"slots": {"area": {}, "day": {}}})):
        assert scores.sa is scores.slot_count is scores.to_dict()["sa"] is None
        assert "no SA" in repr(scores) and "sa" not in scores.by("turn")
        assert scores.intervals.loc["sa"].isna().all()
    assert dst.compare(rows, rows).loc["sa"].isna().all()
    schema = {"slots": {slot: {} for slot in ("area", "food", "day", "time")}}
    assert dst.score(rows, schema=schema).sa == dst.score(rows, slot_count=4).sa == 50
    assert dst.compare(rows, dst.score(rows, slot_count=4)).loc["sa", "first"] == 50


@pytest.mark.filterwarnings("error")
def test_typed_values_are_compared_after_conversion():
    right, wrong = ([record("a", {"slot": time}, {"slot": "4 pm"})] for time in ("16:00", "04:00"))
    corpus = corpus_of(train={"t": [{"slot": "four pm"}]}, test={"a": [{"slot": "4pm"}]})
    assert dst.score(right).jga == dst.score(right, schema=CLOCK, exact=True).jga == 0
    assert [dst.score(each, schema=CLOCK).jga for each in (right, wrong)] == [100, 0]
    assert dst.score(right, corpus, schema=CLOCK).by("seen")["jga"].to_dict() == {"seen": 100}
    for systems in ((right, wrong), (dst.score(right), dst.score(wrong))):
        assert dst.compare(*systems, schema=CLOCK).loc["jga", "difference"] == 100


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("times", "jga"),
    [(["9", "9"], 100), (["21:00", "21:00"], 100), (["9 am", "9 am"], 0), ([None, "9"], 50)],
)
def test_the_dialogue_says_which_half_of_the_day_gold_means(times, jga):
    turns = [dst.Turn(user=text, state={"slot": "9"}) for text in ("This evening at 9", "Thanks")]
    rows = [record("a", {"slot": time}, {"slot": "21:00"}, turn) for turn, time in enumerate(times)]
    assert dst.score(rows, dst.Corpus({"test": [dst.Dialogue("a", turns)]}), schema=CLOCK).jga == jga


def test_a_schema_of_only_the_typed_slots_leaves_the_other_predicted_ones_in_gold(tmp_path):
    (tmp_path / "gold.csv").write_text("dialogue_id,user,job,slot,fitter\na,Tyres at 2 pm,tyres,2 pm,Jo\n")
    rows = [record("a", {"job": "tyres", "slot": "14:00"})]
    with pytest.warns(dst.DstWarning, match="fitter"):
        assert dst.score(rows, tmp_path / "gold.csv", schema=CLOCK).jga == 100


def test_multiwozs_yes_and_no_are_its_true_and_false():
    predicted = {"hotel-type": "false", "hotel-internet": "true"}
    assert (
        dst.score([record("a", predicted, {"hotel-type": "guest house", "hotel-internet": "yes"})]).jga == 100
    )


@pytest.mark.parametrize("kept_in", ["values.json", "run.json"])
def test_a_runs_types_and_private_slots_apply_to_it_and_to_its_rival(run, kept_in):
    declared = {"slots": CLOCK["slots"] | {"guest": {"private": True}}}
    schema = asdict(dst.Schema.load(declared)) if kept_in == "values.json" else None
    write_record(run.values, {"values": {"slot": ["16:00"]}, "schema": schema})
    if kept_in == "run.json":
        write_record(run.record, run.read() | {"settings": {"schema": json.dumps(declared)}})
    gold = {"slot": "16:00", "guest": "Imre Halasz"}
    save_predictions([Prediction("a", 0, gold, gold)], run.path / "predictions" / "mine.jsonl")
    scores = dst.score(
        run.path / "predictions" / "mine.jsonl", corpus_of(test={"a": [gold | {"slot": "4 pm"}]})
    )
    assert (scores.jga, scores.slot_count) == (100, 2) and list(scores.by("seen").index) == ["seen"]
    rival = dst.score([record("a", {"slot": "4 pm", "guest": "Imre"}, gold | {"slot": "4pm"})])
    _, rival = on_the_same_turns(scores, rival, common=False)
    assert rival.mistakes[["slot", "predicted"]].to_numpy().tolist() == [["guest", "(private)"]]


def test_two_files_that_differ_by_a_dialogue_are_compared_on_the_rest():
    first, second = ([record(name, NORTH, NORTH) for name in names] for names in ("abc", "bcd"))
    with pytest.warns(dst.DstWarning, match="2 common turns"):
        both = on_the_same_turns(dst.score(first), dst.score(second), common=True)
    assert [[each.dialogue_id for each in scores.predictions] for scores in both] == [["b", "c"]] * 2
