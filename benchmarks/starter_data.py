"""Turn four public data sets into a folder of `extra_data` for pre-training a starter.

Usage: python benchmarks/starter_data.py CLONES OUT

CLONES holds clones of the GitHub repositories fairyshine/Seal-Tools, PolyAI-LDN/task-specific-datasets and
sonos/nlu-benchmark. SQuAD comes from where `aux=squad` takes it. Each utterance becomes one turn.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from random import Random
from typing import Any

import regex

import dst_nb as dst
from dst_nb.core.dialogues import Dialogue, Turn
from dst_nb.core.text import find_mentions
from dst_nb.data.reading import MAX_SLOTS
from dst_nb.data.tasks import Question, load_task

Case = tuple[Turn, dict[str, str]]  # a turn, and the description of each slot of its domains
MOST = 3000  # turns of one data set


def read_json(file: Path) -> Any:
    return json.loads(file.read_text("utf-8", errors="replace"))  # one file of SNIPS has invalid bytes


def read_lines(file: Path) -> list[Any]:
    return [json.loads(line) for line in file.read_text("utf-8").split("\n") if line]


def seal_tools(clones: Path) -> Iterator[Case]:
    folder = clones / "Seal-Tools" / "Seal-Tools_Dataset"
    tools = {tool["api_name"]: tool["parameters"] for tool in read_lines(folder / "tool.jsonl")}
    for part in ("dev", "test_in_domain", "test_out_domain"):
        for record in read_lines(folder / f"{part}.jsonl"):
            state: dict[str, str] = {}
            slots: dict[str, str] = {}
            for call in record["calling"]:
                api = call["api"]
                slots |= {f"{api}-{name}": each["description"] for name, each in tools[api].items()}
                state |= {f"{api}-{name}": str(value) for name, value in call["parameters"].items()}
            # An argument may be another call's result, or a date in another form.
            said = {slot: value for slot, value in state.items() if find_mentions(record["query"], value)}
            kept = {slot: text for slot, text in slots.items() if slot in said or slot not in state}
            yield Turn("", record["query"], {slot: said[slot] for slot in kept if slot in said}), kept


def nlupp(clones: Path) -> Iterator[Case]:
    folder = clones / "task-specific-datasets" / "nlupp" / "data"
    ontology = read_json(folder / "ontology.json")["slots"]
    for file in sorted(folder.glob("*/fold*.json")):
        domain = file.parent.name
        own = {name: each for name, each in ontology.items() if {domain, "general"} & set(each["domain"])}
        for record in read_json(file):
            state = {f"{domain}-{name}": each["text"] for name, each in record.get("slots", {}).items()}
            yield (
                Turn("", record["text"], state),
                {f"{domain}-{name}": own[name]["description"] for name in own},
            )


def snips(clones: Path) -> Iterator[Case]:
    for file in sorted(clones.glob("nlu-benchmark/2017-06-custom-intent-engines/*/train_*_full.json")):
        ((intent, records),) = read_json(file).items()
        for pieces in (record["data"] for record in records):
            state = {
                f"{intent}-{each['entity']}": each["text"].strip() for each in pieces if "entity" in each
            }
            yield Turn("", "".join(each["text"] for each in pieces), state), dict.fromkeys(state, "")


def squad(rows: Iterable[Question]) -> Iterator[Case]:
    """A passage is a domain and its questions are slots. The user says a sentence that has an answer."""
    passages = defaultdict(list)
    for row in rows:
        passages[row.context].append(row)
    for number, (text, questions) in enumerate(passages.items()):
        named = {"_".join(regex.findall(r"\p{L}{4,}", row.question.lower())[-3:]): row for row in questions}
        slots = {f"topic{number}-{name}": row for name, row in named.items() if name}
        for sentence in regex.finditer(r"\S.*?(?:(?<=\p{Ll}{2})[.!?](?= \p{Lu})|$)", text):
            answers = {slot: row.answers[0] for slot, row in slots.items() if row.answers}
            inside = {
                slot: text[start:end]
                for slot, (start, end) in answers.items()
                if sentence.start() <= start and end <= sentence.end()
            }
            if inside and len(sentence[0]) < 220:
                asked = slots[next(iter(inside))].question * (sentence.start() % 2)
                yield Turn(asked, sentence[0], inside), {slot: row.question for slot, row in slots.items()}


def save(name: str, cases: Iterable[Case], out: Path) -> None:
    """Write a sample of the cases that fill a slot, in as many corpora as the limit on slots asks for."""
    filled = [case for case in cases if case[0].state]
    parts: list[tuple[list[Dialogue], dict[str, str]]] = [([], {})]
    for number in sorted(Random(0).sample(range(len(filled)), min(MOST, len(filled)))):
        turn, slots = filled[number]
        if len(parts[-1][1] | slots) > MAX_SLOTS:
            parts.append(([], {}))
        parts[-1][0].append(Dialogue(f"{name}-{number}", [turn]))
        parts[-1][1].update(slots)
    out.mkdir(parents=True, exist_ok=True)
    for number, (dialogues, slots) in enumerate(parts, 1):
        dst.save_corpus(dst.Corpus({"train": dialogues}), out / f"{name}-{number}.jsonl")
        schema = {"slots": {slot: {"description": text} for slot, text in slots.items()}}
        (out / f"{name}-{number}.schema.json").write_text(json.dumps(schema), "utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    clones, out = map(Path, sys.argv[1:])
    for read in (seal_tools, nlupp, snips):
        save(read.__name__, read(clones), out)
    save("squad", squad(row for row in load_task("squad").train if isinstance(row, Question)), out)
