import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.core.text import find_mentions, normalise, word_edges
from dst_nb.metrics.bleu import bleu

SLOTS = st.sampled_from(["", "train-leaveat", "hotel-type", "hotel-parking"])
TEXTS = st.text() | st.text("0123456789:. apmAPM'-\u00a0\u0301\u00df\u0130")


@settings(max_examples=1000)
@given(TEXTS, SLOTS)
def test_normalising_twice_changes_nothing(text, slot):
    assert normalise(normalise(text, slot), slot) == normalise(text, slot)


@pytest.mark.parametrize(
    ("slot", "written", "normal"),
    [
        ("name", "Guest  House", "guest house"),
        ("name", "Cafe\u0301", "caf\u00e9"),
        ("area", "do n't care", "dontcare"),
        ("area", "Not Mentioned", ""),
        ("taxi-leaveat", "5:30 pm", "17:30"),
        ("taxi-leaveat", "12 a.m.", "00:00"),
        ("taxi-leaveat", "9:15", "09:15"),
        ("taxi-leaveat", "10", "10"),
        ("time", "6 pm", "6 pm"),
        ("price", "2.50", "2.50"),
        ("hotel-parking", "True", "yes"),
        ("hotel-type", "True", "hotel"),
        ("hotel-type", "false", "guesthouse"),
        ("type", "true", "true"),
        ("hotel-parking", "free", "free"),
        ("admission", "free", "free"),
    ],
)
def test_normal_forms(slot, written, normal):
    assert normalise(written, slot) == normal


@given(st.lists(st.text("abÉé北1:'", min_size=1, max_size=4), min_size=1, max_size=6), st.data())
def test_whole_words_are_found_and_every_find_is_the_value(words, data):
    text, value = " ".join(words), data.draw(st.sampled_from(words))
    found = [text[start:end] for start, end in find_mentions(text, value)]
    assert value in found
    assert {normalise(each) for each in found} == {normalise(value)}


@given(st.text(st.sampled_from("aB1 2:.,_-'\t\n\x1c")), st.data())
def test_the_ascii_shortcut_finds_what_the_general_pattern_finds(text, data):
    value = text[data.draw(st.integers(0, len(text))) :][:4]
    general = f"{text} \u00df"  # one letter outside ASCII turns the shortcut off
    assert find_mentions(text, value) == find_mentions(general, value)
    assert word_edges(text)[0] == word_edges(general)[0] - {len(text) + 1}


def test_words_are_found_in_scripts_without_spaces():
    sets = [
        {"a": [dst.Dialogue("d", [dst.Turn(user=text)])]} for text in ("明天早上去机场", "明天早上去车站")
    ]
    assert dst.ngram_overlap(train=sets[0], evaluate=sets[1])["unseen"][0] == 50
    for reply in ("明天早上去机场", "あしたのあさにいきます", "ไปสนามบินพรุ่งนี้"):
        assert bleu([reply], [reply]) == pytest.approx(100)
