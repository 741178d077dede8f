import pytest

from dst_nb import Dialogue, Turn
from dst_nb.core.dialogues import Span
from dst_nb.synthesis.topic_changes import TopicChange, mine_topic_changes, rewritten


@pytest.mark.parametrize(
    ("reply", "is_kept"),
    [
        ("For how many?", True),
        ("No problem. For how many?", True),
        ("There are no such places.", False),
        ("I couldn\u2019t find any.", False),
        ("Sorry, it is fully booked.", False),
    ],
)
def test_a_refusal_stays_with_the_values_that_it_refused(reply, is_kept):
    def dialogue(food):
        state = {"hotel-area": "north", "restaurant-food": food}
        turns = [Turn("", "A hotel in the north.", {"hotel-area": "north"})]
        turns += [Turn("Done.", f"And some {food} food.", state), Turn(reply, "Let me think.", state)]
        return Dialogue(food, turns)

    training = [dialogue(food) for food in ("Thai", "Greek", "Polish", "Cuban", "Irish")]
    assert bool(mine_topic_changes(training)) == is_kept


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("An expensive place", "expensive", "cheap", "A cheap place"),
        ("Find a Thai place", "Thai", "Indian", "Find an Indian place"),
        ("Find an Indian place", "Indian", "European", "Find a European place"),
        ("Book a 2 seater", "2", "8", "Book an 8 seater"),
        ("Go to the Ritz", "Ritz", "the Oak", "Go to the Oak"),
        ("Go to the Ritz", "Ritz", "Oak", "Go to the Oak"),
        ("A pizza Thai style", "Thai", "Indian", "A pizza Indian style"),
    ],
)
def test_the_article_agrees_with_a_rewritten_value(text, old, new, expected):
    span = Span("x", "user", text.index(old), text.index(old) + len(old))
    change = TopicChange(Dialogue("d", [Turn("", text, {"x": old}, spans=(span,))]), 0, {"x": old})
    turn = rewritten(change, {"x": new})
    assert turn.user == expected
    assert [turn.user[span.start : span.end] for span in turn.spans] == [new]
