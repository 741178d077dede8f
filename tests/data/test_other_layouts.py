"""Chat logs, the Hub's data sets, and the corpora and tasks that other tools have converted."""

import json
import zipfile

import pytest
from datasets import Dataset

import dst_nb as dst
from dst_nb.data.multiwoz import release_in
from dst_nb.data.tasks import load_task
from dst_nb.metrics.bleu import bleu

pytestmark = pytest.mark.filterwarnings("ignore:.*without acts")


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return path

    return write


def states(corpus):
    (dialogue,) = (each for split in corpus for each in corpus[split])
    return [turn.state for turn in dialogue.turns]


def log(metadata):
    return {"D1.json": {"log": [{"text": "A taxi"}, {"text": "Yes", "metadata": metadata}]}}


def test_chat_logs(file):
    parts = [{"type": "text", "text": "A taxi"}, {"type": "image_url"}]
    said = [
        ("system", "Be kind"),
        ("user", parts),
        ("assistant", None),
        ("tool", "{}"),
        ("assistant", "When?"),
    ]
    record = {"messages": [{"role": role, "content": text} for role, text in [*said, ("user", "Now")]]}
    turns = [("human", "A taxi"), ("gpt", "When?"), ("human", "Now")]
    shared = {"conversations": [{"from": role, "value": text} for role, text in turns]}
    with pytest.warns(dst.DstWarning, match="prompts and tool messages"):
        sources = [file("a.jsonl", record), file("b.json", [shared]), Dataset.from_list([shared])]
        found = {
            dst.load_corpus(each)["train"][0].turns == (dst.Turn("", "A taxi"), dst.Turn("When?", "Now"))
            for each in sources
        }
    assert found == {True}


def test_the_hubs_multiwoz(file):
    values = {"slots_values_name": ["taxi-leaveat"], "slots_values_list": [["10:00", "ten"]]}
    frames = [{"service": [], "state": []}, {"service": ["taxi"], "state": [{"slots_values": values}]}]
    offer = {"act_type": ["Taxi-Inform"], "act_slots": [{"slot_name": ["leaveat"], "slot_value": ["10:00"]}]}
    acts = [{"dialog_act": offer}, {"dialog_act": {"act_type": [], "act_slots": []}}]
    turns = {"speaker": [1, 0], "utterance": ["At 10:00?", "Yes"], "frames": frames, "dialogue_acts": acts}
    row = {"dialogue_id": "D1.json", "turns": turns}
    for source in (file("hub.jsonl", row), Dataset.from_list([row])):
        corpus = dst.load_corpus(source)
        (turn,) = corpus["train"][0].turns
        assert turn.state == turn.informed == {"taxi-leaveat": "10:00"} and corpus.release == "MultiWOZ 2.2"


def test_multiwoz_as_others_convert_it(file):
    listed = log({"taxi": {"semi": {"leaveAt": ["10:00"], "arriveBy": []}}})
    assert states(dst.load_corpus(file("test.json", listed))) == [{"taxi-leaveat": "10:00"}]
    assert states(dst.load_corpus(file("test.json", log({"Zug": {"semi": {"Tag": "Montag"}}})))) == [
        {"Zug-Tag": "Montag"}
    ]
    with pytest.warns(dst.DstWarning, match="valListFile"):
        (turn,) = dst.load_corpus(file("few.json", log({"train": {"semi": {"day": "monday|friday"}}})))[
            "train"
        ][0].turns
    assert {turn.state["train-day"], *turn.accepted["train-day"]} == {"monday", "friday", "monday|friday"}


def test_woz_with_turn_labels_only_and_as_trade_writes_multiwoz(file):
    def woz(name, *labels):
        turns = [{"system_transcript": "", "transcript": "Hi", "turn_label": each} for each in labels]
        return dst.load_corpus(file("woz.json", [{"dialogue_idx": name, "dialogue": turns}]))

    assert states(woz(1, [["food", "thai"], ["request", "phone"]], [["area", "east"]]))[1] == {
        "food": "thai",
        "area": "east",
    }
    with pytest.warns(dst.DstWarning, match="police-name"):
        assert states(woz("D1.json", [["police-name", "x"], ["train-book people", "2"]])) == [
            {"train-bookpeople": "2"}
        ]


def test_an_unknown_layout_names_the_known_ones(file):
    with pytest.raises(dst.DstError, match=r"unknown layout.*sim-M"):
        dst.load_corpus(file("gen.json", [{"dialogue_id": "g", "turns": [{"user_utterance": "Hi"}]}]))


def test_variants_and_ontologies_in_an_archive_are_no_dialogues(tmp_path, recwarn):
    record = json.dumps(
        [{"dialogue_id": "1", "turns": [{"speaker": "USER", "utterance": "Hi", "frames": []}]}]
    )
    with zipfile.ZipFile(tmp_path / "sgd.zip", "w") as archive:
        for folder in ("repo/train", "repo/variants/v1/train"):
            archive.writestr(f"{folder}/dialogues_001.json", record)
    assert len(dst.load_corpus(tmp_path / "sgd.zip")["train"]) == 1 and "deeper" in str(recwarn.pop().message)
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.writestr("x/train.tsv", "dialogue_id\tuser\na\tHi\n")
        archive.writestr("x/ontology-modified.json", "{}")
    assert list(dst.load_corpus(tmp_path / "table.zip")) == ["train"] and not recwarn


@pytest.mark.parametrize(
    ("name", "release"),
    [
        ("multiwoz20", "2.0"),
        ("a/MultiWOZ_2.1.zip", "2.1"),
        ("mwz2.1/x", "2.1"),
        ("MULTIWOZ2 2", None),
        ("multiwoz2024", None),
    ],
)
def test_the_release_is_named_only_where_it_is_known(name, release):
    assert release_in(name) == (release and f"MultiWOZ {release}")


def test_words_are_found_in_scripts_without_spaces():
    sets = [
        {"a": [dst.Dialogue("d", [dst.Turn(user=text)])]} for text in ("明天早上去机场", "明天早上去车站")
    ]
    assert dst.ngram_overlap(train=sets[0], evaluate=sets[1])["unseen"][0] == 50
    for reply in ("明天早上去机场", "あしたのあさにいきます", "ไปสนามบินพรุ่งนี้"):
        assert bleu([reply], [reply]) == pytest.approx(100)


def test_tasks_as_people_export_them(file):
    def rows(task):
        return task.train + task.dev

    assert len(rows(load_task(str(file("a.tsv", 'text\tlabel\n"So\t0\nnice\t1\nit was"\t0\n'))))) == 3
    lines = "text,label\n" + "".join(f"t{label},{label}\n" for label in (0, 1, 2, -1))
    with pytest.warns(dst.DstWarning, match="-1 means unlabelled"):
        assert load_task(str(file("b.csv", lines))).classes == 3
    with pytest.warns(dst.DstWarning, match="-1 is read as a class"):
        assert load_task(str(file("c.csv", lines.replace(",2", ",1")))).classes == 3

    cell = "\"{'text': ['at six'], 'answer_start': [%d]}\""
    text = "id,context,question,answers\n"
    text += f"q1,We open at six.,When?,{cell % 8}\nq2,We shut at six.,When?,{cell % 9}\n"
    with pytest.warns(dst.DstWarning, match=r"1 \(question q2\)"):
        assert {row.answers for row in rows(load_task(str(file("d.csv", text))))} == {((8, 14),)}
