"""A notebook lab for dialogue state tracking when data is scarce.

The names here are the public interface. Each loads on first use, so that importing needs no torch.
"""

__version__ = "0.2.0"

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dst_nb.core.dialogues import Corpus, Dialogue, Turn
    from dst_nb.core.errors import DstError, DstWarning
    from dst_nb.core.llm import LLM
    from dst_nb.studies.demo import copy_notebooks
    from dst_nb.data.corpora import load_corpus
    from dst_nb.data.jsonl import save_corpus
    from dst_nb.metrics.description import describe
    from dst_nb.metrics.overlap import ngram_overlap
    from dst_nb.metrics.scoring import compare, score
    from dst_nb.models.checks import check
    from dst_nb.models.generator import Generator
    from dst_nb.models.tracker import Tracker
    from dst_nb.preprocessing.domains import relabel
    from dst_nb.preprocessing.schema import Schema
    from dst_nb.studies.benchmark import bench
    from dst_nb.studies.comparison import published_table
    from dst_nb.studies.findings import claim
    from dst_nb.studies.results import Results
    from dst_nb.studies.study import Study
    from dst_nb.synthesis.simulation import simulate
    from dst_nb.synthesis.splicing import synthesize
    from dst_nb.training.few_shot import cross_validate
    from dst_nb.training.generator import GeneratorRun, train_generator
    from dst_nb.training.trainer import Callback
    from dst_nb.training.tracker import Run
    from dst_nb.training.tracker import train
    from dst_nb.viz import plots
    from dst_nb.viz.chat import explore_tracker
    from dst_nb.viz.explorer import explore_synthetic
    from dst_nb.viz.label import label
    from dst_nb.viz.report import report
    from dst_nb.viz.tables import save_table
    from dst_nb.viz.widgets import explore_curves, explore_errors

__all__ = [
    "LLM",
    "Callback",
    "Corpus",
    "Dialogue",
    "DstError",
    "DstWarning",
    "Generator",
    "GeneratorRun",
    "Results",
    "Run",
    "Schema",
    "Study",
    "Tracker",
    "Turn",
    "bench",
    "check",
    "claim",
    "compare",
    "copy_notebooks",
    "cross_validate",
    "describe",
    "explore_curves",
    "explore_errors",
    "explore_synthetic",
    "explore_tracker",
    "label",
    "load_corpus",
    "ngram_overlap",
    "plots",
    "published_table",
    "relabel",
    "report",
    "save_corpus",
    "save_table",
    "score",
    "simulate",
    "synthesize",
    "train",
    "train_generator",
]

_MODULES = {
    "Callback": "training.trainer",
    "Corpus": "core.dialogues",
    "Dialogue": "core.dialogues",
    "DstError": "core.errors",
    "DstWarning": "core.errors",
    "Generator": "models.generator",
    "GeneratorRun": "training.generator",
    "LLM": "core.llm",
    "Results": "studies.results",
    "Run": "training.tracker",
    "Schema": "preprocessing.schema",
    "Study": "studies.study",
    "Tracker": "models.tracker",
    "Turn": "core.dialogues",
    "bench": "studies.benchmark",
    "check": "models.checks",
    "claim": "studies.findings",
    "compare": "metrics.scoring",
    "copy_notebooks": "studies.demo",
    "cross_validate": "training.few_shot",
    "describe": "metrics.description",
    "explore_curves": "viz.widgets",
    "explore_errors": "viz.widgets",
    "explore_synthetic": "viz.explorer",
    "explore_tracker": "viz.chat",
    "label": "viz.label",
    "load_corpus": "data.corpora",
    "ngram_overlap": "metrics.overlap",
    "plots": "viz",
    "published_table": "studies.comparison",
    "relabel": "preprocessing.domains",
    "report": "viz.report",
    "save_corpus": "data.jsonl",
    "save_table": "viz.tables",
    "score": "metrics.scoring",
    "simulate": "synthesis.simulation",
    "synthesize": "synthesis.splicing",
    "train": "training.tracker",
    "train_generator": "training.generator",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'dst_nb' has no attribute {name!r}")
    if name == "plots":
        return import_module("dst_nb.viz.plots")
    return getattr(import_module(f"dst_nb.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
