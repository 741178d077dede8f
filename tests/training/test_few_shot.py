"""Samples, lists of ids, training with no dev split, and cross-validation."""

import json
from copy import copy
from dataclasses import replace

import pytest

import dst_nb as dst
from dst_nb.preprocessing.domains import label_of
from dst_nb.training.kinds import kind_named, make_spec


def ids(corpus, **settings):
    return [each.id for each in make_spec(kind_named("tracker"), corpus, "quick", settings).training]


@pytest.fixture
def only_train(demo):
    return dst.Corpus({"train": demo["train"][:9]}, "mine")


def test_a_sample_follows_the_seed_in_a_study_too(demo, brief, tmp_path):
    first, second = (ids(demo, train_dialogues=4, seed=seed) for seed in (0, 1))
    assert len(first) == 4 and first != second
    corpus = dst.Corpus({"train": demo["train"], "test": demo["test"][:2]})
    study = dst.Study(
        corpus=corpus,
        encoder=brief["encoder"],
        epochs=1,
        epoch_steps=1,
        train_dialogues=4,
        use_dev=False,
        seeds=2,
    )
    runs = study.run(tmp_path, progress=False).runs
    turns = {each.id: len(each.turns) for each in demo["train"]}
    assert runs["train_turns"].tolist() == [sum(map(turns.get, own)) for own in (first, second)]
    assert runs["setup"].nunique() == 1 and runs["dev_jga"].isna().all() and runs["test_jga"].notna().all()
    assert study.plan(tmp_path)["status"].tolist() == ["finished"] * 2
    assert dst.report(tmp_path).is_file()


@pytest.mark.parametrize("text", ["train-5\ntrain-2\n", "\ufefftrain-5\r\n\r\n train-2.json \r\ntrain-5"])
def test_a_file_of_ids_is_a_list_of_them(demo, tmp_path, text):
    (tmp_path / "ids.txt").write_text(text, encoding="utf-8", newline="")
    assert (
        ids(demo, train_ids=tmp_path / "ids.txt")
        == ids(demo, train_ids=["train-2", "train-5"])
        == ["train-2", "train-5"]
    )


def test_listed_dialogues_are_never_held_out(only_train):
    listed = [each.id for each in only_train["train"]]
    assert ids(only_train, train_ids=listed) == listed


def test_a_changed_file_of_ids_is_another_run(small_corpus, brief, tmp_path):
    path = tmp_path / "ids.txt"
    path.write_text("train-1")
    dst.train(small_corpus, out=tmp_path / "run", train_ids=path, **brief)
    path.write_text("train-2")
    with pytest.raises(dst.DstError, match="train_ids data"):
        dst.train(small_corpus, out=tmp_path / "run", train_ids=path, **brief)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"train_ids": ["train-1", "test-0"]}, "not in the train split of demo: test-0"),
        ({"train_ids": []}, "lists no dialogue"),
        ({"train_ids": "no-such-file.txt"}, "not a file"),
        ({"train_dialogues": 10_000}, "Lower it"),
        ({"train_dialogues": 5, "train_share": 0.5}, "give one"),
    ],
)
def test_a_bad_choice_of_dialogues_is_named(demo, settings, cause):
    with pytest.raises(dst.DstError, match=cause):
        ids(demo, **settings)


def test_the_named_samples_are_in_multiwoz(real_corpus):
    corpus = real_corpus("multiwoz21-table")
    assert len(ids(corpus, train_ids="multiwoz21-5-percent", seed=2)) == 394


def test_without_dev_all_dialogues_train_and_the_last_epoch_is_kept(
    only_train, demo, brief, tmp_path, recwarn
):
    run = dst.train(only_train, out=tmp_path, use_dev="auto", **brief)
    assert not recwarn.list
    assert json.loads((tmp_path / "run.json").read_text())["corpus"]["trained_on"]["dialogues"] == 9
    assert (run.result["best_epoch"], run.result["dev_jga"]) == (2, None) and "no dev split" in repr(run)
    with pytest.raises(dst.DstError, match="cross_validate"):
        run.evaluate()
    assert dst.report(run).is_file() and "1 finished run" in repr(dst.Results.load(run))
    assert run.evaluate("train", progress=False).turns == sum(len(each.turns) for each in only_train["train"])


def test_a_generator_trains_without_dev_too(only_train, tmp_path):
    run = dst.train_generator(only_train, out=tmp_path, use_dev="no", epochs=1, epoch_steps=2, progress=False)
    assert run.result["best_epoch"] == 1 and isinstance(run.generator.reply("Hello"), str)


def test_cross_validation_scores_each_dialogue_once_and_unseen(only_train, brief, cli, tmp_path):
    twin = dst.Dialogue("copy", only_train["train"][0].turns)
    dialogues = [*only_train["train"], twin]
    dst.save_corpus(dst.Corpus({"train": dialogues}), "mine.jsonl")
    settings = [f"encoder={brief['encoder']}", "starter=none", "epochs=1", "epoch_steps=2"]
    command = ["cross-validate", "mine.jsonl", "--out", "folds", "--folds", 3, "--json"]
    command += [word for setting in settings for word in ("--set", setting)]
    status, out, _ = cli(*command)
    assert status == 0 and json.loads(out)["turns"] == sum(len(each.turns) for each in dialogues)
    assert dst.score("folds/predictions.jsonl").jga == json.loads(out)["jga"]
    for fold in (tmp_path / "folds").glob("fold-*"):
        scored = {json.loads(line)["dialogue_id"] for line in (fold / "predictions" / "test.jsonl").open()}
        trained_on = json.loads((fold / "run.json").read_text())["corpus"]["trained_on"]["dialogues"]
        assert len(scored) + trained_on == 10 and ("copy" in scored) == ("train-0" in scored)
    status, again, errors = cli(*command)
    assert again == out and errors.count("already holds this run") == 3


def spec_of(model="tracker", settings=(), **splits):
    return make_spec(kind_named(model), dst.Corpus(splits, "mine"), "quick", dict(settings))


def shouted(dialogue):
    turns = [replace(turn, user=turn.user.upper() + " ", spans=[]) for turn in dialogue.turns]
    return dst.Dialogue(f"copy of {dialogue.id}", turns)


@pytest.mark.parametrize("model", ["tracker", "generator"])
def test_copies_of_test_and_dev_dialogues_are_not_learnt_from(demo, model):
    first, second, third, *others = train = demo["train"][:6]
    with pytest.warns(dst.DstWarning) as caught:
        spec = spec_of(model, train=train, dev=[second, third], test=[shouted(first), shouted(second)])
    assert spec.training == others and spec.dev == [third]
    assert "2 of the 6 train dialogues of mine are also in its test split" in str(caught[0].message)
    clean = spec_of(model, train=train, dev=demo["dev"][:2], test=demo["test"][:2])
    assert spec.record["fingerprints"]["train"] != clean.record["fingerprints"]["train"]


def test_a_split_that_only_repeats_another_is_of_no_use(demo):
    train, test = demo["train"][:4], demo["test"][:2]
    with pytest.warns(dst.DstWarning), pytest.raises(dst.DstError, match="All training dialogues"):
        spec_of(train=train, dev=test, test=train)
    for dev in (train, test):
        with pytest.warns(dst.DstWarning, match="left out of dev"):
            spec = spec_of(train=train, dev=dev, test=test)
        assert spec.training == train and not spec.uses_dev


def test_a_named_benchmark_keeps_its_published_splits(demo, recwarn):
    named = copy(demo)
    named.splits = demo.splits | {"test": demo["train"][:3]}
    assert len(ids(named)) == len(demo["train"]) and not recwarn.list


@pytest.mark.parametrize("regime", ["SNG", "SNG+RS", "SNG+MUL", None])
def test_only_a_regime_with_real_multi_domain_dialogues_chooses_its_epoch_on_them(demo, regime):
    spec = spec_of(
        settings={"regime": regime, "dev_dialogues": 20}, train=demo["train"][:30], dev=demo["dev"]
    )
    assert len(spec.dev) == 20 and ("MUL" in map(label_of, spec.dev)) == (regime in ("SNG+MUL", None))
