"""Features and encoders, with the real tokenizers of each family."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoConfig, AutoModel, AutoTokenizer

import dst_nb as dst
from dst_nb.core.text import word_edges
from dst_nb.preprocessing.labels import Mention
from dst_nb.tracking.features import Featuriser, Tokenizer
from dst_nb.tracking.settings import TrackerSettings

FAMILIES = {
    "sentence-transformers/all-MiniLM-L6-v2": {"hidden_size": 24, "intermediate_size": 8},
    "FacebookAI/roberta-base": {"hidden_size": 24, "intermediate_size": 8},
    "FacebookAI/xlm-roberta-base": {"hidden_size": 12, "intermediate_size": 8},
    "distilbert/distilbert-base-uncased": {"dim": 24, "hidden_dim": 8},
    "sentence-transformers/all-mpnet-base-v2": {"hidden_size": 24, "intermediate_size": 8},
}


@pytest.fixture(scope="module", params=FAMILIES)
def family(request):
    return request.param


@pytest.fixture(scope="module")
def tokenizer(family):
    return Tokenizer(AutoTokenizer.from_pretrained(family))


def last_windows(tokenizer, turns, **settings):
    featuriser = Featuriser(tokenizer, TrackerSettings(**settings))
    return featuriser.turn(featuriser.tokenise(turns), len(turns) - 1)


def last_features(tokenizer, turns, **settings):
    return last_windows(tokenizer, turns, **settings)[0]


def test_lower_case_hides_the_capitals_from_the_encoder(tokenizer):
    typed, plain = ([dst.Turn(text, text)] for text in ("THAI Food", "thai food"))
    assert last_features(tokenizer, typed, lower_case=True).input == last_features(tokenizer, plain).input


@pytest.mark.parametrize("value", ["10:30", "King's Lynn", "Café Zoë", "北京", "pizza 🍕", "=1+1"])
@pytest.mark.parametrize(("before", "lower_case"), [("", False), ("go  to ", False), ("İİ İzmir ", True)])
def test_a_copied_value_comes_out_whole(tokenizer, before, lower_case, value):
    turns = [dst.Turn("Where?", f"{before}{value} please")]
    features = last_features(tokenizer, turns, lower_case=lower_case)
    mention = Mention(0, "user", len(before), len(before + value))
    logits = np.zeros((2, len(features.input.ids)), dtype=np.float32)
    logits[(0, 1), features.positions(mention)] = 9
    assert features.best_mention(*logits).text(turns) == value


@given(seed=st.integers(0, 2**32 - 1))
def test_any_logits_give_a_valid_span(tokenizer, seed):
    turns = [
        dst.Turn("", "unbelievably early, at 10:30"),
        dst.Turn("Stansted airport?", "no, Bishop's Stortford"),
    ]
    features = last_features(tokenizer, turns)
    mention = features.best_mention(*np.random.default_rng(seed).normal(size=(2, len(features.input.ids))))
    starts, ends = word_edges(turns[mention.turn].text(mention.speaker))
    assert mention.start < mention.end and mention.start in starts and mention.end in ends


def test_a_typed_separator_is_text(tokenizer):
    typed, plain = (last_features(tokenizer, [dst.Turn("a", text)]).input.ids for text in ("[SEP] </s>", "b"))
    assert typed.count(tokenizer.pretrained.sep_token_id) == plain.count(tokenizer.pretrained.sep_token_id)


def test_the_oldest_history_goes_first_then_the_longer_utterance(tokenizer):
    def words(turns):
        ids = last_features(tokenizer, turns, max_length=24, history_turns=None).input.ids
        assert len(ids) == 24
        return list(dict.fromkeys(tokenizer.pretrained.decode(ids, skip_special_tokens=True).split()))

    earlier = [dst.Turn("", "one " * 9), dst.Turn("two " * 30, "three")]
    assert words([*earlier, dst.Turn("four", "five")]) == ["five", "four", "three", "two"]
    assert words([*earlier, dst.Turn("four " * 30 + "end", "five six")]) == ["five", "six", "four"]


@given(
    user=st.integers(1, 90),
    system=st.integers(0, 90),
    max_length=st.integers(16, 48),
    history=st.sampled_from([0, 1]),
)
def test_every_phrase_of_a_long_turn_is_whole_in_some_window(tokenizer, user, system, max_length, history):
    turn = dst.Turn(" ".join(["two"] * system), " ".join(["one"] * user))
    windows = last_windows(tokenizer, [turn], max_length=max_length, history_turns=history)
    assert all(len(window.input.ids) <= max_length for window in windows)
    for speaker, words in (("user", user), ("system", system)):
        for word in range(words):
            two_words = Mention(0, speaker, 4 * word, 4 * min(words, word + 2) - 1)
            assert any(window.positions(two_words) for window in windows)


def test_each_family_trains_saves_and_loads(family, tokenizer, small_corpus, brief, tmp_path):
    config = AutoConfig.from_pretrained(family, num_hidden_layers=1, **FAMILIES[family])
    AutoModel.from_config(config).save_pretrained(tmp_path / "encoder")
    tokenizer.pretrained.save_pretrained(tmp_path / "encoder")
    run = dst.train(
        small_corpus, out=tmp_path / "run", **brief | {"encoder": tmp_path / "encoder", "value_swap": 0}
    )
    assert run.evaluate("dev").jga == run.result["dev_jga"]
    assert run.tracker._predictor.tokenizer(["a 北京 [SEP]"])[0].ids == tokenizer(["a 北京 [SEP]"])[0].ids


def test_the_backend_is_only_read_once_it_is_configured(tokenizer, monkeypatch):
    class ReadOnly:
        __slots__ = ()
        encode_batch = staticmethod(tokenizer.backend.encode_batch)

    texts = ["a long enough sentence " * 40] * 8
    expected = tokenizer(texts)
    monkeypatch.setattr(tokenizer, "backend", ReadOnly())
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(tokenizer, [texts] * 8)) == [expected] * 8
