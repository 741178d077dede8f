"""Training on what users bring: no dev split, their own task, another run's encoder, another language."""

import json
import shutil

import pytest
import torch

import dst_nb as dst
from dst_nb.training.tracker import TRACKER, new_model


def test_a_missing_dev_split_is_held_out_and_found_again(small_corpus, brief, tmp_path):
    dst.save_corpus(dst.Corpus({"train": small_corpus["train"]}), tmp_path / "mine.jsonl")
    with pytest.warns(dst.DstWarning, match="no dev split, so 2 of its 12"):
        run = dst.train(tmp_path / "mine.jsonl", out=tmp_path / "run", **brief)
    assert json.loads((run.path / "run.json").read_text())["corpus"]["trained_on"]["dialogues"] == 10
    moved = shutil.copy(tmp_path / "mine.jsonl", tmp_path / "moved.jsonl")
    for scores in (
        dst.Run(run.path).evaluate(progress=False),
        dst.Run(run.path).evaluate("dev", moved, progress=False),
    ):
        assert "dev" in scores.title and len(scores.dialogues) == 2 and scores.jga == run.result["dev_jga"]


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
    return dst.Corpus({"train": dialogues, "dev": dialogues})


def test_init_from_takes_the_encoder_and_not_the_slots(trained, tmp_path):
    corpus = two_slots([("to ", "paris", ""), ("to ", "rome", " please")])
    settings = TRACKER.settings("quick", {"init_from": trained}, corpus)
    network = new_model(settings, corpus["train"]).network
    source = dst.Tracker.load(trained, device="cpu")._network.network.encoder.state_dict()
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
    settings = {"epochs": 3, "learning_rate": 5e-3, "head_learning_rate": 1e-2, "value_gate": False}
    run = dst.train(corpus, out=tmp_path / "run", encoder=tmp_path / "encoder", progress=False, **settings)
    assert [each.predicted["place"] for each in run.tracker.track(corpus["dev"])] == ["\u5317\u4eac", *names]


def test_a_run_from_before_a_setting_existed_had_its_default(small_corpus, brief, tmp_path):
    options = brief | {"out": tmp_path, "aux": "demo-class", "scheme": "itft", "aux_rows": 16}
    dst.train(small_corpus, **options)
    record = json.loads((tmp_path / "run.json").read_text())
    for name in ("init_from", "itft_seed", "aux_encoding", "shuffle_aux_labels"):
        del record["settings"][name]
    (tmp_path / "run.json").write_text(json.dumps(record))
    (tmp_path / "values.json").unlink()
    assert dst.Results.load(tmp_path).runs["shuffle_aux_labels"].tolist() == [False]
    assert len(dst.train(small_corpus, **options).evaluate(progress=False).by("seen")) == 2
    with pytest.raises(dst.DstError, match="itft_seed is None there and 1 here"):
        dst.train(small_corpus, itft_seed=1, **options)


def test_live_curves_replace_one_picture(small_corpus, brief, tmp_path, monkeypatch):
    with pytest.raises(dst.DstError, match="draws in a notebook"):
        dst.train(small_corpus, out=tmp_path, live=True, **brief)
    shown = []
    monkeypatch.setattr("IPython.get_ipython", lambda: "a shell")
    for action in ("display", "update"):
        monkeypatch.setattr(
            f"IPython.display.DisplayHandle.{action}",
            lambda _, image, action=action: shown.append((action, image.data[:4])),
        )
    dst.train(small_corpus, out=tmp_path, live=True, **brief)
    assert shown[0] == ("display", b"\x89PNG") and set(shown[1:]) == {("update", b"\x89PNG")}
