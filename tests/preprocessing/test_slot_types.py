from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dst_nb.preprocessing.slot_types import certainty, convert, is_of_type, readings, widened


@pytest.mark.parametrize(
    ("said", "written"),
    [
        ("3 pm", "15:00"),
        ("3PM", "15:00"),
        ("3 p.m.", "15:00"),
        ("at 3.30pm", "15:30"),
        ("930am", "09:30"),
        ("12 am", "00:00"),
        ("12:15 pm", "12:15"),
        ("three pm", "15:00"),
        ("six thirty in the evening", "18:30"),
        ("evening 6:30", "18:30"),
        ("half past 11 in the morning", "11:30"),
        ("quarter to four", "15:45"),
        ("quarter to 1 pm", "12:45"),
        ("quarter to 12 in the morning", "11:45"),
        ("8 tonight", "20:00"),
        ("7 o'clock", "07:00"),
        ("noon", "12:00"),
        ("midnight", "00:00"),
        ("03:30", "03:30"),
        ("six oh nine am", "06:09"),
        ("nine ten pm", "21:10"),
        ("twelve minutes past three", "15:12"),
        ("17 past 6 pm", "18:17"),
        ("ten to twelve", "11:50"),
        ("at 10 to 4", "15:50"),
        ("25 to 3", "14:35"),
        ("a quarter after five", "17:15"),
        ("twelve noon", "12:00"),
        ("at 0645", "06:45"),
        ("16:20:00", "16:20"),
    ],
)
def test_times(said, written):
    assert convert(said, "time") == written


@pytest.mark.parametrize(
    ("said", "written"),
    [
        ("two", "2"),
        ("Twenty-five", "25"),
        ("one hundred and five", "105"),
        ("three people", "3"),
        ("1,200", "1200"),
        ("2.5", "2.5"),
        ("-5", "-5"),
        ("minus seven", "-7"),
        ("\u22124", "-4"),
        ("-$40", "-40"),
        ("7k", "7000"),
        ("$2.25 million", "2250000"),
        ("five grand", "5000"),
        ("three dozen", "36"),
        ("a dozen", "12"),
        ("half a million", "500000"),
        ("a thousand", "1000"),
        ("three and a quarter", "3.25"),
        ("one and a half million", "1500000"),
        ("nine point two five", "9.25"),
        ("six thousand, two hundred dollars", "6200"),
        ("00501", "00501"),
        ("2.50", "2.50"),
    ],
)
def test_numbers(said, written):
    assert convert(said, "number") == written


KEPT = {
    "time": "as early as possible|between 3 and 5|dontcare|after 4 pm|not before noon|from 5 to 9|10 to 11"
    "|from ten to twelve|in 2 hours|9 am tomorrow|6 pm EST|8ish|2 or 3|around 7",
    "number": "two or three|a few|4+|over 9|3 weeks|6m|1/2|2-3|10%|a few hundred|hundreds|thousands|2nd|third"
    "|1,5|a dozen and a half|7 below zero|one two three|quarter of a million|5 kg",
}


@pytest.mark.parametrize("slot_type", KEPT)
def test_what_is_not_wholly_understood_keeps_its_words(slot_type):
    texts = KEPT[slot_type].split("|")
    assert [convert(text, slot_type) for text in texts] == texts
    assert not any(is_of_type(text, slot_type) for text in texts)


@pytest.mark.parametrize(
    ("words", "user", "system", "written", "sure"),
    [
        ("9", "Tonight there will be five of us at 9.", "", "21:00", True),
        ("10:15", "10:15", "When this evening?", "22:15", True),
        ("6:10", "Wake me at 6:10 tomorrow morning.", "", "06:10", True),
        ("7", "Supper at 7.", "", "19:00", True),
        ("7", "At 7 am.", "When tonight?", "07:00", True),
        ("8", "8 is fine.", "We have 6 pm or 8 pm.", "20:00", True),
        ("8", "We play 8-10pm.", "", "20:00", True),
        ("9", "From 6 pm to 9.", "", "21:00", True),
        ("9", "From 6 to 9.", "", "21:00", False),
        ("9", "Good evening, at 9 please.", "", "09:00", False),
        ("9", "At 9.", "Morning or evening?", "09:00", False),
        ("9", "I can't do the evening, so 9.", "", "09:00", False),
        ("9", "One night, arriving at 9.", "It is 80 per night.", "09:00", False),
        ("3", "I rang this morning. Is 3 free?", "", "15:00", False),
        ("10:15", "And dinner afterwards.", "", "10:15", True),
    ],
)
def test_the_context_decides_between_am_and_pm(words, user, system, written, sure):
    assert convert(words, "time", context=[user, system]) == written
    assert (certainty(words, "time", context=[user, system]) == 1) == sure


@pytest.mark.parametrize(
    ("text", "slot_type"),
    [
        ("Set it to [minus <12>] please", "number"),
        ("I can pay [<30>k].", "number"),
        ("Make it [<three> dozen].", "number"),
        ("For [<four> and a half] hours", "number"),
        ("We need [at least <6>] chairs", "number"),
        ("Ages [<65>+] only", "number"),
        ("Worth [a few <hundred>].", "number"),
        ("Raise [<4>m] by May", "number"),
        ("Add [<3>/4] of it", "number"),
        ("Between 2-[<3>] of them", "number"),
        ("Come [no later than <6> pm].", "time"),
        ("Come at [quarter to <6>].", "time"),
        ("Open from [<5>] to 9.", "time"),
        ("Open from 5 to [<9>].", "time"),
        ("Come [<soon>], after 5.", "time"),
    ],
)
def test_a_copied_span_grows_to_what_changes_its_meaning(text, slot_type):
    """The span is in angle brackets, and what it grows to in square ones."""
    plain = text.translate(dict.fromkeys(map(ord, "[<>]")))
    start, end = widened(plain, text.index("<") - 1, text.index(">") - 2, slot_type)
    assert (start, end) == (text.index("["), text.index("]") - 3)


@given(
    st.decimals(0, 999, places=2),
    st.sampled_from([("", 1), ("-", -1), ("minus ", -1)]),
    st.sampled_from([("", 1), ("k", 1000), (" dozen", 12), (" million", 10**6)]),
)
def test_a_number_keeps_its_sign_and_size_even_if_only_its_digits_are_copied(digits, sign, factor):
    text = f"Make it {sign[0]}{digits}{factor[0]}, please."
    start = text.index(str(digits))
    words = text[slice(*widened(text, start, start + len(str(digits)), "number"))]
    assert Decimal(convert(words, "number")) == sign[1] * digits * factor[1]


@given(
    st.integers(0, 23), st.integers(0, 59), st.sampled_from(["{}:{:02} {}", "{}.{:02}{}", "at {} : {:02} {}"])
)
def test_a_twelve_hour_time_is_its_time_of_day(hour, minute, form):
    said = form.format(hour % 12 or 12, minute, "pm" if hour >= 12 else "am")
    assert convert(said, "time") == f"{hour:02}:{minute:02}"


@given(st.integers(0, 23), st.integers(0, 59), st.lists(st.sampled_from(["03:00", "12:00", "22:30"])))
def test_a_written_time_is_never_changed(hour, minute, known):
    written = f"{hour:02}:{minute:02}"
    assert convert(written, "time", known) == written


WORDS = "at 3 pm half past two 12:30 and twenty five to noon é - 1,5 minus a dozen k point 2.5 from".split()  # noqa: SIM905


@given(
    st.lists(st.sampled_from(WORDS), max_size=6).map(" ".join) | st.text(),
    st.sampled_from(["time", "number"]),
)
def test_readings_lie_in_order_and_converting_twice_changes_nothing(text, slot_type):
    edges = [edge for reading in readings(text, slot_type) for edge in reading[:2]]
    assert edges == sorted(edges) and all(0 <= edge <= len(text) for edge in edges)
    once = convert(text, slot_type)
    assert convert(once, slot_type) == once
    for reading in readings(text, slot_type):
        start, end = widened(text, reading.start, reading.end, slot_type)
        assert 0 <= start <= reading.start < reading.end <= end <= len(text)
