"""The labelling widget: its commands without a browser, and then in JupyterLab."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

import dst_nb as dst
from dst_nb.metrics.predictions import Prediction
from dst_nb.viz.label import Console, Labelling, search, view
from dst_nb.viz.labelling import LabelFile, Suggester

PET = {"values": ["dog", "cat"], "closed": True}
SLOTS = {"pet": PET, "day": {}, "time": {"type": "time"}}


class Spotter:
    """A tracker that spots a few words, and doubts every dog."""

    def track(self, dialogues):
        words = {"dog": "pet", "cat": "pet", "Friday": "day", "Monday": "day", "Patel": "vet"}
        for dialogue in dialogues:
            state = {}
            for index, turn in enumerate(dialogue.turns):
                state = state | {words[word]: word for word in turn.user.split() if word in words}
                confidence = 0.3 if state.get("pet") == "dog" else 0.9
                yield Prediction(dialogue.id, index, state, state_confidence=confidence)


def chats(*texts):
    turns = [[dst.Turn("", user) for user in text.split("|")] for text in texts]
    return dst.Corpus({"train": [dst.Dialogue(f"d{number}", each) for number, each in enumerate(turns)]})


@pytest.fixture
def start(tmp_path):
    def console(corpus, slots=SLOTS):
        schema = dst.Schema.load({"slots": slots})
        file = LabelFile(corpus, tmp_path / "done.jsonl", schema)
        return Console(Labelling(file, Suggester(schema, Spotter(), tmp_path / "runs")))

    return console


def type_in(console, *texts):
    for text in texts:
        console.receive({"texts": [text], "command": None, "version": console.version})
    return " ".join(console.messages)


def labels(console):
    return [each.turns[-1].state for each in dst.load_corpus(console.work.file.path)["train"]]


def test_a_cat_comes_before_a_second_dog_even_at_the_end_of_an_archive(start):
    console = start(chats(*["my dog"] * 400, *["my cat"] * 20))
    type_in(console, "ok", "ok")
    assert labels(console) == [{"pet": "dog"}, {"pet": "cat"}]


def test_a_draft_is_no_label_and_comes_first_after_a_restart(start):
    corpus = chats("my dog", "hello")
    console = start(corpus)
    type_in(console, ">", "ti=4 pm")
    assert labels(console) == [None]
    assert start(corpus).work.states == [{"time": "16:00"}]


def test_a_review_starts_at_a_slip(start):
    dialogues = chats("a cat", "my cat", "one cat")["train"]
    states = [{"pet": "cat"}, {"pet": "dog"}, {"pet": "cat"}]
    pairs = zip(dialogues, states, strict=True)
    corpus = dst.Corpus(
        {"test": [replace(each, turns=[replace(each.turns[0], state=s)]) for each, s in pairs]}
    )
    assert start(corpus).work.key == ("test", "d1")


@pytest.mark.parametrize("take_back", ["u", "day=Friday"])
def test_taking_back_a_correction_leaves_a_later_value(start, take_back):
    console = start(chats("on Friday|yes|no Monday"))
    type_in(console, "day=Monday", take_back)
    assert [state["day"] for state in console.work.states] == ["Friday", "Friday", "Monday"]


def test_undo_takes_back_a_confirmation(start):
    console = start(chats("my dog", "my cat"))
    type_in(console, "day=today", "ok", "u")
    assert console.work.key[1] == "d0" and labels(console) == [None]
    assert "nothing to undo" in type_in(console, "u", "u")


def test_a_confirmed_dialogue_is_found_and_mended_after_a_restart(start):
    corpus = chats("my dog Rex", "my cat Tom")
    type_in(start(corpus), "ok", "ok")
    console = start(corpus)
    assert len(search(console.work, "")) == 2 and search(console.work, "TOM cat") == [("train", "d1")]
    type_in(console, "/open d1", "day=today")
    assert labels(console) == [{"pet": "dog"}, {"pet": "cat", "day": "today"}]
    type_in(console, "<<")
    assert console.work.key[1] == "d0"


def test_an_added_slot_is_suggested_and_must_be_checked(start):
    corpus = chats("dog for Patel", "my cat", "hello")
    type_in(start(corpus), "ok", "ok")
    console = start(corpus, SLOTS | {"vet": {}})
    assert "to check for vet: 2" in console.messages[0] and labels(console) == [None, None]
    assert console.work.key[1] in ("d0", "d1")
    type_in(console, "/open d0")
    assert console.work.states == [{"pet": "dog", "vet": "Patel"}]
    type_in(console, "vet=")
    assert console.work.states == [{"pet": "dog"}] and labels(console) == [None, None]
    type_in(console, "u", "ok")
    assert labels(console) == [{"pet": "dog", "vet": "Patel"}, None]
    type_in(console, "/accept vet")
    assert labels(console)[1] == {"pet": "cat"}
    type_in(console, "/check day")
    assert labels(console) == [None, None]


@pytest.mark.parametrize(
    ("commands", "state"),
    [(["/rename pet=animal"], {"animal": "dog"}), (["/drop pet", "ok"], {}), (["pet=", "ok"], {})],
)
def test_a_renamed_slot_is_carried_over_or_cleared(start, commands, state):
    type_in(start(chats("my dog")), "ok")
    console = start(chats("my dog"), {"animal": PET})
    assert "/rename pet=NEW" in console.messages[0] and labels(console) == [None]
    type_in(console, *commands)
    assert labels(console) == [state] and console.work.file.done


def test_a_value_that_has_left_its_list_must_be_corrected(start):
    type_in(start(chats("my dog")), "ok")
    console = start(chats("my dog"), {"pet": {"values": ["hound", "cat"], "closed": True}})
    assert "not on its closed list" in type_in(console, "ok") and not console.work.file.done
    assert not type_in(console, "pet=Hound", "ok") and labels(console) == [{"pet": "hound"}]


@pytest.mark.parametrize(
    "text", ["pet=ferret", "time=soon", "colour=red", "=red", "9:day=x", "what", "/open d7", "/drop pet", "!"]
)
def test_a_refused_command_stops_what_was_typed_after_it(start, text):
    console = start(chats("my dog"))
    for each in (text, ""):
        console.receive({"texts": [each], "command": None, "version": 0})
    assert len(console.messages) == 2 and not console.work.file.path.exists()


def test_text_stays_text_and_slots_offer_their_values(start):
    corpus = dst.Corpus({"train": [dst.Dialogue('"><i>x', [dst.Turn("", "<script><hr> for Storm 42")])]})
    console = start(corpus, SLOTS | {"<u>": {}})
    parts = len(view(console)["parts"])
    type_in(console, 'day="><script>', "ok", "?<script>", "<script>")
    page = "".join(view(console)["parts"])
    assert len(view(console)["parts"]) == parts and not any(tag in page for tag in ("<script", "<u>", "<i>x"))
    assert 'value="Storm 42"' in page and 'value="cat"' in page


def test_in_jupyterlab(page, lab, trained):
    """One kernel for all of it, since starting one takes longer than the rest."""
    film, long_name = "cinema-film", "a_slot_with_a_name_that_is_far_too_long_for_one_line"
    texts = ["|".join(f"Call {call}, turn {turn}" for turn in range(30)) for call in range(4)]
    dst.save_corpus(chats(*texts), lab.folder / "chats.jsonl")
    out, schema, gate = (lab.folder / name for name in ("done.jsonl", "slots.toml", "gate"))
    schema.write_text(f"[slots.{film}]\n[slots.day]\n[slots.pet]\nvalues = ['dog']\nclosed = true\n")
    lab.run(
        "import os, time, dst_nb as dst\n"
        f"tracker = {str(trained.path)!r}\n"
        "widget = dst.label('chats.jsonl', out='done.jsonl', schema='slots.toml', tracker=tracker)\n"
        "def busy(*message):\n    while os.path.exists('gate'):\n        time.sleep(0.01)\n"
        "widget.children[0].on_msg(busy)\nwidget"
    )
    page.set_viewport_size({"width": 1100, "height": 900})
    widget, keys = page.locator(".dst-form"), page.get_by_label("Keys")
    confirm = widget.get_by_role("button", name="Confirm")

    def type_ahead(*texts):
        for text in texts:
            page.keyboard.type(f"{text}\n")

    expect(widget).to_contain_text("0 of 4 dialogues confirmed")
    gate.touch()
    keys.click()
    type_ahead("day=Friday", "film=Zebra Crossing", *[""] * 25, "day=Monday")
    expect(keys).to_have_value("")
    gate.unlink()
    current = widget.locator("[data-current]")
    expect(current).to_contain_text("day = Monday")
    expect(current).to_contain_text("turn 25")
    expect(current).to_be_in_viewport(ratio=0.9)
    expect(keys).to_be_in_viewport()

    # The second click of a double one may come after the next dialogue is on show.
    keys.fill("pet=dog")
    confirm.click()
    expect(widget).to_contain_text("1 of 4 dialogues confirmed")
    confirm.dispatch_event("click", {"detail": 2})
    gate.touch()
    type_ahead("<")
    confirm.click()
    confirm.click()
    gate.unlink()
    expect(widget).to_contain_text("sent too early: Confirm")
    expect(widget).to_contain_text("2 of 4 dialogues confirmed")
    (done,) = [each for each in dst.load_corpus(out)["train"] if "day" in each.turns[0].state]
    assert done.turns[0].state == {"day": "Friday", film: "Zebra Crossing"}
    assert (done.turns[25].state["day"], done.turns[25].state["pet"]) == ("Monday", "dog")

    widget.get_by_label("day", exact=True).fill("the old way")
    page.keyboard.press("Enter")
    expect(current).to_contain_text("day = the old way")
    expect(keys).to_be_focused()
    widget.get_by_label("pet", exact=True).select_option("dog")
    expect(current).to_contain_text("pet = dog")

    schema.write_text(f"{schema.read_text()}[slots.{long_name}]\n")
    lab.run_all()
    expect(widget).to_contain_text(f"to check for {long_name}: 2")
    assert all(each.turns[0].state is None for each in dst.load_corpus(out)["train"])
    name = widget.locator("label span", has_text=long_name)
    assert name.evaluate("name => name.scrollWidth <= name.parentNode.clientWidth")
    widget.get_by_label("Search").fill("zebra")
    page.keyboard.press("Enter")
    widget.get_by_role("button", name=done.id).click()
    expect(current).to_contain_text("Zebra Crossing")
    confirm.dblclick()
    expect(keys).to_be_focused()
    expect(widget).to_contain_text("1 of 4 dialogues confirmed")
    assert dst.load_corpus(out).labelled("train") == [done]
