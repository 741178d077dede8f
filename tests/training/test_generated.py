"""Training on dialogues that a program wrote or labelled."""

from dataclasses import replace

import pytest

import dst_nb as dst
from dst_nb.core.dialogues import fingerprint
from dst_nb.core.run_folder import RunFolder
from dst_nb.tracking.examples import one_pass
from dst_nb.training.kinds import make_spec
from dst_nb.training.tracker import TRACKER
from dst_nb.viz.labelling import Entry

pytestmark = pytest.mark.filterwarnings("ignore::dst_nb.DstWarning")


@pytest.fixture(scope="module")
def real(demo):
    return demo["train"][:10]


@pytest.fixture(scope="module")
def generated(demo):
    return [replace(each, labelled_by="tracker") for each in demo["train"][10:]]


def spec_of(dialogues, **changes):
    return make_spec(TRACKER, dst.Corpus({"train": dialogues}), "quick", changes)


@pytest.mark.parametrize("changes", [{}, {"train_dialogues": 3}, {"train_share": 0.5}, {"use_dev": "auto"}])
def test_generated_dialogues_change_neither_the_sample_nor_dev(real, generated, changes):
    alone, mixed = spec_of(real, **changes), spec_of(generated[:5] + real + generated[5:], **changes)
    assert mixed.training == alone.training + generated
    assert mixed.dev == alone.dev
    assert mixed.record["corpus"]["trained_on"]["dialogues"] == len(alone.training)


def test_generated_dialogues_alone_are_trained_on_without_dev(generated):
    spec = spec_of(generated)
    assert spec.training == generated and not spec.uses_dev
    with pytest.raises(dst.DstError, match="among real ones"):
        spec_of(generated, train_dialogues=2)


@pytest.mark.parametrize("split", ["dev", "test"])
def test_they_cannot_be_held_out_until_they_are_confirmed(generated, split):
    with pytest.raises(dst.DstError, match="labels made by a program"):
        dst.Corpus({split: generated})
    schema = dst.Schema.load({"slots": {"day": {}}})
    entry = Entry(generated[0], [turn.state for turn in generated[0].turns], checked=frozenset({"day"}))
    assert entry.labelled(schema).labelled_by == "tracker"
    assert dst.Corpus({split: [replace(entry, confirmed=True).labelled(schema)]})[split]


def test_who_labelled_a_dialogue_is_part_of_its_fingerprint(real):
    assert fingerprint(real[:1]) != fingerprint([replace(real[0], labelled_by="llm")])


@pytest.mark.parametrize("count", [50, 200])
def test_real_dialogues_keep_a_third_of_a_pass(real, generated, count):
    dialogues = real + generated[:count]
    turns = [(dialogues[number].labelled_by, len(dialogues[number].turns)) for number in one_pass(dialogues)]
    assert 1 / 3 <= sum(size for name, size in turns if not name) / sum(size for _, size in turns) < 1 / 2
    assert one_pass(generated) == list(range(len(generated)))


def test_a_pasted_reply_is_checked_once_the_schema_is_known(tmp_path):
    pairs = [("My kitten", "pet = cat"), ("My parrot", "pet = parrot"), ("My  KITTEN", "pet = cat")]
    (tmp_path / "reply.txt").write_text(
        "".join(f"User: {text}\nSet: {label}\nEnd\n" for text, label in pairs)
    )
    schema = {"slots": {"pet": {"values": ["dog", "cat"], "closed": True}}}
    with pytest.warns(dst.DstWarning, match=r"closed list: 1 \(reply-2\).*repeat another: 1 \(reply-3\)"):
        spec = spec_of(dst.load_corpus(tmp_path / "reply.txt")["train"], schema=schema)
    assert [each.id for each in spec.training] == ["reply-1"]


def test_cross_validation_trains_on_them_and_scores_only_real_ones(real, generated, brief, tmp_path):
    corpus = dst.Corpus({"train": real[:4] + generated[:20]})
    settings = brief | {"epochs": 1, "use_dev": "no"}
    scores = dst.cross_validate(corpus, out=tmp_path, folds=2, preset="quick", **settings)
    assert scores.turns == sum(len(each.turns) for each in real[:4])
    assert RunFolder(tmp_path / "fold-1").read()["corpus"]["trained_on"]["generated"] == {"tracker": 20}


def test_self_training_keeps_the_surest_dialogues(trained, demo):
    logs = [
        dst.Dialogue(each.id, [replace(turn, state=None) for turn in each.turns]) for each in demo["dev"][:6]
    ]
    worst = {each.id: min(turn.state_confidence for turn in trained.tracker.track([each])) for each in logs}
    silver = trained.tracker.annotate(logs, share=0.5)["train"]
    assert {each.id for each in silver} == set(sorted(worst, key=worst.get)[3:])
    assert [turn.state for turn in silver[0].turns] == [
        each.predicted for each in trained.tracker.track(silver[:1])
    ]
