"""Training a tracker, on the demo corpus and on what users bring."""

import json
import shutil
import warnings

import pytest
import torch

import dst_nb as dst
from dst_nb.core.migrations import migrate
from dst_nb.metrics.predictions import Decision, Prediction
from dst_nb.metrics.scores import score_predictions
from dst_nb.training.tracker import TRACKER, new_model


def test_training_learns_and_the_saved_tracker_is_the_best_epoch(trained):
    dev = trained.history["dev_jga"].dropna()
    assert trained.evaluate("dev").jga == dev.max() == trained.result["dev_jga"]
    assert dev.max() > dev.iloc[0] + 15


def test_whoever_can_read_a_run_can_read_its_weights(trained):
    assert (trained.path / "model" / "model.safetensors").stat().st_mode == (
        trained.path / "run.json"
    ).stat().st_mode


def test_saved_predictions_give_the_runs_scores(trained):
    scores, saved = trained.evaluate("test"), []
    for line in (trained.path / "predictions" / "test.jsonl").read_text().splitlines():
        record = json.loads(line)
        record.pop("turns_in_file", None)
        updates = {slot: Decision(**decision) for slot, decision in record.pop("updates").items()}
        saved.append(Prediction(**record, updates=updates))
    assert score_predictions(saved, trained.tracker.slots, scores.title).to_dict() == scores.to_dict()
    assert json.loads((trained.path / "scores" / "test.json").read_text())["jga"] == scores.jga


def test_a_small_corpus_gets_enough_updates(small_corpus, tiny_encoder, tmp_path):
    run = dst.train(
        small_corpus, out=tmp_path, encoder=tiny_encoder, epochs=1, train_share=0.1, progress=False
    )
    assert len(run.history) >= 40


def test_the_test_split_has_no_part_in_training(small_corpus, brief, tmp_path):
    odd = dst.Dialogue("odd", [dst.Turn(user="zebra", state={"animal": "zebra"})])
    first = dst.train(small_corpus, out=tmp_path / "first", **brief)
    second = dst.train(dst.Corpus(small_corpus.splits | {"test": [odd]}), out=tmp_path / "second", **brief)
    assert first.history.equals(second.history)
    with pytest.warns(dst.DstWarning, match="never came up in training.* count as wrong: animal"):
        assert second.evaluate("test").jga == 0


def test_bf16_follows_fp32(small_corpus, brief, tmp_path):
    losses = [
        dst.train(small_corpus, out=tmp_path / precision, precision=precision, **brief)
        .history["loss"]
        .tolist()
        for precision in ("fp32", "bf16")
    ]
    assert losses[0] != losses[1] and losses[0] == pytest.approx(losses[1], rel=0.02)


def test_native_multiwoz_with_acts_trains(real_corpus, brief, tmp_path):
    native = real_corpus("multiwoz21-heldout")
    corpus = dst.Corpus({"train": native["dev"][:150], "dev": native["dev"][150:170]})
    corpus.gold = native.gold
    run = dst.train(corpus, out=tmp_path, learning_rate=2e-3, **brief)
    first, second = run.history.groupby("epoch")["loss"].mean()
    assert second < 0.9 * first
    labels = {made.label for each in run.tracker.track(corpus["train"]) for made in each.updates.values()}
    assert labels >= {"span", "inform", "refer", "value", "dontcare", "clear"}

    table = real_corpus("multiwoz21-table")
    mixed = dst.Corpus({"test": table["test"][:3]})
    mixed.gold = table.gold
    with pytest.warns(dst.DstWarning, match="native labels and is scored on the DST-STAR table's"):
        run.evaluate(corpus=mixed)


def test_a_corpus_with_other_slots_is_refused(trained):
    other = dst.Corpus({"test": [dst.Dialogue("d", [dst.Turn(user="x", state={"colour": "red"})])]})
    with pytest.raises(dst.DstError, match="slots that this tracker lacks: colour"):
        trained.evaluate(corpus=other)


@pytest.mark.parametrize("scheme", ["itft", "mtl"])
def test_an_own_task_is_learnt_and_recorded(small_corpus, brief, tmp_path, scheme):
    (tmp_path / "Mood.tsv").write_text("id\ttext\tlabel\n" + "1\tthat is good\tyes\n2\tno thanks\tno\n" * 100)
    settings = {
        "aux": tmp_path / "Mood.tsv",
        "scheme": scheme,
        "learning_rate": 3e-3,
        "itft_learning_rate": 3e-3,
    }
    run = dst.train(small_corpus, out=tmp_path / "run", **brief | settings | {"min_epoch_steps": 25})
    assert run.history["aux_score"].max() == 100 and "Mood.tsv (180 rows)" in repr(run)


def two_slots(texts):
    turns = [dst.Turn(user=f"{before}{name}{after}", state={"place": name}) for before, name, after in texts]
    dialogues = [dst.Dialogue(str(number), [turn]) for number, turn in enumerate(turns)]
    return dst.Corpus({"train": dialogues})


def test_init_from_takes_the_encoder_and_not_the_slots(trained, tmp_path):
    corpus = two_slots([("to ", "paris", ""), ("to ", "rome", " please")])
    settings = TRACKER.settings("quick", {"init_from": trained}, corpus)
    network = new_model(settings, corpus["train"]).network
    source = dst.Tracker.load(trained, device="cpu")._predictor.network.encoder.state_dict()
    assert network.schema.slots == ["place"] and settings.encoder == trained.settings["encoder"]
    assert all(torch.equal(weight, source[name]) for name, weight in network.encoder.state_dict().items())

    brief = {"out": tmp_path / "run", "epochs": 1, "min_epoch_steps": 0, "progress": False}
    assert dst.train(corpus, init_from=trained, **brief).tracker.slots == ["place"]
    with pytest.raises(dst.DstError, match="holds another run: init_from"):
        dst.train(corpus, encoder=settings.encoder, **brief)
    for changes, cause in [
        ({"init_from": tmp_path}, "not a run folder"),
        ({"init_from": trained, "encoder": "other"}, "leave `encoder` out"),
    ]:
        with pytest.raises(dst.DstError, match=cause):
            dst.train(corpus, **brief | changes)


def test_copied_spans_come_out_whole_in_any_script(tmp_path):
    from transformers import AutoTokenizer, RobertaConfig, RobertaModel

    tokenizer = AutoTokenizer.from_pretrained("FacebookAI/roberta-base")  # it splits these into bytes
    tokenizer.save_pretrained(tmp_path / "encoder")
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        RobertaModel(RobertaConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained(tmp_path / "encoder")
    names = ["<script>", "$x_{", "=1+1", "Caf\u00e9 Zo\u00eb", "\U0001f37f\U0001f44d\U0001f3fd"]
    corpus = two_slots(
        [("\u6211\u60f3\u53bb", "\u5317\u4eac", "\u5403\u996d"), *(("to ", name, " now") for name in names)]
    )
    settings = {
        "epochs": 3,
        "learning_rate": 5e-3,
        "head_learning_rate": 1e-2,
        "value_gate": False,
        "use_dev": "no",
    }
    run = dst.train(corpus, out=tmp_path / "run", encoder=tmp_path / "encoder", progress=False, **settings)
    assert [each.predicted["place"] for each in run.tracker.track(corpus["train"])] == [
        "\u5317\u4eac",
        *names,
    ]


def test_a_tracker_learns_from_values_that_all_come_late(tiny_encoder, tmp_path):
    days = ["monday", "tuesday", "friday", "sunday"]
    turns = [
        dst.Turn(user="ok " * filler + f"on {day}", state={"day": day}) for day in days for filler in (20, 25)
    ]
    dialogues = [dst.Dialogue(str(number), [turn]) for number, turn in enumerate(turns)]
    settings = {
        "encoder": tiny_encoder,
        "max_length": 16,
        "epochs": 2,
        "learning_rate": 3e-3,
        "head_learning_rate": 1e-2,
    }
    run = dst.train(dst.Corpus({"train": dialogues}), out=tmp_path, use_dev="no", progress=False, **settings)
    assert run.evaluate("train", progress=False).jga == 100


def test_a_value_late_in_a_long_utterance_is_found_or_the_cut_is_counted(trained, tmp_path):
    text = "Okay, thanks. " * 70 + "I need cinema tickets on Friday."
    dialogue = dst.Dialogue("long", [dst.Turn(user=text)])
    with warnings.catch_warnings(action="error"):
        (prediction,) = trained.tracker.track([dialogue])
        assert trained.tracker.conversation().update(text) == prediction.predicted
    assert "friday" in map(str.lower, prediction.predicted.values())

    copied = shutil.copytree(trained.path / "model", tmp_path / "copied")
    record = json.loads((copied / "tracker.json").read_text())
    record["settings"]["long_utterances"] = "cut"
    (copied / "tracker.json").write_text(json.dumps(record))
    old = dst.Tracker.load(copied)
    with pytest.warns(dst.DstWarning, match=r"180 subwords.*: 1 \(long turn 0\)"):
        assert "friday" not in map(str.lower, old.track([dialogue])[0].predicted.values())
    with pytest.warns(dst.DstWarning, match="180 subwords"):
        old.conversation().update(text)


@pytest.mark.parametrize("lower", [True, False])
def test_a_cased_encoder_reads_lower_case_if_it_was_trained_on_it(brief, tmp_path, lower):
    from transformers import BertTokenizer

    encoder = shutil.copytree(brief["encoder"], tmp_path / "cased")
    vocabulary = BertTokenizer.from_pretrained(encoder).get_vocab()
    BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(encoder)
    turn = dst.Turn("", "tickets on friday" if lower else "Tickets on Friday", {"day": "friday"})
    corpus = dst.Corpus({"train": [dst.Dialogue("d", [turn])]})
    run = dst.train(corpus, out=tmp_path / "run", use_dev="no", **brief | {"encoder": encoder})
    chats = [dst.Tracker.load(run).conversation() for _ in range(2)]
    for chat, text in zip(chats, ("tickets on friday", "TICKETS ON FRIDAY"), strict=True):
        chat.update(text)
    assert (chats[0].confidence == chats[1].confidence) == lower


@pytest.mark.parametrize(
    ("preset", "changes"),
    [
        ("quick", {"known_value_bonus": 2}),
        ("few-shot", {"head_dropout": 0.2}),
        ("few-shot", {"pooler": True}),
    ],
)
def test_a_setting_that_the_network_would_ignore_is_refused(preset, changes):
    with pytest.raises(dst.DstError, match=f"{next(iter(changes))} is a setting of network="):
        TRACKER.settings(preset, changes)


@pytest.mark.parametrize(("preset", "network"), [("few-shot", "trippy"), ("paper", "schema")])
def test_any_preset_takes_the_other_network(small_corpus, brief, tmp_path, preset, network):
    run = dst.train(small_corpus, out=tmp_path, preset=preset, network=network, starter=None, **brief)
    assert run.settings["network"] == network and dst.Tracker.load(run).track(small_corpus["dev"])


def test_a_released_run_with_an_ignored_setting_can_still_be_asked_for():
    stored = TRACKER.preset_values("few-shot", None)
    record = {"format_version": 2, "settings": stored | {"head_dropout": 0.2}, "preset_values": stored}
    for changes in ({"head_dropout": 0.2}, {}):
        assert (
            TRACKER.settings("few-shot", changes, None, migrate(record)["preset_values"]).head_dropout == 0.2
        )
