import json
import os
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


def test_a_sheet_of_changes_is_scored_as_one_of_whole_states(cli, tmp_path):
    first, second = "area", "people"
    (tmp_path / "changes.csv").write_text(f"dialogue_id,Guest,{first},{second}\nd,east,east,\nd,two,,two\n")
    changes = ["--corpus", "changes.csv", "--column", "Guest=user", "--split", "train", "--json"]
    states = [{first: "east"}, {first: "east", second: "two"}]
    lines = [json.dumps({"dialogue_id": "d", "turn": n, "predicted": each}) for n, each in enumerate(states)]
    (tmp_path / "right.jsonl").write_text("\n".join(lines))
    assert json.loads(cli("score", "right.jsonl", *changes, "--carry-forward")[1])["jga"] == 100
    assert json.loads(cli("score", "right.jsonl", *changes, "--no-carry-forward")[1])["jga"] == 50


def test_evaluate_reads_another_sheet_as_the_runs_own_was_read(cli, tiny_encoder, tmp_path):
    def sheet(name, split, days):
        rows = "".join(f"{day},{split},on {day},{day},\n{day},{split},for two,,two\n" for day in days)
        (tmp_path / name).write_text(f"dialogue_id,split,Guest,day,people\n{rows}")

    def last_gold(*flags):
        status, out, _ = cli("evaluate", "run", "--corpus", "new.csv", *flags)
        assert status == 0
        return dst.score(out.rpartition(" are in ")[2].strip()[:-1]).predictions[-1].gold

    sheet("old.csv", "train", ["monday", "tuesday", "friday"])
    sheet("new.csv", "test", ["sunday"])
    brief = ["--encoder", tiny_encoder, "--epochs", 1, "--set", "epoch_steps=1"]
    assert (
        cli("train", "old.csv", "--out", "run", "--column", "Guest=user", "--carry-forward", *brief)[0] == 0
    )
    assert last_gold() == {"day": "sunday", "people": "two"}
    assert last_gold("--no-carry-forward") == {"people": "two"}


def test_a_flag_says_who_a_speaker_is(cli, tmp_path):
    (tmp_path / "log.csv").write_text("dialogue_id,speaker,text\nd,Noor,Can I help?\nd,Piet,New tyres\n")
    assert cli("data", "log.csv")[0] == 2
    flags = ["--speaker", "Noor=system", "--speaker", "Piet=user"]
    assert cli("data", "log.csv", *flags, "--export", "log.jsonl")[0] == 0
    (turn,) = dst.load_corpus("log.jsonl")["train"][0].turns
    assert (turn.system, turn.user) == ("Can I help?", "New tyres")


def test_a_schema_gives_score_its_types_and_data_its_private_slots(cli, tmp_path):
    (tmp_path / "garage.toml").write_text('[slots.time]\ntype = "time"\n[slots.driver]\nprivate = true\n')
    (tmp_path / "gold.csv").write_text("dialogue_id,user,time,driver\nd,Lindqvist at 2 pm,2 pm,Lindqvist\n")
    for name, time in (("right", "14:00"), ("wrong", "02:00")):
        record = {"dialogue_id": "d", "turn": 0, "predicted": {"time": time, "driver": "lindqvist"}}
        (tmp_path / f"{name}.jsonl").write_text(json.dumps(record))
    command = ["score", "right.jsonl", "--corpus", "gold.csv", "--against", "wrong.jsonl", "--json"]
    assert json.loads(cli(*command)[1])["jga"] == 0
    found = json.loads(cli(*command, "--schema", "garage.toml")[1])
    assert found["jga"] == found["comparison"]["jga"]["difference"] == 100
    assert "Lindqvist" in cli("data", "gold.csv")[1]
    for flags in ([], ["--json"]):
        status, *printed = cli("data", "gold.csv", "--schema", "garage.toml", *flags)
        assert status == 0 and "lindqvist" not in str(printed).lower()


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
        ("score no_dev.jsonl --no-carry-forward", "say how to read --corpus"),
        ("data demo --speaker Ava", "--speaker takes NAME=user"),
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
