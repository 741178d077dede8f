from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dst_nb.preprocessing.forms import days_meant
from dst_nb.preprocessing.slot_types import readings

DAYS = st.dates(date(1950, 1, 1), date(2090, 1, 1))
WEDNESDAY = date(2026, 12, 30)


@given(
    DAYS, st.integers(0, 360), st.sampled_from(["%d %B", "%b %d", "%A, %B %d, %Y", "%Y-%m-%d", "%a %d %b"])
)
def test_a_written_date_is_found_whole_and_means_its_day(today, ahead, layout):
    words = (today + timedelta(ahead)).strftime(layout)
    assert [each.values for each in readings(f"Two of us, on {words} at 5 pm.", "date")] == [(words,)]
    assert days_meant(words, today)[0] == today + timedelta(ahead)


@given(DAYS, DAYS, st.sampled_from(["", "this ", "next ", "last "]))
def test_a_weekday_means_that_weekday_on_the_right_side_of_today(today, other, which):
    days = days_meant(f"{which}{other:%A}", today)
    assert days and all(day.weekday() == other.weekday() and abs((day - today).days) < 14 for day in days)
    assert all((day < today) == (which == "last ") for day in days)


PARTS = "the|31st|thirtieth|29|feb|May|of|next|last|week|month|in|a|few|two|days|ago|Sat|2028|2/30|0000-00-00"


@given(DAYS, st.lists(st.sampled_from(PARTS.split("|")), max_size=40))
def test_any_date_that_is_found_can_be_read(today, words):
    text = " ".join(words)
    for each in readings(text, "date"):
        assert len(days_meant(each.values[0], today, [text])) <= 2


@pytest.mark.parametrize(
    ("words", "context", "day"),
    [
        ("day after tomorrow", "", "2027-01-01"),
        ("2nd", "May I have the day?", "2027-01-02"),
        ("2nd", "Which day in May?", "2027-05-02"),
        ("Friday", "This is June. Have a nice weekend!", "2027-01-01"),
        ("Friday", "Which day next week?", "2027-01-08"),
        ("twenty-second of next month", "", "2027-01-22"),
        ("in three weeks", "", "2027-01-20"),
        *[(words, "", None) for words in ("4/5", "a week on Friday", "Monday 1 January", "30 February")],
        *[(words, "", None) for words in ("after Friday", "Monday or Tuesday", "in a few days")],
        ("Friday", "Which day in May?", None),
        ("2nd", "In May or in June?", None),
    ],
)
def test_a_date_is_worked_out_only_if_it_is_wholly_understood(words, context, day):
    assert [str(each) for each in days_meant(words, WEDNESDAY, [context])][:1] == ([day] if day else [])


@pytest.mark.parametrize(
    ("kind", "text", "found"),
    [
        ("phone", "On +44 (0)20 7946 0958 2 of us, 2027-03-05 at 10:30", ["+44 (0)20 7946 0958"]),
        ("phone", "It's oh seven seven double oh nine one", ["oh seven seven double oh nine one"]),
        ("email", "I'm at home.Write to zoë.o'neil+a@mail.example.org.", ["zoë.o'neil+a@mail.example.org"]),
        ("email", "It is kim at example dot org", ["kim at example dot org"]),
        ("date", "The second one, a table for 4 June 3rd", ["June 3rd"]),
    ],
)
def test_what_has_the_form(kind, text, found):
    assert [each.values[0] for each in readings(text, kind)] == found
