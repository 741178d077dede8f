import json
import shutil
from dataclasses import replace

import pytest
import sacrebleu
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

import dst_nb as dst
from dst_nb.metrics.bleu import best_constant, bleu
from dst_nb.models.generator import Vocabulary, learn_tokenizer
from dst_nb.preprocessing.domains import label_of
from dst_nb.training.generator import GENERATOR
from dst_nb.training.kinds import make_spec
from dst_nb.training.tracker import TRACKER

TINY = {"layers": 1, "width": 32, "feed_forward": 32, "max_length": 32, "max_reply_length": 8}
TINY |= {"epochs": 2, "epoch_steps": 3, "batch_size": 8}


def weights(run):
    return load_file(run.path / "model" / "model.safetensors")


def same_weights(one, other):
    return all(torch.equal(weight, weights(other)[name]) for name, weight in weights(one).items())


@pytest.fixture(scope="module")
def fluent(tmp_path_factory):
    """A generator that has learnt something of the demo corpus."""
    size = {"layers": 1, "width": 64, "max_length": 40, "max_reply_length": 24, "epoch_steps": 400}
    out = tmp_path_factory.mktemp("fluent")
    return dst.train_generator("demo", out=out, preset="quick", dev_dialogues=10, progress=False, **size)


def test_alpha_0_is_the_plain_model(small_corpus, tmp_path, monkeypatch):
    def train(name, **more):
        return dst.train_generator(
            small_corpus, out=tmp_path / name, max_gradient_norm=0.01, progress=False, **TINY | more
        )

    watched, weighted = train("watched"), train("weighted", alpha=0.1)
    monkeypatch.setattr("dst_nb.models.discriminator.Discriminator", lambda *_: None)
    plain = train("plain")
    assert plain.result["discriminator_accuracy"] is None and watched.result["discriminator_accuracy"] > 0
    assert same_weights(watched, plain) and watched.history["loss"].equals(plain.history["loss"])
    assert not same_weights(weighted, plain)


def test_the_reversal_flips_the_encoders_gradient_and_no_other(small_corpus):
    def gradients(**more):
        exact = TINY | more | {"precision": "fp32"}  # gradients rounded to bf16 do not add up
        trainer = GENERATOR.build(make_spec(GENERATOR, small_corpus, "default", exact), None).trainer
        trainer.network.eval()
        trainer.phases[0].main.loss(trainer.phases[0].main.batch(0)).backward()
        return {name: weight.grad for name, weight in trainer.network.named_parameters()}

    plain, joint, reversed_ = gradients(), gradients(alpha=0.5, discriminator="joint"), gradients(alpha=0.5)
    doubled, name = gradients(alpha=1.0), "generator.model.encoder.layers.0.fc1.weight"
    assert (added := joint[name] - plain[name]).abs().max() > 1e-3
    assert torch.allclose(reversed_[name] - plain[name], -added, atol=1e-5)
    assert torch.allclose(doubled[name] - plain[name], -2 * added, atol=1e-5)
    for name in ("discriminator.layers.0.weight", "generator.model.decoder.layers.0.fc1.weight"):
        assert (
            plain[name].any()
            and torch.equal(joint[name], plain[name])
            and torch.equal(reversed_[name], plain[name])
        )


def test_it_uses_its_input_and_its_bleu_is_sacrebleus(fluent):
    scores = fluent.evaluate("test", progress=False)
    assert scores.bleu > scores.bleu_constant and scores.bleu > 2 * scores.bleu_other_history
    rows = [json.loads(line) for line in (fluent.path / "replies" / "test.jsonl").read_text().splitlines()]
    labels = dst.relabel("demo").set_index("id")["label"]
    for kinds, ours in (
        (["SNG"], scores.bleu_sng),
        (["MUL"], scores.bleu_mul),
        (["SNG", "MUL", "none"], scores.bleu),
    ):
        generated, real = (
            [row[key] for row in rows if labels[row["dialogue_id"]] in kinds] for key in ("generated", "real")
        )
        assert ours == sacrebleu.corpus_bleu(generated, [real], lowercase=True).score
    assert sum(group["turns"] for group in scores.by_domains) == scores.turns == len(rows)


def test_a_moved_generator_answers_from_the_history_alone_as_it_did_in_a_batch(fluent, demo, tmp_path, cli):
    fluent.evaluate("test", progress=False)
    rows = map(json.loads, (fluent.path / "replies" / "test.jsonl").read_text().splitlines())
    batched = {(row["dialogue_id"], row["turn"]): row["generated"] for row in rows}
    generator = dst.Generator.load(shutil.copytree(fluent.path / "model", tmp_path / "moved"))
    for dialogue in demo["test"][:4]:
        said = [text for turn in dialogue.turns[:2] for text in (turn.system, turn.user)]
        assert generator.reply(said) == batched[dialogue.id, 1] != ""
    generator._model.transformer.generation_config.use_cache = False
    assert generator.reply(replace(dialogue, turns=dialogue.turns[:2])) == batched[dialogue.id, 1]
    assert cli("reply", "moved", *said)[:2] == (0, batched[dialogue.id, 1] + "\n")
    for wrong in ("  ", [], [1], None):
        with pytest.raises(dst.DstError):
            generator.reply(wrong)


def test_an_interrupted_generator_resumes_to_the_same_result(small_corpus, tmp_path, cut_off):
    settings = TINY | {"alpha": 0.1, "progress": False}
    with cut_off():
        dst.train_generator(small_corpus, out=tmp_path / "broken", **settings)
    resumed, whole = (
        dst.train_generator(small_corpus, out=tmp_path / name, **settings) for name in ("broken", "whole")
    )
    assert resumed.history.equals(whole.history) and same_weights(resumed, whole)


def test_a_generator_is_not_taken_for_a_tracker(fluent, trained):
    for wrong in (dst.Run, dst.Tracker.load, dst.score, lambda path: dst.train("demo", out=path)):
        with pytest.raises(dst.DstError, match="generator"):
            wrong(fluent.path)
    with pytest.raises(dst.DstError, match="holds a tracker"):
        dst.Generator.load(trained.path)


def test_a_pretrained_model_and_dialogues_without_states(tmp_path, demo, cli):
    from transformers import AutoTokenizer, T5Config, T5ForConditionalGeneration

    tokenizer = AutoTokenizer.from_pretrained("google-t5/t5-small")
    config = T5Config(
        vocab_size=len(tokenizer),
        d_model=16,
        d_kv=8,
        d_ff=16,
        num_layers=1,
        num_heads=2,
        decoder_start_token_id=0,
    )
    for part in (tokenizer, T5ForConditionalGeneration(config)):
        part.save_pretrained(tmp_path / "t5")
    plain = [
        replace(each, turns=[dst.Turn(turn.system, turn.user) for turn in each.turns])
        for each in demo["train"][:3]
    ]
    dst.save_corpus(dst.Corpus({"train": plain[:2], "dev": plain[2:]}), "plain.jsonl")
    changes = ["--set", "pretrained=t5", "--set", "epoch_steps=2", "--set", "max_reply_length=4"]
    assert (
        cli("train", "plain.jsonl", "--model", "generator", "--epochs", 1, "--out", "run", *changes)[0] == 0
    )
    scores = json.loads(cli("evaluate", "run", "--json")[1])
    assert scores["bleu_mul"] is None and scores["bleu"] == dst.GeneratorRun("run").result["dev_bleu"]
    assert cli("report", "run")[0] == 0


@pytest.mark.parametrize("regime", ["SNG", "SNG+RS", "SNG+MUL"])
def test_a_regime_trains_on_its_own_dialogues_for_the_same_updates(demo, regime):
    changes = {"regime": regime, "k": 2, "train_share": 0.2}
    spec = make_spec(GENERATOR, demo, "default", TINY | changes)
    assert spec.training == make_spec(TRACKER, demo, "quick", changes).training
    real = make_spec(TRACKER, demo, "quick", {"train_share": 0.2}).training
    singles = [each for each in real if label_of(each) == "SNG"]
    assert (
        len(spec.training) == {"SNG": len(singles), "SNG+RS": 3 * len(singles), "SNG+MUL": len(real)}[regime]
    )
    sources = {
        origin.dialogue for each in spec.training for turn in each.turns for origin in turn.source.values()
    }
    assert sources <= {each.id for each in singles}
    assert GENERATOR.build(spec, None).trainer.phases[0].steps == 6


@pytest.fixture(scope="module")
def tokenizer(demo):
    return learn_tokenizer(demo["train"][:20], 400)


@given(
    st.lists(st.text(max_size=20) | st.sampled_from(["<user>", "</s>"]), min_size=1, max_size=6),
    st.integers(2, 40),
)
def test_a_short_history_is_the_newest_part_of_the_whole(tokenizer, texts, length):
    whole, short = Vocabulary(tokenizer, 10_000, 8), Vocabulary(tokenizer, length, 8)
    said = [("user", subwords) for subwords in whole.split(texts)]
    *everything, _ = whole.history(said, len(said)).ids
    assert short.history(said, len(said)).ids == [*everything[: length - 1], tokenizer.eos_token_id]
    assert everything.count(tokenizer.convert_tokens_to_ids("<user>")) == sum(
        bool(text.strip()) for text in texts
    )


@given(
    st.lists(
        st.lists(st.sampled_from(["a", "B", "b", "c."]), min_size=1, max_size=7).map(" ".join),
        min_size=1,
        max_size=6,
    )
)
def test_no_real_reply_is_a_better_constant(real):
    scores = [bleu([text] * len(real), real) for text in (best_constant(real), *real)]
    assert scores[0] == pytest.approx(max(scores))
