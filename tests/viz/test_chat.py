"""The box in which you type to a tracker."""

import html

from playwright.sync_api import expect

from dst_nb.viz.chat import TypedChat

AWKWARD = "<script>$x$ & </table>"


def test_a_typed_chat_tracks_keeps_text_as_text_and_starts_again(trained, demo):
    typed, chat = TypedChat(trained.tracker), trained.tracker.conversation()
    for system, user in [
        *((turn.system, turn.user) for turn in demo["train"][0].turns[:2]),
        (AWKWARD, AWKWARD),
    ]:
        typed.receive({"command": None, "texts": [system, user]})
        chat.update(user, system)
    assert chat.state and typed.chat.state == chat.state and all(slot in typed.html() for slot in chat.state)
    assert html.escape(AWKWARD) in typed.html() and "<script>" not in typed.html()
    typed.receive({"command": "restart", "texts": ["", ""]})
    assert "script" not in typed.html() and not typed.chat.state


def test_turns_typed_ahead_of_a_busy_kernel_arrive_whole_and_in_order(page, lab, trained):
    lab.run(
        f"import os, time, dst_nb as dst\nwidget = dst.explore_tracker({str(trained.path)!r})\n"
        "def busy(*message):\n    while os.path.exists('gate'):\n        time.sleep(0.01)\n"
        "widget.children[0].on_msg(busy)\nwidget"
    )
    system, user = (page.get_by_label(name, exact=True) for name in ("System", "User"))
    user.click()
    (lab.folder / "gate").touch()
    page.keyboard.type("A taxi, please.\nTo the mill.\n")
    system.click()
    page.keyboard.type("When?\nAt noon.\nHalf a tu")
    (lab.folder / "gate").unlink()
    said = page.locator(".dst-form table").first.locator("td:not(:last-child)")
    expect(said).to_have_text(["", "A taxi, please.", "", "To the mill.", "When?", "At noon."])
    expect(user).to_have_value("Half a tu")
