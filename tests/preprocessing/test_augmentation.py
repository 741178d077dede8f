from random import Random

from hypothesis import given
from hypothesis import strategies as st

from dst_nb import Turn
from dst_nb.core.dialogues import Span
from dst_nb.core.text import normalise_state
from dst_nb.data.demo import simulate
from dst_nb.preprocessing.augmentation import (
    find_open_slots,
    random_phrases,
    swap_turn,
    swap_values,
    with_unseen_values,
)
from dst_nb.preprocessing.labels import Labeller, decode_labels
from dst_nb.preprocessing.schema import LabelRules, learn_schema


def assert_decodes(dialogue, labels):
    decoded = [normalise_state(state) for state in decode_labels(dialogue, labels)]
    assert decoded == [normalise_state(turn.state) for turn in dialogue.turns]


@given(st.integers())
def test_swapped_values_can_still_be_copied(demo, seed):
    random, rules = Random(seed), LabelRules()
    slots = ["cinema-film", "taxi-destination"]
    phrases = random_phrases(demo["train"][:60], slots, ["marble", "signal", "pepper"])
    swapped = swap_values(simulate("d", random, ["Storm", "The Heron"]), slots, phrases, random)
    labels = Labeller(learn_schema([swapped], rules), rules)(swapped)
    assert_decodes(swapped, labels)
    assert not any(turn[slot].gate == "value" for turn in labels for slot in slots if slot in turn)


def test_the_swapped_dev_of_sim_m_is_new_and_keeps_its_spans(real_corpus):
    corpus = real_corpus("sim-m")
    slots = find_open_slots(corpus["train"])
    assert slots == ["movie", "theatre_name"]
    swapped, rules = with_unseen_values(corpus["dev"], slots), LabelRules()
    assert len({dialogue.turns[-1].state.get("movie") for dialogue in swapped}) > 80
    labeller = Labeller(learn_schema(corpus["train"], rules), rules)
    for before, after in zip(corpus["dev"], swapped, strict=True):
        assert_decodes(after, labeller(after))
        assert [len(turn.spans) for turn in after.turns] == [len(turn.spans) for turn in before.turns]


@given(
    st.lists(st.sampled_from(["Storm", "Old Mill", "at", "10:30"]), min_size=1, max_size=6),
    st.integers(1, 20),
)
def test_spans_follow_their_words_through_a_swap(words, length):
    spans = []
    start = 0
    for word in words:
        spans.append(Span(word, "user", start, start + len(word)))
        start += len(word) + 1
    swaps = {"storm": "x" * length, "old mill": "Ely"}
    turn = swap_turn(Turn(user=" ".join(words), spans=tuple(spans)), swaps)
    expected = [swaps.get(word.lower(), word) for word in words]
    assert [turn.user[span.start : span.end] for span in turn.spans] == expected


def test_a_span_that_ends_inside_a_swapped_value_is_dropped():
    turn = Turn(user="the Old Mill", spans=(Span("age", "user", 4, 7),))
    assert swap_turn(turn, {"old mill": "Ritz"}).spans == ()
