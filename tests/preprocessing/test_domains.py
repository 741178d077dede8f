from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.preprocessing.domains import pair_distance

PAIRS = st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abc")), min_size=1).map(Counter)


@given(PAIRS, PAIRS)
def test_the_pair_distance_is_the_share_that_two_counts_do_not_have_in_common(one, other):
    common = sum(min(one[pair] / one.total(), other[pair] / other.total()) for pair in one)
    assert pair_distance(one, other) == pytest.approx(100 * (1 - common), abs=1e-9)


def test_ids_that_carry_no_label_never_disagree(demo):
    table = dst.relabel(demo)
    assert table["id_label"].isna().all() and not table["disagrees"].any()


def test_relabelling_multiwoz(real_corpus):
    dev = dst.relabel(real_corpus("multiwoz20-heldout")).query("split == 'dev'").set_index("id")
    assert dev["label"].value_counts().to_dict() == {"MUL": 793, "SNG": 206}
    named = dev.loc[["SNG0327", "SNG1019", "PMUL4076", "MUL0706"]]
    assert named["label"].tolist() == ["MUL", "MUL", "SNG", "SNG"] and named["disagrees"].all()
    train = dst.relabel(real_corpus("multiwoz21-table")).query("split == 'train'")
    assert train["label"].value_counts().to_dict() == {"MUL": 5150, "SNG": 2738, "none": 16}
