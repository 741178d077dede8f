import pytest
from hypothesis import given
from hypothesis import strategies as st

from dst_nb.preprocessing.slot_types import convert, readings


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
        ("as early as possible", "as early as possible"),
        ("between 3 and 5", "between 3 and 5"),
        ("dontcare", "dontcare"),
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
        ("two or three", "two or three"),
        ("a few", "a few"),
    ],
)
def test_numbers(said, written):
    assert convert(said, "number") == written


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


WORDS = [
    "at",
    "3",
    "pm",
    "half",
    "past",
    "two",
    "12:30",
    "and",
    "twenty",
    "five",
    "to",
    "noon",
    "é",
    "-",
    "1,5",
]


@given(
    st.lists(st.sampled_from(WORDS), max_size=6).map(" ".join) | st.text(),
    st.sampled_from(["time", "number"]),
)
def test_readings_lie_in_order_and_converting_twice_changes_nothing(text, slot_type):
    edges = [edge for reading in readings(text, slot_type) for edge in reading[:2]]
    assert edges == sorted(edges) and all(0 <= edge <= len(text) for edge in edges)
    once = convert(text, slot_type)
    assert convert(once, slot_type) == once
