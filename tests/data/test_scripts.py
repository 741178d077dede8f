import pytest
from hypothesis import given
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.data.reading import Reading
from dst_nb.data.scripts import as_script, read_script

CLEAN = """\
Dialogue 1
Agent: Hello.
User: A *big* room for Jo: two nights
Set: guest_name = Jo; nights = two
Agent: Anything else?
User: Forget the nights; no nuts; no eggs
Set: nights = none; diet = no nuts; no eggs
Agent: Bye.
End

Dialogue 2
User: It's Al
Set: guest_name = Al
End
"""


def load(tmp_path, text, name="reply.txt"):
    (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    return dst.load_corpus(tmp_path / name)["train"]


def test_changes_become_states(tmp_path):
    first, second = load(tmp_path, CLEAN)
    assert [turn.state for turn in first.turns] == [
        {"guest_name": "Jo", "nights": "two"},
        {"guest_name": "Jo", "diet": "no nuts; no eggs"},
    ]
    assert (first.turns[0].user, first.closing) == ("A *big* room for Jo: two nights", "Bye.")
    assert (second.id, second.labelled_by) == ("reply-2", "llm")


def marked(before, after):
    text = CLEAN
    for name in ("User", "Agent", "Set"):
        text = text.replace(f"{name}:", f"{before}{name}{after}")
    return text


@pytest.mark.parametrize(
    "text",
    [
        f"Sure! Here are the dialogues:\n\n```text\n{CLEAN}```\n\nShall I write more?",
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n\n").replace("Dialogue", "---\n### Dialogue"),
        marked("**", ":**").replace("End", "**End**").replace("_", "\\_"),
        marked("- **", "**:"),
        CLEAN.replace("Agent:", "ASSISTANT:").replace("Set:", "State:").replace("= Jo;", '= "Jo",'),
        CLEAN.replace("for Jo", "\nfor Jo").replace("Jo; nights", "Jo\nnights"),
        CLEAN.replace("End\n", "") + "\nI hope that these help.",
        CLEAN.replace("Dialogue 1\n", "").replace("Dialogue 2\n", ""),
    ],
)
def test_a_reply_as_it_is_saved_reads_like_a_clean_one(tmp_path, text):
    assert load(tmp_path, text, "reply.md") == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("User: It's Bo\n", "no End line"),
        ("User: It's Bo\nSet: guest_name: Bo\nEnd", "not slot = value"),
        ("User: Hi\nAgent: Is it Bo?\nSet: guest_name = Bo\nEnd", "does not follow a User line"),
    ],
)
def test_a_cut_or_malformed_dialogue_is_dropped_and_counted(tmp_path, more, cause):
    with pytest.warns(dst.DstWarning, match=rf"{cause}.*: 1 \(reply, line 16\)"):
        assert len(load(tmp_path, f"{CLEAN}Dialogue 3\n{more}")) == 2


def test_a_transcript_without_labels_is_unlabelled_and_real(tmp_path):
    (dialogue,) = load(tmp_path, "User: Hello\nAgent: Hi\nUser: Bye")
    assert [turn.state for turn in dialogue.turns] == [None, None] and not dialogue.labelled_by


def test_a_folder_of_replies_keeps_its_provenance_when_saved(tmp_path):
    load(tmp_path, CLEAN, "one.txt")
    (tmp_path / "test.txt").write_text(CLEAN)
    corpus = dst.load_corpus(tmp_path)
    assert [each.id for each in corpus["train"]] == ["one-1", "one-2", "test-1", "test-2"]
    dst.save_corpus(corpus, tmp_path / "all.jsonl")
    assert dst.load_corpus(tmp_path / "all.jsonl").splits == corpus.splits
    assert dst.load_corpus(corpus.to_datasets()).splits == corpus.splits


words = st.sampled_from(["End", "User: hi", "a; b", "2.50", "Zoë", "Dialogue 2", "x", "#4", "it's"])
turns = st.builds(
    dst.Turn, words | st.just(""), words, st.dictionaries(st.sampled_from(["a", "b-c d"]), words)
)


@given(st.lists(turns, min_size=1, max_size=4).filter(lambda turns: any(turn.state for turn in turns)))
def test_a_dialogue_survives_being_written_and_read(turns):
    (read,) = read_script(as_script(dst.Dialogue("d", turns), "Dialogue 1"), "d", Reading())
    assert list(read.turns) == turns
