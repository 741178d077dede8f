"""The readers and the labels against the known counts of the public corpora."""

import pytest

import dst_nb as dst
from dst_nb.core.dialogues import fingerprint, has_acts
from dst_nb.core.text import normalise_state
from dst_nb.data.reading import MULTIWOZ_SLOTS
from dst_nb.metrics.description import label_ceiling, oov_rates
from dst_nb.preprocessing.augmentation import slots_to_swap
from dst_nb.preprocessing.labels import Labeller
from dst_nb.preprocessing.schema import learn_schema
from dst_nb.training.tracker import TRACKER

HELD_OUT = {"dev": (999, 7365), "test": (1000, 7372)}


@pytest.mark.parametrize(
    ("name", "sizes", "slots", "acts"),
    [
        ("sim-m", {"train": (384, 1973), "dev": (120, 627), "test": (264, 1364)}, 5, True),
        ("sim-r", {"train": (1116, 6175), "dev": (349, 1489), "test": (775, 3436)}, 9, True),
        ("woz2", {"train": (600, 2536), "dev": (200, 830), "test": (400, 1646)}, 3, False),
        ("multiwoz21-table", {"train": (7904, 54984), "dev": (1000, 7371), "test": (999, 7368)}, 30, False),
        ("multiwoz21-heldout", HELD_OUT, 30, True),
        ("multiwoz20-heldout", HELD_OUT, 30, True),
    ],
)
def test_counts(real_corpus, name, sizes, slots, acts):
    corpus = real_corpus(name)
    assert {split: tuple(size.values()) for split, size in corpus.sizes().items()} == sizes
    assert (len(corpus.slots), has_acts(corpus["dev"])) == (slots, acts)


@pytest.mark.parametrize(
    ("name", "least"), [("sim-m", 99.5), ("sim-r", 99.5), ("woz2", 99), ("multiwoz21-table", 97)]
)
def test_decoding_the_labels_gives_the_states_back(real_corpus, name, least):
    corpus = real_corpus(name)
    rules = TRACKER.settings("default", {}, corpus)
    assert label_ceiling(corpus["test"], Labeller(learn_schema(corpus["train"], rules), rules)) >= least


@pytest.mark.parametrize(
    ("name", "slot", "by_value", "by_turn"),
    [("sim-m", "movie", 100, 100), ("sim-r", "restaurant_name", 39, 20)],
)
def test_oov_rates(real_corpus, name, slot, by_value, by_turn):
    corpus = real_corpus(name)
    rates = oov_rates(corpus["train"], corpus["test"], [slot]).loc[slot]
    assert (round(rates["oov_by_value"]), round(rates["oov_by_turn"])) == (by_value, by_turn)


def test_the_table_decodes_to_nearly_the_native_gold(real_corpus):
    table, native = real_corpus("multiwoz21-table"), real_corpus("multiwoz21-heldout")
    assert set(table.slots) == set(native.slots) == MULTIWOZ_SLOTS
    others = {dialogue.id: dialogue for dialogue in native["test"]}
    same = [
        normalise_state(ours.state) == normalise_state(theirs.state)
        for dialogue in table["test"]
        for ours, theirs in zip(dialogue.turns, others[dialogue.id].turns, strict=True)
    ]
    assert 0.93 < sum(same) / len(same) < 0.96


def test_the_official_multiwoz_layout(real_data):
    if not (folder := real_data / "layouts" / "multiwoz21").exists():
        pytest.skip("needs the sample of data.json in layouts/multiwoz21")
    with pytest.warns(dst.DstWarning, match="ids in a split list but not in the data: 1,99") as caught:
        corpus = dst.load_corpus(folder)
    assert len(caught) == 1
    assert sum(len(corpus[split]) for split in corpus) == 5
    assert "PMUL1635" in [dialogue.id for dialogue in corpus["dev"]]


def test_export_loses_nothing(real_corpus, tmp_path):
    dst.save_corpus(real_corpus("sim-m"), tmp_path / "sim.jsonl")
    assert dst.load_corpus(tmp_path / "sim.jsonl").splits == real_corpus("sim-m").splits


@pytest.mark.parametrize(("name", "slots"), [("sim-m", ["movie", "theatre_name"]), ("woz2", [])])
def test_training_swaps_titles_and_not_cuisines(real_corpus, name, slots):
    assert slots_to_swap(real_corpus(name)["train"]) == slots


FINGERPRINTS = {
    "sim-m": {"train": "97b6f5031aaa", "dev": "87069e1eb277", "test": "f449fa03701e"},
    "sim-r": {"train": "5a209ca88149", "dev": "81fedf018c4a", "test": "33df393ff603"},
    "woz2": {"train": "cd8c6bddfd64", "dev": "062b6c38a9c1", "test": "5628cdec0309"},
    "multiwoz21-table": {"train": "94e86eaca484", "dev": "949af3fec7c9", "test": "8ef6cbf64c04"},
    "multiwoz21-heldout": {"dev": "afa4a4474a6e", "test": "8e0d1e0b7011"},
    "multiwoz20-heldout": {"dev": "19439cf9cf0c", "test": "a2219765bc3e"},
}


@pytest.mark.parametrize("name", FINGERPRINTS)
def test_the_benchmarks_keep_their_fingerprints(real_corpus, name):
    corpus = real_corpus(name)
    assert {split: fingerprint(corpus[split])[:12] for split in corpus} == FINGERPRINTS[name]
