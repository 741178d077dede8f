"""A program that follows the docs of release 37ea89b keeps working, or the changelog has its upgrade step."""

import re

import pytest

import dst_nb as dst
from dst_nb.training.kinds import kind_named

from .surface import PARTS, broken, broken_calls, json_keys, parameters, recorded, surface_of

# The changelog has the upgrade step for the defaults of these two, as keywords and as flags.
NEW_DEFAULTS = re.compile(r": (--)?(carry.forward|blank.unlabelled) had default False,")


@pytest.mark.parametrize("part", PARTS)
def test_todays_surface_contains_the_releases(part, tmp_path):
    assert recorded(part)
    faults = broken(recorded(part), surface_of(part, tmp_path))
    assert [fault for fault in faults if not NEW_DEFAULTS.search(fault)] == []


@pytest.mark.parametrize(
    ("model", "part", "run"), [("tracker", "trackers", "Run"), ("generator", "generators", "GeneratorRun")]
)
def test_every_preset_and_setting_can_still_be_asked_for(model, part, run):
    """A `Study` checks its presets and settings at once, and trains nothing."""
    dst.Study(model=model, corpus="demo", preset=recorded("presets")[model])
    settings = kind_named(model).settings_class().model_dump()
    dst.Study(
        model=model,
        corpus="demo",
        **{name: settings[name] for name in recorded(part)["keys"][f"{run}.settings"]},
    )
    with pytest.raises(dst.DstError):
        dst.Study(model=model, corpus="demo", preset="no such preset")


def released(corpus, split=None, *, seed=0, **settings): ...


@pytest.mark.parametrize(
    ("today", "breaks"),
    [
        (lambda corpus, split=None, *, seed=0, **settings: None, False),
        (lambda corpus, split=None, seed=0, more=1, **changes: None, False),
        (lambda corpus=None, split=None, *, more=1, seed=0, **settings: None, False),
        (lambda data, split=None, *, seed=0, **settings: None, True),
        (lambda corpus, more=1, split=None, *, seed=0, **settings: None, True),
        (lambda corpus, *, split=None, seed=0, **settings: None, True),
        (lambda corpus, split, *, seed=0, **settings: None, True),
        (lambda corpus, split=None, *, seed=1, **settings: None, True),
        (lambda corpus, split=None, *, seed=0, more, **settings: None, True),
        (lambda corpus, split=None, *, seed=0: None, True),
    ],
)
def test_the_check_tells_an_addition_from_a_break(today, breaks):
    assert bool(broken_calls(parameters(released), parameters(today))) == breaks


def test_the_check_notices_a_lost_key():
    def surface(record):
        return {"keys": {"dst-nb study": sorted(json_keys(record))}}

    old = surface({"runs": [{"seed": 0}]})
    assert broken(old, surface({"runs": [{"seed": 0, "more": 1}]})) == []
    assert len(broken(old, surface({"runs": [{"number": 0}]}))) == len(broken(old, {})) == 1
