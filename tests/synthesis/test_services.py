from importlib.resources import files
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from dst_nb.core.dialogues import slots_of
from dst_nb.preprocessing.labels import Labeller
from dst_nb.preprocessing.schema import LabelRules, declared_schema, disallowed_labels, with_converted_labels
from dst_nb.synthesis.services import from_template, services, written_dialogues
from dst_nb.tracking.memory import gold_memories, remembering_labels
from dst_nb.training.pretraining_data import view


def test_every_template_gives_labels_that_the_gates_can_reach():
    changes = missed = 0
    for service in [*services(), *services(held_out=True)]:
        schema = declared_schema(service.slots)
        for template in service.templates:
            dialogue = with_converted_labels(from_template(service, template, Random(0)), schema)
            assert disallowed_labels([dialogue], schema) == []
            assert not any("{" in turn.user + turn.system or "=>" in turn.user for turn in dialogue.turns)
            before = {}
            memories = gold_memories(dialogue, schema, several=True)
            every = remembering_labels(dialogue, memories, Labeller(schema, LabelRules()))
            for turn, labels in zip(dialogue.turns, every, strict=True):
                changed = {slot for slot, _ in turn.state.items() - before.items()}
                changes += len(changed)
                missed += len(changed - labels.keys())
                before = turn.state
    assert changes > 5000 and missed < changes / 200


def test_the_written_dialogues_pass_their_checks_and_none_is_unused():
    written = [each for each in (*services(), *services(held_out=True)) if each.is_written]
    stored = (files("dst_nb") / "starter" / "written").iterdir()
    assert sorted(f"{each.name}.txt" for each in written) == sorted(file.name for file in stored)
    assert min(len(written_dialogues(each)) for each in written) >= 8
    assert all(each.is_written for each in services(held_out=True))


@given(st.integers())
def test_a_view_keeps_every_slot_apart(seed):
    random = Random(seed)
    service = random.choice([each for each in services() if each.templates])
    dialogue = from_template(service, random.choice(service.templates), random)
    seen, schema, names = view(dialogue, service.slots, service.aliases, random)
    assert sorted(names.values()) == sorted(schema.slots)
    assert slots_of([seen]) == sorted(names[slot] for slot in slots_of([dialogue]) if slot in names)
