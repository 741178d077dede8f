from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.core.dialogues import Span, fingerprint, in_groups, sample_of


def test_users_text_stays_text_in_html():
    text = "<script>$x_{</script>"
    dialogue = dst.Dialogue(text, [dst.Turn(text, text, {text: text})], closing=text)
    corpus = dst.Corpus({"train": [dialogue]}, text)
    for shown in (dialogue, corpus, dst.describe(corpus)):
        assert "<script>" not in shown._repr_html_() and "&lt;script&gt;" in shown._repr_html_()


def test_a_missing_or_unknown_split_is_named(demo):
    with pytest.raises(dst.DstError, match="dev split of corpus is empty"):
        dst.Corpus({"train": demo["train"], "dev": []})["dev"]
    with pytest.raises(dst.DstError, match="Unknown split 'tset'"):
        demo["tset"]
    with pytest.raises(dst.DstError, match="Unknown split 'valid'"):
        dst.Corpus({"valid": demo["dev"]})


def dialogues_of(lengths):
    return [dst.Dialogue(f"d{number}", [dst.Turn()] * length) for number, length in enumerate(lengths)]


@given(st.integers(0, 30), st.integers(0, 40))
def test_a_sample_keeps_the_order_and_lies_inside_a_larger_one(size, count):
    dialogues = dialogues_of([1] * size)
    sample = sample_of(dialogues, count)
    assert len(sample) == min(size, count)
    assert sample == [dialogue for dialogue in sample_of(dialogues, count + 1) if dialogue in sample]
    assert sample_of(dialogues, None) == dialogues


@given(st.lists(st.integers(1, 9)), st.integers(1, 20))
def test_groups_hold_every_dialogue_and_close_as_soon_as_they_are_full(lengths, turns):
    dialogues = dialogues_of(lengths)
    groups = list(in_groups(dialogues, turns))
    assert [dialogue for group in groups for dialogue in group] == dialogues
    sizes = [[len(dialogue.turns) for dialogue in group] for group in groups]
    assert all(sum(group[:-1]) < turns for group in sizes)
    assert all(sum(group) >= turns for group in sizes[:-1])


@pytest.mark.parametrize(
    "change",
    [
        {"system": "Where?"},
        {"user": "South"},
        {"state": None},
        {"informed": {}},
        {"spans": (Span("area", "user", 0, 5),)},
        {"accepted": {"area": ("northern",)}},
    ],
)
def test_the_fingerprint_notices_each_field_that_a_tracker_reads(change):
    turn = dst.Turn(user="North", state={})
    changed = dst.Dialogue("d", [replace(turn, **change)])
    assert fingerprint([dst.Dialogue("d", [turn])]) != fingerprint([changed])


def test_a_slot_cannot_take_the_name_of_a_tables_column():
    corpus = dst.Corpus({"train": [dst.Dialogue("d", [dst.Turn(state={"User": "Ada"})])]})
    with pytest.raises(dst.DstError, match="slot called User"):
        corpus.to_frame()
