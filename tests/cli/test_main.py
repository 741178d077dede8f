import json
import os
import shutil
import subprocess
import sys

import pytest

import dst_nb as dst
from dst_nb.studies.demo import run_demo


def test_from_data_to_predictions(cli, small_corpus, tiny_encoder, tmp_path):
    dst.save_corpus(small_corpus, "mine.jsonl")
    status, out, _ = cli("data", "mine.jsonl", "--json", "--export", "copy.jsonl")
    assert status == 0 and dst.load_corpus("copy.jsonl").splits == small_corpus.splits
    assert (
        json.loads(out)["splits"]["train"]["dialogues"] == 12
        and json.loads(out)["slots"] == small_corpus.slots
    )

    options = ["--encoder", tiny_encoder, "--epochs", 1, "--seed", 3, "--set", "history_turns=none"]
    status, out, err = cli("train", "mine.jsonl", "--out", "run", "--preset", "quick", *options, "--json")
    assert status == 0 and json.loads(out)["best_epoch"] == 1 and "epoch 1/1" in err
    assert (dst.Run("run").settings["seed"], dst.Run("run").settings["history_turns"]) == (3, None)

    status, out, _ = cli("evaluate", "run", "--json")
    saved = (tmp_path / "run" / "predictions" / "test.jsonl").read_text().splitlines()
    assert status == 0 and json.loads(out)["turns"] == len(saved) == small_corpus.sizes()["test"]["turns"]

    assert cli("track", "run", "mine.jsonl", "--split", "test", "--out", "tracked.jsonl")[0] == 0
    assert (tmp_path / "tracked.jsonl").read_text().splitlines() == saved

    status, out, _ = cli("score", "tracked.jsonl", "--corpus", "mine.jsonl", "--against", "run", "--json")
    assert status == 0 and json.loads(out)["comparison"]["jga"]["difference"] == 0
    assert {"jga", "turns", "aga", "rsa", "fga", "by_slot", "by_domain", "by_turn", "by_seen"} <= json.loads(
        out
    ).keys()
    assert "By domain" in cli("score", "run", "--by", "domain", "--against", "tracked.jsonl")[1]

    (tmp_path / "plain.csv").write_text("dialogue_id,user\nd1,a cheap hotel\n")
    assert cli("track", "run", "plain.csv", "--out", "plain.jsonl")[0] == 0
    assert json.loads((tmp_path / "plain.jsonl").read_text()).keys() == {
        "dialogue_id",
        "turn",
        "predicted",
        "updates",
        "confidence",
        "state_confidence",
        "turns_in_file",
    }
    assert "has no state" in cli("evaluate", "run", "--corpus", "plain.csv")[2]
    assert "is the corpus itself" in cli("track", "run", "mine.jsonl", "--out", "mine.jsonl")[2]


def test_a_sheet_of_changes_is_scored_as_one_of_whole_states(cli, trained, tmp_path):
    first, second = trained.tracker.slots[:2]
    (tmp_path / "whole.csv").write_text(f"dialogue_id,user,{first},{second}\nd,east,east,\nd,two,east,two\n")
    (tmp_path / "changes.csv").write_text(f"dialogue_id,Guest,{first},{second}\nd,east,east,\nd,two,,two\n")
    whole = ["--corpus", "whole.csv", "--split", "train", "--json"]
    changes = ["--corpus", "changes.csv", "--column", "Guest=user", "--split", "train", "--json"]
    shutil.copytree(trained.path, "run")
    wanted, carried, as_written = (
        json.loads(cli("evaluate", "run", *options)[1]) | {"title": None}
        for options in (whole, [*changes, "--carry-forward"], changes)
    )
    assert wanted == carried != as_written

    states = [{first: "east"}, {first: "east", second: "two"}]
    lines = [json.dumps({"dialogue_id": "d", "turn": n, "predicted": each}) for n, each in enumerate(states)]
    (tmp_path / "right.jsonl").write_text("\n".join(lines))
    assert json.loads(cli("score", "right.jsonl", *changes, "--carry-forward")[1])["jga"] == 100
    assert json.loads(cli("score", "right.jsonl", *changes)[1])["jga"] == 50


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("data missing.jsonl", "missing.jsonl does not exist"),
        ("data sim_m", "Did you mean 'sim-m'?"),
        ("train cut.jsonl --out run", "cut short"),
        ("train no_dev.jsonl --out run", "dev split of no_dev.jsonl is empty"),
        ("train demo --out run --scheme mtl", "needs an auxiliary task"),
        ("train demo --out run --aux rte", "needs a scheme"),
        ("train demo --out run --aux sqad --scheme mtl", "Did you mean 'squad'?"),
        ("train demo --out run --aux rte --scheme both", "'itft' or 'mtl'"),
        ("train demo --out run --preset fast", "Unknown preset"),
        ("train demo --out run --epochs 0", "epochs: Input should be greater than or equal to 1"),
        ("train demo --out run --set batchsize=4", "Did you mean 'batch_size'?"),
        ("train demo --out run --set batch_size", "NAME=VALUE"),
        ("train demo --out run --encoder ./no/such/folder", "Cannot load the encoder"),
        ("train demo --out used", "already in use"),
        ("train demo --out cut.jsonl", "already in use"),
        ("score cut.jsonl", "cut short"),
        ("score no_dev.jsonl", "the field 'turn' is missing"),
        ("score used", "is not a file"),
        ("score no_dev.jsonl --carry-forward", "say how to read --corpus"),
        ("study cut.jsonl --out run", "not valid TOML"),
        ("study missing.toml --out run", "Cannot read missing.toml"),
        ("study cut.jsonl --out run --shard two", "--shard takes I/N"),
        ("train demo --out run --model parser", "Unknown model"),
        ("train demo --out run --model generator --set alpha=-1", "alpha"),
        ("train demo --out run --model generator --set alpha=0.1 --set regime=SNG", "only one class"),
        ("train demo --out run --model generator --set pretrained=./no/such", "as a seq2seq model"),
        ("train demo --out run --set regime=SNG+XS", "'SNG+RS', 'SNG+TS'"),
        ("reply used hello", "holds no trained generator"),
        ("report used", "holds no study"),
        ("evaluate used", "not a run folder"),
        ("track used demo --out out.jsonl", "holds no trained tracker"),
        ("track used demo --out used", "is a folder"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(cli, tmp_path, command, message):
    (tmp_path / "no_dev.jsonl").write_text('{"id": "d", "turns": [{"user": "x", "state": {"a": "x"}}]}')
    (tmp_path / "cut.jsonl").write_text('{"id": "d", "tur')
    (tmp_path / "used").mkdir()
    (tmp_path / "used" / "thesis.tex").write_text("years of work")
    before = set(tmp_path.rglob("*"))
    status, out, err = cli(*command.split())
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert err.startswith("Error: ") and message in err
    assert set(tmp_path.rglob("*")) == before


def test_an_unknown_encoder_as_a_real_process(tmp_path):
    command = [
        sys.executable,
        "-m",
        "dst_nb",
        "train",
        "demo",
        "--out",
        tmp_path / "run",
        "--encoder",
        "no/such",
    ]
    done = subprocess.run(
        command, capture_output=True, text=True, check=False, env=os.environ | {"HF_HUB_OFFLINE": "1"}
    )
    assert done.returncode == 2 and len(done.stderr.splitlines()) == 1
    assert "Cannot load the encoder 'no/such'" in done.stderr


def test_the_demo_shows_both_runs_and_a_dialogue(tiny_encoder, tmp_path):
    demo = run_demo(tmp_path, encoder=tiny_encoder, train_share=0.1, min_epoch_steps=0)
    assert dst.Run(tmp_path / "mtl").history["aux_loss"].count() > 0
    for text in ("baseline", f"{demo.scores['mtl'].sa:.1f}", "simulated", "user:", "nbs/index.ipynb"):
        assert text in str(demo)
