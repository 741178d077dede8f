"""The `paper` preset is the recipe of TripPy's own code. The counts on sim-M are those of that code."""

from collections import Counter
from random import Random

import pytest
import torch

import dst_nb as dst
from dst_nb.core.dialogues import Span
from dst_nb.core.text import normalise
from dst_nb.models.encoder import tiny_tokenizer
from dst_nb.preprocessing.labels import GATES, Labeller, decode_labels
from dst_nb.preprocessing.schema import learn_schema
from dst_nb.tracking.examples import NO_TARGET, hide_values, turn_examples
from dst_nb.tracking.features import Featuriser, Tokenizer
from dst_nb.training.tracker import TRACKER, new_model
from dst_nb.training.trainer import shuffled_batches


def prepared(corpus, dialogues):
    """The preset's settings, schema and examples, with room for the whole history."""
    settings = TRACKER.settings("paper", {"max_length": 10_000}, corpus)
    schema = learn_schema(dialogues, settings)
    made = turn_examples(Featuriser(Tokenizer(tiny_tokenizer()), settings), schema, dialogues)
    return settings, schema, [windows[0] for turns in made for windows in turns]


def says(turn, speaker, slot):
    spans = [span for span in turn.spans if (span.speaker, span.slot) == (speaker, slot)]
    return any(turn.text(speaker)[span.start : span.end] == turn.state.get(slot) for span in spans)


def test_sim_m_has_the_references_labels(real_corpus):
    corpus = real_corpus("sim-m")
    settings, schema, examples = prepared(corpus, corpus["train"])
    assert not (settings.value_gate or settings.refer_gate or any(schema.sources.values()))
    targets = [(slot, target) for each in examples for slot, target in each.targets.items()]
    spans = Counter(slot for slot, target in targets if target.start != NO_TARGET)
    gates = Counter(GATES[target.gate] for _, target in targets)
    # We also find two mentions that the corpus does not annotate.
    assert spans["movie"] == 1722 and 7429 <= spans.total() <= 7429 + 2
    assert (gates["span"], gates["dontcare"]) == (2053 + 2, 33)

    # The reference also labels `inform` where the system turns the gold value down ("no tickets for 1 pm"),
    # and then copies gold. Copying the offer there would give the wrong value.
    turns = [turn for dialogue in corpus["train"] for turn in dialogue.turns]
    named = [
        turn.informed.get(slot) == turn.state[slot]
        for turn in turns
        for slot in turn.state
        if says(turn, "system", slot) and not says(turn, "user", slot)
    ]
    assert (len(named), sum(named), gates["inform"]) == (1626, 1490, 1490)


@pytest.mark.parametrize(
    ("name", "split", "reachable"), [("woz2", "train", 99), ("multiwoz21-heldout", "dev", 90)]
)
def test_other_corpora_follow_the_same_rules(real_corpus, name, split, reachable):
    dialogues = real_corpus(name)[split][:200]
    settings, schema, examples = prepared(dst.Corpus({"train": dialogues}), dialogues)
    has_acts = name != "woz2"
    assert settings.value_gate and settings.refer_gate == has_acts  # the value gate stands in for variants
    labeller = Labeller(schema, settings)
    examples = iter(examples)
    seen = Counter()
    for dialogue in dialogues:
        labels = labeller(dialogue)
        said = set()
        before = {}
        for turn, own, state in zip(dialogue.turns, labels, decode_labels(dialogue, labels), strict=True):
            targets = next(examples).targets
            assert all(targets[slot].start != NO_TARGET for slot in said)
            said |= {s for s, each in own.items() if each.gate == "span" and each.mention.speaker == "user"}
            seen.update(each.gate for slot, each in own.items() if before.get(slot) == turn.state.get(slot))
            gold, decoded = ({s: normalise(v, s) for s, v in each.items()} for each in (turn.state, state))
            seen.update(turns=1, right=gold == decoded)
            before = turn.state
    assert seen["span"] > 0 and (seen["inform"] > 0) == has_acts  # repeats of a value that has not changed
    assert 100 * seen["right"] / seen["turns"] > reachable


def booking():
    spans = (Span("film", "system", 3, 16), Span("film", "system", 21, 27))
    turns = [
        dst.Turn("", "tickets for harbour", {"film": "harbour"}, {}),
        dst.Turn("no zorblax quine and piano3", "fine", {"film": "harbour"}, {}, spans),
    ]
    return [dst.Dialogue("d", turns)]


def test_the_system_s_values_are_one_unknown_token_a_word_and_the_history_is_a_target():
    _, _, (_, example) = prepared(dst.Corpus({"train": booking()}), booking())
    tokens = tiny_tokenizer().convert_ids_to_tokens
    assert tokens(example.input.ids)[3:9] == ["no", "[UNK]", "[UNK]", "and", "[UNK]", "[SEP]"]
    gate, start, end, *_ = example.targets["film"]
    assert GATES[gate] == "none" and tokens(example.input.ids[start : end + 1]) == ["harbour"]
    hidden = hide_values(example, 1.0, tiny_tokenizer().unk_token_id, Random(0))
    assert "harbour" not in tokens(hidden.input.ids) and "tickets" in tokens(hidden.input.ids)


def test_the_pooler_is_the_encoder_s_own_and_is_saved(tiny_encoder, small_corpus, tmp_path):
    from transformers import AutoModel

    settings = TRACKER.settings("paper", {"encoder": tiny_encoder, "precision": "fp32"}, small_corpus)
    encoder = new_model(settings, small_corpus["train"]).network.encoder.eval()
    ids = torch.tensor([[2, 50, 60, 3]])
    ours = encoder.pool(encoder(ids, torch.ones_like(ids), torch.zeros_like(ids)))
    assert torch.allclose(ours, AutoModel.from_pretrained(tiny_encoder)(ids).pooler_output, atol=1e-6)
    run = dst.train(
        small_corpus, out=tmp_path, preset="paper", encoder=tiny_encoder, epochs=1, progress=False
    )
    assert run.evaluate("dev", progress=False).jga == run.result["dev_jga"]


def test_free_batches_mix_lengths():
    def spread(group_by_length):
        batches = shuffled_batches(range(400), 20, Random(0), 20 if group_by_length else 1)
        assert sorted(number for batch in batches for number in batch) == list(range(400))
        return min(max(batch) - min(batch) for batch in batches)

    assert spread(True) == 19 and spread(False) > 200
