import copy
import html
import json
import re
from collections import ChainMap, Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.core.dialogues import Origin, Span, domain_of
from dst_nb.core.text import find_mentions
from dst_nb.metrics.description import label_ceiling
from dst_nb.preprocessing.domains import count_pairs, label_of, openings
from dst_nb.preprocessing.labels import Labeller
from dst_nb.preprocessing.schema import LabelRules, count_values, learn_schema
from dst_nb.synthesis.splicing import Part, Pool, likeness, make_recipe, splice
from dst_nb.viz.explorer import Explorer

pytestmark = pytest.mark.filterwarnings("ignore:.*joints have no topic change")
RECIPES = st.fixed_dictionaries(
    {
        "method": st.sampled_from(["random", "targeted"]),
        "k": st.integers(1, 2),
        "percent_copy": st.integers(0, 100),
        "seed": st.integers(0, 99),
    }
)


@settings(max_examples=15)
@given(RECIPES, st.integers(2, 3))
def test_every_utterance_and_label_has_its_source_in_train(demo, recipe, chain):
    before, training = copy.deepcopy(demo["train"][:20]), {each.id: each for each in demo["train"]}
    singles = [each for each in demo["train"] if label_of(each) == "SNG"]
    synthetic = dst.synthesize(demo, chain=chain, **recipe)["train"]
    assert len({each.id for each in synthetic}) == recipe["k"] * len(singles) and demo["train"][:20] == before
    for number, dialogue in enumerate(synthetic):
        last, state = singles[number // recipe["k"]], {}
        assert [turn.user for turn in dialogue.turns[-len(last.turns) :]] == [
            turn.user for turn in last.turns
        ]
        assert recipe["method"] == "random" or len(openings(dialogue)) == chain
        for index, turn in enumerate(dialogue.turns):
            assert bool(turn.system) == (index > 0) == ("system" in turn.source)
            if index:
                origin = training[turn.source["system"].dialogue]
                assert (
                    turn.system
                    == [*(each.system for each in origin.turns), origin.closing][turn.source["system"].turn]
                )
            origin = training[turn.source["user"].dialogue]
            original, new = origin.turns[turn.source["user"].turn], dict(turn.state.items() - state.items())
            if label_of(origin) == "MUL":  # a topic change says all that it adds, and drops nothing
                assert (
                    all(find_mentions(turn.user, value) for value in new.values())
                    and state.items() <= turn.state.items()
                )
            else:
                earlier = {slot for each in origin.turns[: turn.source["user"].turn] for slot in each.state}
                assert (
                    turn.user == original.user and new.items() <= original.state.items() <= turn.state.items()
                )
                dropped = state.keys() - turn.state.keys() - earlier
                assert set(map(domain_of, dropped)) <= set(openings(origin))
            state = turn.state


@pytest.mark.parametrize("method", ["random", "targeted"])
def test_a_perfect_tracker_can_follow_them_and_they_survive_a_file(demo, method, tmp_path):
    synthetic, rules = dst.synthesize(demo, method=method, k=1), LabelRules()
    assert label_ceiling(synthetic["train"], Labeller(learn_schema(demo["train"], rules), rules)) == 100
    dst.save_corpus(synthetic, tmp_path / "more.jsonl")
    assert dst.load_corpus(tmp_path / "more.jsonl").splits == synthetic.splits
    assert synthetic.splits == dst.synthesize(dst.Corpus({"train": demo["train"]}), method=method, k=1).splits
    assert synthetic.splits != dst.synthesize(demo, method=method, k=1, seed=1).splits


def test_a_joint_keeps_each_speakers_spans_and_the_carried_slots_spellings():
    ely = dst.Turn("", "Ely", {"train-to": "Ely"}, accepted={"train-to": ("ely city",)})
    offer = dst.Turn(
        "At 9?", "At 8", spans=(Span("train-at", "system", 3, 4), Span("train-at", "user", 3, 4))
    )
    taxi = dst.Turn("", "A taxi at 7", {"taxi-at": "7"}, spans=(Span("taxi-at", "user", 10, 11),))
    parts = [Part(dst.Dialogue("a", [ely, offer]), 1), Part(dst.Dialogue("b", [taxi]), 1)]
    joint = splice("both", parts).turns[1]
    assert [joint.text(span.speaker)[span.start : span.end] for span in joint.spans] == ["9", "7"]
    assert joint.accepted == ely.accepted


@pytest.mark.parametrize(
    ("closing", "opening", "system", "origin"),
    [("Done.", "", "Done.", Origin("a", 1)), ("Done.", "Hi.", "Hi.", Origin("b", 0)), ("", "", "", None)],
)
def test_whose_system_utterance_stands_at_the_joint(closing, opening, system, origin):
    first = dst.Dialogue("a", [dst.Turn("", "Ely", {"train-to": "Ely"})], closing)
    second = dst.Dialogue("b", [dst.Turn(opening, "At 7", {"taxi-at": "7"})])
    joint = splice("both", [Part(first, 1), Part(second, 1)]).turns[1]
    assert (joint.system, joint.source.get("system")) == (system, origin)


@settings(max_examples=10)
@given(RECIPES)
def test_the_explorer_shows_and_counts_what_synthesize_gives(demo, recipe):
    synthetic, controls, (chat, _) = (
        dst.synthesize(demo, **recipe)["train"],
        *(box.children for box in dst.explore_synthetic(demo).children),
    )
    method, pair, percent, k, seed, number, sample, _ = controls
    method.value, k.value, percent.value, seed.value = (
        recipe[name] for name in ("method", "k", "percent_copy", "seed")
    )
    number.value, sample.value = 4, recipe["k"]
    expected, at = synthetic[4 * recipe["k"] - 1], 0
    for text in (
        expected.id,
        *(text for turn in expected.turns for text in (turn.system, turn.user)),
        expected.closing,
    ):
        at = html.unescape(chat.value).index(text, at)
    counts = Explorer(demo).pair_counts(make_recipe(**recipe))["RS" if recipe["method"] == "random" else "TS"]
    assert Counter({each: count for each, count in counts.items() if each[0] != each[1]}) == count_pairs(
        synthetic
    )
    pair.value = ("hotel", "taxi")
    assert 0 < chat.value.index(">hotel: ") < chat.value.index(">taxi: ")


@pytest.mark.parametrize(
    ("keep", "options", "cause"),
    [
        (lambda domains: domains == ["hotel"], {"method": "random"}, "only one domain"),
        (lambda domains: len(domains) == 1, {}, "no multi-domain"),
        (bool, {"percent_copy": 101}, "percent_copy.*100"),
        (bool, {"percent_copy": -1}, "percent_copy.*0"),
        (bool, {"k": 0}, "k: .*1"),
        (bool, {"method": "clever"}, "'random' or 'targeted'"),
        (bool, {"chain": 5}, "only 4 domains"),
    ],
)
def test_impossible_requests(demo, keep, options, cause):
    with pytest.raises(dst.DstError, match=cause):
        dst.synthesize(
            dst.Corpus({"train": [each for each in demo["train"] if keep(list(openings(each)))]}), **options
        )


def test_the_commands(cli):
    status, out, _ = cli(
        "synth", "demo", "--method", "random", "--k", 2, "--percent-copy", 20, "--out", "rs.jsonl", "--json"
    )
    assert status == 0 and json.loads(out)["dialogues"] == len(dst.load_corpus("rs.jsonl")["train"])
    rows = json.loads(cli("overlap", "demo", "--n", 3, "--control", "--train", "rs.jsonl", "--json")[1])
    assert [row["train"] for row in rows[::2]] == ["MUL", "SNG", "SNG+MUL", "MUL, size-matched", "rs.jsonl"]
    assert "Use labels by state" in cli("overlap", "demo", "--labels", "id")[2]


def test_the_overlap_table_of_multiwoz(real_corpus):
    table = (
        dst.ngram_overlap(real_corpus("multiwoz21-table"), labels="id").round(2).drop(columns="js_distance")
    )
    assert table.to_numpy().tolist() == [
        ["MUL", "MUL", 472_145, 102_497, 49_233, 51.97],
        ["MUL", "SNG", 472_145, 16_853, 9_628, 42.87],
        ["SNG", "MUL", 109_221, 102_497, 22_411, 78.13],
        ["SNG", "SNG", 109_221, 16_853, 6_864, 59.27],
        ["SNG+MUL", "MUL", 533_873, 102_497, 51_064, 50.18],
        ["SNG+MUL", "SNG", 533_873, 16_853, 10_148, 39.79],
    ]


def test_targeted_pairs_are_nearer_to_multiwozs_than_random_ones(real_corpus):
    corpus = real_corpus("multiwoz21-table")
    random, targeted = (
        likeness(dst.synthesize(corpus, method=method, k=1), corpus) for method in ("random", "targeted")
    )
    assert targeted["single_domain"] == 0 and 20 < random["single_domain"] < 35
    assert targeted["pair_distance"] < random["pair_distance"]


@pytest.fixture(scope="module")
def multiwoz(real_corpus):
    return Pool(real_corpus("multiwoz21-table"))


def some_dialogues(pool, recipe, chain):
    "A twentieth of what the recipe makes, with the parts of each."
    draws = pool.draws(recipe["seed"], 0, chain)
    made = make_recipe(**recipe, chain=chain)
    numbers = range(recipe["seed"] % 20, len(pool.dialogues), 20)
    return [made.make(pool, number, 0, draws[number].tolist()) for number in numbers]


@settings(max_examples=20)
@given(RECIPES, st.integers(2, 4))
def test_a_new_goal_replaces_the_old_one_in_its_domain_and_no_other(multiwoz, recipe, chain):
    repeats = 0
    for dialogue, parts in some_dialogues(multiwoz, recipe | {"method": "random"}, chain):
        turns, goals = iter(dialogue.turns), {}
        for part in parts:
            (domain,) = openings(part.dialogue)
            repeats += domain in goals
            for own in part.dialogue.turns[: part.length]:
                goals[domain] = own.state
                assert next(turns).state == dict(ChainMap(*goals.values()))
    assert repeats > 10


# Spellings of MultiWOZ's values that its labels do not have. The mining knows none of them beforehand.
OTHER_SPELLINGS = re.compile(
    r"\b(center|downtown|wi-?fi|internet|parking|inexpensive|upscale|cheap\w*|moderately|guest ?houses?|noon"
    r"|(north|south|east|west)ern|museums|colleges|theaters?|churches|parks|pools?|two|three|four|tomorrow)\b"
)


@pytest.fixture(scope="module")
def values(real_corpus):
    counts = count_values(real_corpus("multiwoz21-table")["train"])
    common = {value for own in counts.values() for value in own if own[value] > 2}
    return common - {"yes", "no", "hotel", "restaurant"}


@settings(max_examples=10)
@given(RECIPES)
def test_a_topic_change_names_its_labelled_values_and_no_others(multiwoz, values, recipe):
    for dialogue, (first, last) in some_dialogues(multiwoz, recipe | {"method": "targeted"}, 2):
        before, change, reply = dialogue.turns[first.length - 1 : first.length + 2]
        assert change.source["user"].dialogue == last.change.dialogue.id
        text = f"{change.user} {reply.system}"
        for slot, value in sorted(
            change.state.items() - before.state.items(), key=lambda pair: -len(pair[1])
        ):
            assert value == next(turn.state[slot] for turn in last.dialogue.turns if slot in turn.state)
            assert value in text
            text = text.replace(value, "#", 1)
        assert not OTHER_SPELLINGS.search(text) and not re.search("[0-9]", text)
        assert [value for value in values if f" {value} " in f" {text} "] == []


def test_multiwoz_gives_many_topic_changes(multiwoz):
    recipe, draws = make_recipe(method="targeted", k=1, percent_copy=60, seed=0), multiwoz.draws(0, 0, 2)
    changes = [
        recipe.make(multiwoz, number, 0, each.tolist())[1][1].change for number, each in enumerate(draws)
    ]
    assert len({(change.dialogue.id, change.index) for change in changes}) > 3 * 138
