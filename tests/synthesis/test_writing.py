import json
import re
from itertools import count

import pytest

import dst_nb as dst
from dst_nb.data.reading import Reading
from dst_nb.data.scripts import read_script
from dst_nb.synthesis.writing import checked_dialogues, writing_prompt

SLOTS = {
    "pet": {"values": ["dog", "cat", "rabbit"], "closed": True, "description": "the {kind}\nof animal"},
    "time": {"type": "time"},
    "owner": {"private": True, "values": ["Listed Secret"]},
    "note": {},
}
SCHEMA = dst.Schema.load({"slots": SLOTS})


def writer():
    """A model that writes as many new dialogues as it is asked for, of which every fifth is wrong."""
    numbers = count()

    def answer(prompt, _):
        wanted = [next(numbers) for _ in range(int(re.match(r"Write (\d+)", prompt)[1]))]
        labels = {number: "dragon" if number % 5 == 4 else "cat" for number in wanted}
        return "".join(f"User: Kitten {number}\nSet: pet = {labels[number]}\nEnd\n" for number in wanted)

    return answer


def test_plans_differ_and_cover_the_values_evenly():
    prompt = writing_prompt(SCHEMA, [], 60, seed=0)
    plans = re.findall(r"^\d+\. (.*)", prompt, re.MULTILINE)
    assert len(set(plans)) == 60
    uses = [sum(f"pet = {value}" in plan for plan in plans) for value in SLOTS["pet"]["values"]]
    assert min(uses) > 10 and max(uses) - min(uses) <= 1
    assert prompt == writing_prompt(SCHEMA, [], 60, seed=0) != writing_prompt(SCHEMA, [], 60, seed=1)


def test_no_private_value_and_no_held_out_dialogue_is_sent(llm_server):
    turns = [
        dst.Turn("", "Ada Quill here, with a cat.", {"owner": "Ada Quill", "pet": "cat"}),
        dst.Turn("Thanks, ADA.", "Ask for Quill.", {"owner": "Ada Quill", "note": "Ask for Quill"}),
    ]
    held_out = dst.Dialogue("test", [dst.Turn("", "My dog Heldout.", {"pet": "dog"})])
    log = dst.Dialogue("log", [dst.Turn("", "I am Unlabelled.")])
    examples = dst.Corpus({"train": [dst.Dialogue("real", turns), log], "test": [held_out]})
    server = llm_server(writer())
    dst.simulate(SCHEMA, examples, dialogues=2, llm=dst.LLM("small", server.url))
    sent = json.dumps(server.requests).lower()
    assert "here, with a cat" in sent
    assert not re.search(r"\bada\b|quill|secret|heldout|unlabelled", sent)


@pytest.mark.parametrize(
    ("said", "labels", "fault"),
    [
        ("a bunny at half past three", "pet = Rabbit; time = 15:30", None),
        ("at 3ish, whoever", "time = 3ish; owner = dontcare", None),
        ("at three", "time = 16:00", "not in their text"),
        ("for Sam", "owner = Samuel", "not in their text"),
        ("a parrot", "pet = parrot", "closed list"),
        ("a dog", "animal = dog", "slot that the schema lacks"),
        ("I am \u2022\u2022\u2022", "owner = \u2022\u2022\u2022", "masked value"),
    ],
)
def test_labels_are_checked_against_the_schema_and_the_text(said, labels, fault):
    reading = Reading()
    written = read_script(f"User: {said}\nSet: {labels}\nAgent: Samuel?\nUser: Hm.\nEnd", "r", reading)
    assert checked_dialogues(written, SCHEMA, [], reading) == ([] if fault else written)
    assert fault is None or fault in "".join(reading.notes)


def test_what_is_dropped_is_counted_and_asked_for_again_and_a_rerun_is_free(llm_server):
    server = llm_server(writer())
    corpora = []
    for _ in range(2):
        with pytest.warns(dst.DstWarning, match="closed list: 6"):
            corpora.append(dst.simulate(SCHEMA, dialogues=25, llm=dst.LLM("small", server.url, workers=1)))
        assert len(server.requests) == 5
    assert corpora[0].splits == corpora[1].splits
    assert len({each.id for each in corpora[0]["train"]}) == 25
    assert {each.labelled_by for each in corpora[0]["train"]} == {"llm:small"}


@pytest.mark.parametrize(
    ("text", "ending"), [("As an AI, I cannot.", "stop"), ("User: Al\nSet: owner = A", "length")]
)
def test_nonsense_and_cut_replies_end_the_job_early(llm_server, text, ending):
    server = llm_server(
        lambda *_: (200, {"choices": [{"message": {"content": text}, "finish_reason": ending}]})
    )
    with (
        pytest.warns(dst.DstWarning, match="no whole dialogue: 4"),
        pytest.raises(dst.DstError, match="no usable"),
    ):
        dst.simulate(SCHEMA, dialogues=1000, llm=dst.LLM("small", server.url))
    assert len(server.requests) == 4


def test_the_commands_write_and_label_and_replace_nothing_of_the_users(cli, llm_server, tmp_path):
    (tmp_path / "s.json").write_text(json.dumps({"slots": SLOTS}))
    (tmp_path / "logs.txt").write_text("User: My kitten is ill.")
    server = llm_server(writer())
    llm = ["--llm", "small", "--base-url", server.url]
    assert cli("simulate", "s.json", "--prompt")[1].startswith("Write 25 dialogues")
    assert "Wrote 3 dialogues" in cli("simulate", "s.json", "--out", "a.jsonl", "--dialogues", 3)[1]
    assert not server.requests
    assert "Wrote 4 dialogues" in cli("simulate", "s.json", "--out", "a.jsonl", "--dialogues", 4, *llm)[1]
    server.answer = lambda *_: '{"pet": "cat"}'
    assert cli("annotate", "logs.txt", "--out", "b.jsonl", "--schema", "s.json", *llm)[0] == 0
    assert dst.load_corpus("b.jsonl")["train"][0].turns[0].state == {"pet": "cat"}
    dst.save_corpus(dst.load_corpus("logs.txt"), "own.jsonl")
    for arguments, message in [
        (["simulate", "s.json", "--out", "own.jsonl", *llm], "dialogues of your own"),
        (["simulate", "s.json", "--out", "a.csv", *llm], "must end in .jsonl"),
        (["simulate", "s.json"], "either --out"),
        (["annotate", "logs.txt", "--out", "b.jsonl", *llm], "either --tracker"),
        (["annotate", "a.jsonl", "--out", "b.jsonl", "--schema", "s.json", *llm], "nothing to annotate"),
    ]:
        status, _, error = cli(*arguments)
        assert status == 2 and message in error
    assert len(server.requests) == 2


def test_the_prompt_has_forms_and_other_words_and_the_reply_must_keep_to_them():
    slots = {"code": {"pattern": "[0-9]{4}"}, "pet": {"closed": True, "values": {"dog": ["pup"]}}}
    schema = dst.Schema.load({"slots": slots | {"who": {"private": True, "values": {"Ada": ["Addy"]}}}})
    prompt = writing_prompt(schema, [], 3, 0)
    assert "pattern [0-9]{4}" in prompt and "dog is also said as: pup" in prompt and "Addy" not in prompt
    turns = {
        code: [dst.Turn("", f"My pup, {code}", {"code": code, "pet": "pup"})] for code in ("1234", "123")
    }
    written = [dst.Dialogue(*each) for each in turns.items()]
    assert [each.id for each in checked_dialogues(written, schema, [], Reading())] == ["1234"]
