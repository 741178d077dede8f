"""A notebook lab for dialogue state tracking when data is scarce.

The names here are the public interface. Each loads on first use, so that importing needs no torch.
"""

__version__ = "0.1.0"

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dst_nb.core.dialogues import Corpus, Dialogue, Turn
    from dst_nb.core.errors import DstError, DstWarning
    from dst_nb.data.corpora import load_corpus
    from dst_nb.data.jsonl import save_corpus
    from dst_nb.metrics.description import describe
    from dst_nb.models.tracker import Tracker
    from dst_nb.studies.benchmark import bench
    from dst_nb.training.run import Run
    from dst_nb.training.train import train

__all__ = [
    "Corpus",
    "Dialogue",
    "DstError",
    "DstWarning",
    "Run",
    "Tracker",
    "Turn",
    "bench",
    "describe",
    "load_corpus",
    "save_corpus",
    "train",
]

_MODULES = {
    "Corpus": "core.dialogues",
    "Dialogue": "core.dialogues",
    "DstError": "core.errors",
    "DstWarning": "core.errors",
    "Run": "training.run",
    "Tracker": "models.tracker",
    "Turn": "core.dialogues",
    "bench": "studies.benchmark",
    "describe": "metrics.description",
    "load_corpus": "data.corpora",
    "save_corpus": "data.jsonl",
    "train": "training.train",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'dst_nb' has no attribute {name!r}")
    return getattr(import_module(f"dst_nb.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
