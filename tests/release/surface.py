"""Finds the public surface of the dst_nb that is imported, by using it as a program would.

A surface has sections, and each section maps a name to a list. `record_surface.py` saves the part of a
release's that its docs show, and `broken` lists what today's no longer offers of it.
"""

import inspect
import io
import json
import re
import warnings
from collections import defaultdict
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import typer

import dst_nb as dst
from dst_nb.cli.main import app, main

from .stored import CORPUS, SECOND, stored_copy

# The other classes take internal objects, so only their instances are public.
CONSTRUCTORS = ("Corpus", "Dialogue", "Turn", "Run", "GeneratorRun", "Study")
PROTOCOLS = ("__fspath__", "__getitem__", "__iter__", "_repr_html_")
# Under these JSON keys, the next level is named by the data.
KEYED_BY_DATA = ("per_slot", "by_slot", "by_domain", "by_turn", "by_domain_count")


def parameters(function):
    found = []
    for parameter in inspect.signature(function).parameters.values():
        default = {} if parameter.default is parameter.empty else {"default": repr(parameter.default)}
        found.append({"name": parameter.name, "kind": parameter.kind.name.lower(), **default})
    return found


def command_parameters(command):
    """A command's arguments and flags, in the shape of a function's parameters."""
    found = []
    for parameter in command.params:
        facts = {} if parameter.required else {"default": str(parameter.default)}
        if parameter.param_type_name == "argument":
            takes = "one" if parameter.nargs == 1 else "many"
            found.append({"name": parameter.name, "kind": "positional_only", "takes": takes, **facts})
            continue
        takes = "many" if parameter.multiple else "one"
        if parameter.is_flag:
            takes = "nothing"
        for flag in (*parameter.opts, *parameter.secondary_opts):
            found.append({"name": flag, "kind": "keyword_only", "takes": takes, **facts})
    return found


def json_keys(value, prefix="", keyed_by_data=False):
    """The dotted path of every key."""
    found = set()
    if isinstance(value, list):
        for item in value:
            found |= json_keys(item, prefix)
    elif isinstance(value, dict):
        for key, item in value.items():
            path = prefix + ("*" if keyed_by_data else key)
            found |= {path, *json_keys(item, f"{path}.", key in KEYED_BY_DATA)}
    return found


class Surface:
    def __init__(self):
        self.sections = defaultdict(dict)

    def table(self, name, table):
        index = [f"index: {level}" for level in table.index.names if level]
        self.sections["columns"][name] = [*index, *map(str, table.columns)]

    def keys(self, name, record):
        self.sections["keys"][name] = sorted(json_keys(record))

    def instance(self, name, instance):
        """Notes an object's attributes, the parameters of its methods and the columns of its tables."""
        members = []
        for member in dir(instance):
            if member in PROTOCOLS:
                members.append(member)
            elif not member.startswith("_"):
                value = getattr(instance, member)
                members.append(f"{member}()" if inspect.isroutine(value) else member)
                if inspect.isroutine(value):
                    self.sections["parameters"][f"{name}.{member}"] = parameters(value)
                elif isinstance(value, pd.DataFrame):
                    self.table(f"{name}.{member}", value)
        self.sections["members"][name] = members

    def command(self, line, name=None):
        """Runs a command with --json, and notes the keys that it prints."""
        arguments = line.split() if isinstance(line, str) else line
        with redirect_stdout(io.StringIO()) as printed:
            try:
                main([*map(str, arguments), "--json"])
            except SystemExit as stop:
                assert not stop.code, f"dst-nb {line} ended with status {stop.code}"
        record = json.loads(printed.getvalue())
        self.keys(f"dst-nb {name or arguments[0]}", record)
        return record


def declared(surface):
    """The names, functions and commands, which need no run."""
    for prefix, module in (("", dst), ("plots.", dst.plots)):
        surface.sections["names"][prefix.rstrip(".") or "dst_nb"] = list(module.__all__)
        for name in module.__all__:
            value = getattr(module, name)
            if name in CONSTRUCTORS or (callable(value) and not inspect.isclass(value)):
                surface.sections["parameters"][prefix + name] = parameters(value)
    for error in (dst.DstError, dst.DstWarning):
        surface.sections["bases"][error.__name__] = [base.__name__ for base in error.__mro__[1:-1]]
    for name, command in typer.main.get_command(app).commands.items():
        surface.sections["parameters"][f"dst-nb {name}"] = command_parameters(command)


def of_data(surface):
    corpus = dst.load_corpus(CORPUS)
    annotated = {"user": "cheap", "spans": [{"slot": "price", "speaker": "user", "start": 0, "end": 5}]}
    Path("spans.jsonl").write_text(json.dumps({"id": "d", "turns": [annotated]}), encoding="utf-8")
    turn = dst.load_corpus("spans.jsonl")["train"][0].turns[0]
    spliced = dst.synthesize(corpus, k=1)["train"][0]
    surface.instance("Corpus", corpus)
    surface.instance("Dialogue", spliced)
    surface.instance("Turn", turn)
    surface.instance("Span", turn.spans[0])
    surface.instance("Origin", spliced.turns[0].source["user"])
    description = dst.describe(corpus)
    surface.instance("Description", description)
    surface.keys("Description.to_dict()", description.to_dict())
    surface.keys("Corpus.sizes()", corpus.sizes())
    surface.table("Corpus.to_frame()", corpus.to_frame())
    surface.table("relabel()", dst.relabel(corpus))
    surface.table("ngram_overlap()", dst.ngram_overlap(corpus))
    for number in range(1, 6):
        surface.table(f"published_table({number})", dst.published_table(number))
    surface.command(f"data {CORPUS}")
    surface.command(f"synth {CORPUS} --k 1 --out synthetic.jsonl")
    surface.command(f"overlap {CORPUS}")
    surface.command("notebooks notebooks")


def of_a_new_run(surface, name, run):
    """A stored run would only give back the release's own settings, history and result."""
    surface.instance(name, run)
    surface.keys(f"{name}.settings", run.settings)
    surface.keys(f"{name}.result", run.result)


def of_trackers(surface):
    brief = "--encoder encoder --epochs 1 --set epoch_steps=1 --aux demo-class --scheme mtl --set aux_rows=16"
    surface.command(f"train {CORPUS} --out new_tracker {brief}")
    of_a_new_run(surface, "Run", dst.Run("new_tracker"))
    tracker = dst.Tracker.load("tracker")
    predictions = tracker.track(dst.load_corpus(CORPUS)["test"])
    decisions = [decision for each in predictions for decision in each.updates.values()]
    copied = next(decision for decision in decisions if decision.span)
    surface.instance("Tracker", tracker)
    surface.instance("Conversation", tracker.conversation())
    surface.instance("Schema", tracker.schema)
    surface.instance("Prediction", predictions[0])
    surface.instance("Decision", copied)
    surface.keys("Decision.span", copied.span)
    scores = dst.score(predictions, CORPUS, variants={"centre": ["center"]})
    surface.instance("Scores", scores)
    surface.keys("Scores.to_dict()", scores.to_dict())
    for part in ("slot", "domain", "turn", "domain_count", "seen"):
        surface.table(f"Scores.by({part!r})", scores.by(part))
    surface.table("compare()", dst.compare(predictions, "tracker"))
    surface.command("evaluate tracker")
    surface.command(f"track tracker {CORPUS} --split test --out tracked.jsonl")
    surface.command("score tracker --against tracked.jsonl")
    surface.command("report new_tracker")


def of_generators(surface):
    brief = "--epochs 1 --set epoch_steps=1 --set width=32 --set max_reply_length=4 --set alpha=0.1"
    surface.command(f"train {CORPUS} --model generator --out new_generator {brief}", "train (generator)")
    run = dst.GeneratorRun("new_generator")
    of_a_new_run(surface, "GeneratorRun", run)
    surface.instance("Generator", run.generator)
    bleu = run.evaluate(progress=False)
    surface.instance("Bleu", bleu)
    surface.keys("Bleu.to_dict()", bleu.to_dict())
    surface.command("evaluate new_generator", "evaluate (generator)")
    surface.command("reply generator hello")


def of_studies(surface):
    for kind in ("trackers", "generators"):
        file = Path("studies", f"new_{kind}.toml")
        grid = Path("studies", f"{kind}.toml").read_text(encoding="utf-8").replace("seeds = 2", "seeds = 1")
        file.write_text(grid + "[[grid]]\nepochs = 1\nepoch_steps = 1\n", encoding="utf-8")
        surface.command(f"study {file} --dry-run", f"study --dry-run ({kind})")
        surface.command(f"study {file} --out new_{kind}", f"study ({kind})")
        study = dst.Study.load(file)
        surface.instance("Study", study)
        surface.table(f"Study.plan() ({kind})", study.plan(f"new_{kind}"))
        results = dst.Results.load(f"new_{kind}")
        surface.instance(f"Results of {kind}", results)
        surface.instance("Findings", results.findings())
        for method in ("summary", "compare", "table"):
            surface.table(f"Results of {kind}.{method}()", getattr(results, method)())
    surface.table("Results of trackers.slot_table()", dst.Results.load("new_trackers").slot_table())


def of_the_demo(surface):
    from dst_nb.studies import demo  # the command has no flag that would shorten its minutes of training

    brief = {"encoder": "encoder", "epochs": 2, "epoch_steps": 1, "dev_dialogues": 2, "train_share": 0.1}
    with patch.object(demo, "run_demo", partial(demo.run_demo, **brief)):
        surface.command("demo --out demo_runs")


PARTS = {
    "declared": declared,
    "data": of_data,
    "trackers": of_trackers,
    "generators": of_generators,
    "studies": of_studies,
    "demo": of_the_demo,
}


def surface_of(part, folder):
    surface = Surface()
    with stored_copy(folder), warnings.catch_warnings(action="ignore", category=dst.DstWarning):
        PARTS[part](surface)
    return surface.sections


def run_bench(encoder):
    """What `dst-nb bench --json` prints, and its surface. The benchmark's own test calls this."""
    surface = Surface()
    bench = dst.bench

    def noted(*arguments, **keywords):
        result = bench(*arguments, **keywords)
        surface.instance("Benchmark", result)
        return result

    with patch.object(dst, "bench", noted):
        record = surface.command(["bench", "--corpus", "demo", "--encoder", encoder, "--seconds", 0.1])
    return record, surface.sections


def withdrawn():
    """The names for which the changelog's table of upgrade steps has a row."""
    changelog = Path(__file__).parents[2] / "CHANGELOG.md"
    first_cells = re.findall(r"^\| (.*?) \|", changelog.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return {name for cell in first_cells for name in re.findall(r"`([\w-]+)`", cell)}


def recorded(part):
    """A part of the release's surface, less the names that have been withdrawn with an upgrade step."""
    sections = json.loads((SECOND / "surface.json").read_text(encoding="utf-8"))[part]
    gone = withdrawn()
    for entries in sections.values() if part != "presets" else []:
        for items in entries.values():
            items[:] = [
                each for each in items if (each if isinstance(each, str) else each["name"]) not in gone
            ]
    return sections


def counterpart(parameter, position, new):
    """Today's parameter that takes what a caller gave to the release's."""
    kind = parameter["kind"]
    if kind == "keyword_only":
        named = [each for each in new if each["kind"] in ("keyword_only", "positional_or_keyword")]
        return next((each for each in named if each["name"] == parameter["name"]), None)
    if kind == "var_keyword":
        return next((each for each in new if each["kind"] == kind), None)
    if position >= len(new):
        return None
    there = new[position]
    if kind == "positional_only":
        return there if there["kind"].startswith("positional") else None
    return there if (there["name"], there["kind"]) == (parameter["name"], kind) else None


def broken_calls(old, new):
    """Why a call that suited the `old` parameters would fail, or mean something else, with the `new`."""
    faults = []
    matched = []
    for position, parameter in enumerate(old):
        today = counterpart(parameter, position, new)
        if today is None:
            faults.append(f"{parameter['name']} is gone or has moved")
            continue
        matched.append(today)
        for fact in ("default", "takes"):
            if fact in parameter and today.get(fact) != parameter[fact]:
                faults.append(f"{parameter['name']} had {fact} {parameter[fact]}, and has {today.get(fact)}")
    for parameter in new:
        if (
            parameter not in matched
            and "default" not in parameter
            and not parameter["kind"].startswith("var")
        ):
            faults.append(f"{parameter['name']} is new and required")
    return faults


def broken(old, new):
    """All that a program written against the `old` surface would miss in the `new`. Additions are fine."""
    faults = []
    for section, entries in old.items():
        for name, items in entries.items():
            today = new.get(section, {}).get(name)
            if today is None:
                faults.append(f"{name} is gone")
            elif section == "parameters":
                faults += [f"{name}: {fault}" for fault in broken_calls(items, today)]
            else:
                faults += [
                    f"{name}: {item} is gone from its {section}" for item in items if item not in today
                ]
    return faults
