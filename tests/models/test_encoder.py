"""Encoders that people bring, and how they are fetched. The Hub is a stand-in."""

import shutil

import pytest
import torch
import transformers
from huggingface_hub import constants

import dst_nb as dst
from dst_nb.models import encoder
from dst_nb.models.encoder import REVISIONS, load_encoder, tiny_tokenizer

SHAPE = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An empty cache, and the revisions asked of a Hub that is down."""
    asked = []

    def download(name, revision, **patterns):
        asked.append(revision)
        raise OSError("The Hub is down")

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(encoder, "snapshot_download", download)
    return asked


def cached(cache, name, commit, model):
    repository = cache / f"models--{name.replace('/', '--')}"
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text(commit)
    return shutil.copytree(model, repository / "snapshots" / commit)


def test_a_cached_encoder_loads_without_the_hub_unless_it_is_incomplete(hub, tiny_encoder, tmp_path):
    snapshot = cached(tmp_path, "someone/tiny", 40 * "a", tiny_encoder)
    assert load_encoder("someone/tiny").width == load_encoder(tiny_encoder).width and hub == []
    (snapshot / "tokenizer.json").unlink()
    with pytest.raises(dst.DstError, match="The Hub is down"):
        load_encoder("someone/tiny")


def test_a_presets_encoder_is_its_pinned_commit_and_not_the_newest(hub, tiny_encoder, tmp_path):
    cached(tmp_path, "FacebookAI/roberta-base", 40 * "a", tiny_encoder)
    with pytest.raises(dst.DstError, match="The Hub is down"):
        load_encoder("FacebookAI/roberta-base")
    assert hub == [REVISIONS["FacebookAI/roberta-base"]]


def test_pickled_weights_on_the_hub_are_never_sent_for_conversion(hub, tiny_encoder, tmp_path, monkeypatch):
    snapshot = cached(tmp_path, "someone/old", 40 * "a", tiny_encoder)
    (snapshot / "model.safetensors").rename(snapshot / "pytorch_model.bin")
    monkeypatch.setattr(encoder, "snapshot_download", lambda name, **options: str(snapshot))
    monkeypatch.setattr(transformers.modeling_utils, "auto_conversion", lambda *names, **_: hub.append(names))
    with pytest.raises(dst.DstError, match=r"\.bin weights"):
        load_encoder("someone/old")
    assert hub == []


@pytest.mark.parametrize("name", ["Deberta", "DebertaV2", "ModernBert"])
def test_newer_encoders_train_in_bf16(name, small_corpus, brief, tmp_path):
    tokenizer = tiny_tokenizer()
    special = {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3, "cls_token_id": 2, "sep_token_id": 3}
    config = getattr(transformers, f"{name}Config")(vocab_size=len(tokenizer), **SHAPE, **special)
    for part in (transformers.AutoModel.from_config(config), tokenizer):
        part.save_pretrained(tmp_path / "encoder")
    settings = brief | {"encoder": tmp_path / "encoder", "precision": "bf16", "epochs": 1}
    run = dst.train(small_corpus, out=tmp_path / "run", **settings)
    assert run.evaluate("dev", progress=False).jga == run.result["dev_jga"]


def test_an_encoder_with_only_pickled_weights(small_corpus, tmp_path):
    for part in (transformers.BertConfig(**SHAPE), tiny_tokenizer()):
        part.save_pretrained(tmp_path / "encoder")
    torch.save({}, tmp_path / "encoder" / "pytorch_model.bin")
    with pytest.raises(dst.DstError, match=r"\.bin weights.*save_pretrained"):
        dst.train(small_corpus, out=tmp_path / "run", encoder=tmp_path / "encoder")
