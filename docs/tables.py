"""Write the tables of the README and the manual: scores from nbs/studies, and settings from the library.

Usage: make tables

A table stands between `<!-- table: NAME -->` and `<!-- end -->`, where NAME is a function of this file.
"""

import json
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

import dst_nb as dst
from dst_nb.training.kinds import kind_named
from dst_nb.training.settings import TrainingSettings

ROOT = Path(__file__).parent.parent
STUDIES = ROOT / "nbs" / "studies"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CORPORA = {"sim-m": "sim-M", "sim-r": "sim-R", "woz2": "WOZ 2.0", "multiwoz21-table": "MultiWOZ 2.1"}
SOURCES = {"star": "STAR, 4 tasks", "hr": "HR-MultiWOZ, 5 forms", "parcel": "`parcel`", "pets": "`pets`"}
NOT_RUN = "not run"

Row = dict[str, object]
TABLES: dict[str, Callable[[], list[Row]]] = {}


def table(function: Callable[[], list[Row]]) -> Callable[[], list[Row]]:
    """Make a table known to the pages by its function's name."""
    TABLES[function.__name__] = function
    return function


@cache
def results(name: str) -> dst.Results:
    """A shipped study's results."""
    return dst.Results.load(STUDIES / name)


def spread(scores: "pd.Series[float]", decimals: int = 1, seeds: int = 3) -> str:
    """The mean and standard deviation, with the number of seeds unless it is the table's usual one."""
    if len(scores) < 2:
        return f"{scores.iloc[0]:.{decimals}f} (1 seed)" if len(scores) else NOT_RUN
    count = "" if len(scores) == seeds else f" ({len(scores)} seeds)"
    return f"{scores.mean():.{decimals}f} ± {scores.std():.{decimals}f}{count}"


def gain(row: Any, decimals: int = 1) -> str:
    """A row of `Results.compare` or `Results.pooled`, with its 95% interval."""
    interval = "" if pd.isna(row.low) else f" ({row.low:+.{decimals}f} to {row.high:+.{decimals}f})"
    return f"{row.difference:+.{decimals}f}{interval}{row.stars}".replace("*", r"\*")


def optional(value: Any, form: str = ".1f") -> str:
    """A figure, or nothing where there is none."""
    return "" if pd.isna(value) else format(value, form)


def published(corpus: str) -> str:
    """The RoBERTa-base baseline of Heck et al. (2020)."""
    return str(dst.published_table(1).loc["none", f"{corpus.removesuffix('-table')} MTL"])


def on_small_corpora(runs: pd.DataFrame) -> Row:
    """The test JGA of these runs on sim-M and on WOZ."""
    return {CORPORA[name]: spread(runs.loc[runs["corpus"] == name, "test_jga"]) for name in ("sim-m", "woz2")}


def whole_corpus(preset: str) -> Row:
    """A preset's scores, as it comes."""
    runs = results("baselines").runs
    return on_small_corpora(runs[runs["preset"] == preset])


def twenty(query: str) -> Row:
    """The scores of some runs on twenty dialogues, with no schema."""
    runs = results("few_shot").runs.query("train_dialogues == 20")
    return on_small_corpora(runs[(runs["schema"] == "")].query(query))


@table
def headline() -> list[Row]:
    """The README's table."""
    label = "Test joint goal accuracy"
    return [
        {label: "20 dialogues, `few-shot`", **twenty("starter == 'shipped'")},
        {label: "20 dialogues, `quick` (TripPy on MiniLM)", **twenty("preset == 'quick'")},
        {label: "all dialogues, `few-shot`", **whole_corpus("few-shot")},
        {label: "all dialogues, `default` (TripPy on RoBERTa)", **whole_corpus("default")},
        {label: "all dialogues, TripPy as published"}
        | {CORPORA[each]: published(each) for each in ("sim-m", "woz2")},
    ]


@table
def whole_corpora() -> list[Row]:
    """Each preset on all of sim-M and WOZ."""
    rows: list[Row] = [
        {"Preset": f"`{name}`", **whole_corpus(name)} for name in ("default", "quick", "few-shot")
    ]
    return [
        *rows,
        {"Preset": "Heck et al. (2020), published"}
        | {CORPORA[each]: published(each) for each in ("sim-m", "woz2")},
    ]


@table
def multiwoz() -> list[Row]:
    """Each run on all of MultiWOZ."""
    rows: list[Row] = [
        {
            "Network": "TripPy" if run.network == "trippy" else "schema",
            "Encoder": Path(str(run.encoder)).name,
            "Turns of history": run.history_turns,
            "Dev": f"{run.dev_jga:.1f}",
            "Test": f"{run.test_jga:.1f}",
        }
        for run in results("multiwoz").runs.itertuples()
    ]
    return [
        *rows,
        {
            "Network": "Heck et al. (2020), published",
            "Encoder": "roberta-base",
            "Test": published("multiwoz21"),
        },
    ]


@table
def zero_shot() -> list[Row]:
    """The starter with no labels."""
    scores = pd.read_csv(STUDIES / "zero_shot.csv").query("not dialogues.str.contains('_[0-9]$')")
    return [
        {
            "Dialogues": row.dialogues,
            "Schema": row.schema,
            "JGA": optional(row.jga),
            "With acts": optional(row.jga_with_acts),
            "Slot F1": optional(row.slot_f1),
        }
        for row in scores.itertuples()
    ]


@table
def few_dialogues() -> list[Row]:
    """Three trackers on the same samples."""
    runs = results("few_shot").runs
    size = runs["train_ids"].str.extract(r"-(\d+)-percent")[0].add("%").fillna("20")
    lists = (runs["schema"] != "") & (runs["corpus"] == "woz2")
    sample = size + " of " + runs["corpus"].map(CORPORA) + lists.map({True: ", with two lists", False: ""})
    trackers = {
        "`few-shot`": runs["starter"] != "",
        "Without pre-training": (runs["starter"] == "") & (runs["network"] == "schema"),
        "`quick`": runs["preset"] == "quick",
    }
    return [
        {"Training dialogues": name}
        | {
            tracker: spread(runs.loc[chosen & (sample == name), "test_jga"])
            for tracker, chosen in trackers.items()
        }
        for name in sample.unique()
    ]


def domain_means() -> pd.DataFrame:
    """The means over each source's domains, by the number of real dialogues."""
    scores = pd.read_csv(STUDIES / "new_domains.csv")
    source = scores["domain"].str.partition("-")[0].map(SOURCES)
    return scores.groupby([source, "real"]).mean(numeric_only=True)


@table
def headline_domains() -> list[Row]:
    """The README's table of new domains."""
    means = domain_means()
    rows: list[Row] = []
    for name in SOURCES.values():
        (_, none), (count, trained) = pd.DataFrame(means.loc[name]).iterrows()
        rows.append(
            {"New domains: JGA / slot F1": name}
            | {"No labels": f"{none.jga:.1f} / {none.slot_f1:.1f}"}
            | {"`few-shot`": f"{trained.jga:.1f} / {trained.slot_f1:.1f}", "Dialogues": count}
        )
    return rows


@table
def new_domains() -> list[Row]:
    """Each domain with no labels, and then trained on its few dialogues."""
    titles = {"jga": "JGA", "slot_f1": "Slot F1", "offers_taken": "Refused offers taken", "value_ece": "ECE"}
    return [
        {"Domain": domain, "Dialogues": own["real"].max()}
        | {title: " → ".join(map(optional, own[column])) for column, title in titles.items()}
        for domain, own in pd.read_csv(STUDIES / "new_domains.csv").groupby("domain")
    ]


@table
def written_dialogues() -> list[Row]:
    """Means over each source's domains, with no labels and with written dialogues."""
    scores = pd.read_csv(STUDIES / "written.csv", dtype={"reply": str}).query("real == 0")
    scores = scores.assign(trained=scores["reply"] != "none")
    scores = scores[scores.groupby("domain")["trained"].transform("nunique") == 2]
    rows: list[Row] = []
    for prefix, name in (("star-", "STAR"), ("hr-", "HR-MultiWOZ"), ("parcel", "`parcel`")):
        own = scores[scores["domain"].str.startswith(prefix)]
        means = own.groupby("trained")[["jga", "slot_f1"]].mean().reindex([False, True])
        rows.append(
            {"Source": name, "Domains": own["domain"].nunique()}
            | {
                f"{title}, {training}": optional(score)
                for column, title in (("jga", "JGA"), ("slot_f1", "Slot F1"))
                for training, score in zip(("no labels", "written"), means[column], strict=True)
            }
        )
    return rows


@table
def with_examples() -> list[Row]:
    """`parcel`'s ten dialogues, alone and with each set of written ones."""
    runs = pd.read_csv(STUDIES / "written.csv").query("domain == 'parcel' and real == 10")
    rows = {
        "none": runs.query("written == 0"),
        "from the schema": runs.query("written > 0"),
        "from the schema and those ten": pd.read_csv(STUDIES / "written_with_examples.csv"),
    }
    return [
        {"`parcel`'s ten dialogues, with written ones": name}
        | {"JGA": optional(own["jga"].mean()), "Slot F1": optional(own["slot_f1"].mean())}
        for name, own in rows.items()
    ]


@table
def self_training() -> list[Row]:
    """1% of MultiWOZ, with what can be added to it at no cost in labels."""
    return [
        {
            "Written dialogues": row.written,
            "Self-labelled dialogues": row.self_labelled,
            "MultiWOZ 2.1": optional(row.jga),
            "Labels of 2.4": optional(row.jga_24),
        }
        for row in pd.read_csv(STUDIES / "self_training.csv")
        .sort_values(["self_labelled", "written"])
        .itertuples()
    ]


@table
def domain_left_out() -> list[Row]:
    """MultiWOZ's domains, each added by name alone."""
    scores = pd.read_csv(STUDIES / "domain_left_out.csv")
    return [{"Left out": "JGA"} | {str(row.domain): optional(row.jga) for row in scores.itertuples()}]


@table
def paper_baseline() -> list[Row]:
    """The `paper` preset on sim-M."""
    runs = results("paper_baseline").runs
    rows: list[Row] = []
    for name in ("roberta-base", "all-MiniLM-L6-v2"):
        own = runs[runs["encoder"].str.endswith(name)]
        reference = published("sim-m") if name == "roberta-base" else ""
        rows.append(
            {
                "Encoder": name,
                "Dev": spread(own["dev_jga"]),
                "Test": spread(own["test_jga"]),
                "Published test": reference,
            }
        )
    return rows


def task_gains(name: str) -> list[Row]:
    """Each auxiliary task and scheme of a study against its baseline."""
    compared, runs = results(name).compare("test_jga"), results(name).runs.groupby("setup").first()
    return [
        {
            "Corpus": CORPORA[str(runs.loc[str(row.setup), "corpus"])]
            + (", RoBERTa" if "roberta" in str(runs.loc[str(row.setup), "encoder"]) else ""),
            "Condition": f"{str(row.scheme).upper()}, {row.task}",
            "Seeds": row.seeds,
            "Gain": gain(row),
            "Published": optional(row.published_difference, "+.1f"),
        }
        for row in compared.itertuples()
    ]


TABLES["paper_terms"] = lambda: task_gains("paper_terms")
TABLES["out_of_task"] = lambda: task_gains("out_of_task")


@table
def learning_curves() -> list[Row]:
    """Test JGA by the number of training dialogues."""
    runs = results("learning_curves").runs
    trackers = {
        "TripPy, slot value dropout": "sum_loss and task == 'none'",
        "TripPy, slot value dropout, MTL": "sum_loss and task == 'squad'",
        "TripPy, value swapping": "preset == 'quick' and not sum_loss and task == 'none'",
        "TripPy, value swapping, MTL": "not sum_loss and task == 'squad'",
        "`few-shot`": "preset == 'few-shot'",
    }
    return [
        {"Tracker": name}
        | {
            f"{size} dialogues": optional(own.mean())
            for size, own in runs.query(query).groupby("train_dialogues")["test_jga"]
        }
        for name, query in trackers.items()
    ]


@table
def pooled() -> list[Row]:
    """MTL with SQuAD, pooled over setups."""
    return [
        {
            "Study": f"`{name}` ({role})",
            "Condition": row.task,
            "Against": row.against,
            "Seeds": row.seeds,
            "Gain": gain(row),
        }
        for name, role in (("learning_curves", "exploratory"), ("squad_control", "confirmation"))
        for row in results(name).pooled("test_jga").itertuples()
    ]


@table
def alpha_sweep() -> list[Row]:
    """The change in BLEU on MUL at each α, under both readings of the loss, beside the published one."""
    paper = dst.published_table(4)["BLEU on MUL"].astype(float)

    def by_alpha(name: str) -> dict[float, str]:
        return {
            float(str(row.task).removeprefix("alpha=")): gain(row, 2)
            + ("" if row.seeds == 3 else f", {row.seeds} seeds")
            for row in results(name).compare("test_bleu_mul").itertuples()
        }

    columns = {
        "Reversed gradient": by_alpha("generator"),
        "Joint loss": by_alpha("generator_joint"),
        "Joint loss, new seeds": by_alpha("joint_confirmation"),
    }
    return [
        {
            "α": alpha,
            **{title: gains.get(float(str(alpha)), NOT_RUN) for title, gains in columns.items()},
            "Published": f"{bleu - paper['0']:+.2f}",
        }
        for alpha, bleu in paper.drop("0").items()
    ]


@table
def regimes() -> list[Row]:
    """Both models in each regime."""
    tracker, generator = results("tracker_regimes").runs, results("generator").runs.query("alpha == 0")
    unseen = pd.read_csv(STUDIES / "overlap.csv").query("labels == 'state' and n == 4 and eval == 'MUL'")
    return [
        {
            "Trained on": regime,
            "JGA, composed turns": spread(tracker.loc[tracker["regime"] == regime, "test_jga_composed"]),
            "JGA, all": spread(tracker.loc[tracker["regime"] == regime, "test_jga"]),
            "BLEU, composed turns": spread(
                generator.loc[generator["regime"] == regime, "test_bleu_composed"], 2
            ),
            "Unseen 4-grams (%)": optional(unseen.set_index("train").loc[regime, "unseen"]),
        }
        for regime in ("SNG", "SNG+RS", "SNG+TS", "SNG+MUL")
    ]


@table
def speed() -> list[Row]:
    """The benchmark's rows."""
    recipes = json.loads((STUDIES / "bench.json").read_text(encoding="utf-8"))["recipes"]
    names = {
        "reference": "TripPy's recipe (stand-in)",
        "default": "`default`",
        "whole_history": "`default`, whole history",
        "few_shot": "`few-shot`, on MiniLM",
    }
    return [
        {
            "Recipe": names[name] + (f", a batch in {row['passes']} passes" if row["passes"] > 1 else ""),
            "Training, turns/s": "{train_turns_per_second:.1f} ({train_speedup:.0f}x)".format(**row),
            "Tracking, turns/s": "{evaluate_turns_per_second:.1f} ({evaluate_speedup:.0f}x)".format(**row),
            "Live turn": "{live_turn_ms:.0f} ms".format(**row),
            "Peak memory": "{peak_memory_gb:.1f} GB".format(**row),
        }
        for name, row in recipes.items()
    ]


@table
def serving() -> list[Row]:
    """Calibration and export."""
    return [
        {
            "Preset": f"`{row.run}`",
            "ECE, as trained": optional(row.raw_ece),
            "ECE, calibrated on dev": optional(row.calibrated_ece),
            "Same states when exported": f"{row.same_states:,} of {row.turns:,}",
            "First answer after": f"{row.start_seconds:.1f} s",
            "Memory": f"{row.memory_mb:.0f} MB",
        }
        for row in pd.read_csv(STUDIES / "serving.csv").itertuples()
    ]


def setting(value: object) -> str:
    """A value as `--set` takes it."""
    return (
        "none"
        if value is None
        else json.dumps(value)
        if isinstance(value, bool)
        else str(value).rpartition("/")[2]
    )


def settings_of(model: str, names: list[str]) -> list[Row]:
    """Some settings of a kind of model, with the presets that change them."""
    kind = kind_named(model)
    rows: list[Row] = []
    for name in names:
        field = kind.settings_class.model_fields[name]
        changed = {
            preset: values[name]
            for preset, values in kind.presets.changes.items()
            if values.get(name, field.default) != field.default
        }
        others = "".join(f"; {preset}: {setting(value)}" for preset, value in changed.items())
        rows.append(
            {"Setting": f"`{name}`", "Meaning": field.description, "Default": setting(field.default) + others}
        )
    return rows


FIRST = [
    "encoder",
    "schema",
    "seed",
    "epochs",
    "batch_size",
    "accumulation_steps",
    "learning_rate",
    "history_turns",
]
FIRST += ["max_length", "train_dialogues", "aux", "scheme"]


def own_settings(model: str, shared: list[str]) -> list[Row]:
    """A kind's settings that are not among those shown already."""
    return settings_of(model, sorted(set(kind_named(model).settings_class.model_fields) - set(shared)))


TABLES["first_settings"] = lambda: settings_of("tracker", FIRST)
TABLES["tracker_settings"] = lambda: own_settings("tracker", FIRST)
TABLES["generator_settings"] = lambda: own_settings("generator", list(TrainingSettings.model_fields))
TABLES["starter_settings"] = lambda: own_settings(
    "starter", list(kind_named("tracker").settings_class.model_fields)
)


def markdown(rows: list[Row]) -> str:
    """The rows under their keys. A missing cell is blank."""
    header = list(dict.fromkeys(key for row in rows for key in row))
    lines = ["| " + " | ".join(str(row.get(key, "")) for key in header) + " |" for row in rows]
    return "\n".join(["| " + " | ".join(header) + " |", "|---" * len(header) + "|", *lines])


def with_tables(page: str) -> str:
    """A page with each of its tables written afresh."""
    return re.sub(
        r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}{markdown(TABLES[found[2]]())}\n\n{found[3]}",
        page,
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(with_tables(path.read_text(encoding="utf-8")), encoding="utf-8")
