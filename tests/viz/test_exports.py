"""Tables for a paper: their digits, what they take, and that the LaTeX compiles and fits."""

import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.viz.tables import as_shown

SHIPPED = Path(__file__).parents[2] / "nbs" / "studies"
TWO_COLUMNS = r"\documentclass[11pt,twocolumn]{article}\usepackage{booktabs%s}\setlength{\textwidth}{455pt}"


@pytest.fixture(scope="module")
def results():
    return dst.Results.load(SHIPPED / "out_of_task")


@pytest.fixture(scope="module")
def scores():
    return dst.score(SHIPPED / "demo" / "baseline.jsonl.gz", "demo")


@given(st.lists(st.integers(0, 1000), min_size=1))
def test_a_rounded_column_keeps_its_decimal(tenths):
    _, rows = as_shown(pd.DataFrame({"JGA": [each / 10 for each in tenths]}))
    assert rows == [[f"{each // 10}.{each % 10}"] for each in tenths]


def test_counts_with_a_gap_stay_whole():
    table = pd.DataFrame({"turns": [12, None], "loss": [0.123456, 2.0], "SA": [100.0, None]})
    assert as_shown(table)[1] == [["12", "0.123", "100.0"], ["", "2.000", ""]]


def test_it_takes_what_a_user_has_at_hand(results, scores, tmp_path):
    def saved(table):
        dst.save_table(table, tmp_path / "table.csv")
        return pd.read_csv(tmp_path / "table.csv", index_col=0)

    assert saved(results).equals(saved(results.table()))
    assert saved(scores).loc["all slots", "JGA"] == round(scores.jga, 1)
    assert set(scores.per_slot.index) < set(saved(scores).index)
    assert len(saved(results.findings())) == len(results.compare())
    assert list(saved(pd.Series({"north": 1, "south": 2})).index) == ["north", "south"]
    with pytest.raises(dst.DstError, match="dict is no table"):
        dst.save_table({"a": 1}, tmp_path / "table.tex")


def overflow(tables, environment, packages, folder):
    "LaTeX's complaints about width, for the tables in a paper of two columns."
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex with booktabs, such as Debian's package texlive-latex-recommended")
    lines = [TWO_COLUMNS % packages, r"\begin{document}"]
    for number, table in enumerate(tables):
        dst.save_table(table, folder / f"{number}.tex")
        lines.append(rf"\begin{{{environment}}}\centering\input{{{number}}}\end{{{environment}}}\clearpage")
    (folder / "paper.tex").write_text("\n".join([*lines, r"\end{document}"]))
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace", check=False)
    assert done.returncode == 0, done.stdout
    return re.findall(r"Overfull \\hbox.*", done.stdout)


def test_our_tables_fit_a_page_without_scaling(results, scores, tmp_path):
    tables = [results, scores, results.slot_table(), dst.published_table(2)]
    assert overflow(tables, "table*", "", tmp_path) == []
    assert overflow(tables, "table", "", tmp_path) != []


def test_any_table_compiles_and_is_scaled_to_a_column(results, tmp_path):
    awkward = pd.DataFrame({"[a] & 50%": ["*x_{1}^$#~\\", "[-1, 2]", "α → café <|>"], "": [1.0, None, -2.5]})
    tables = [awkward, awkward[:0], results, results.compare(), results.findings(), dst.published_table(1)]
    assert overflow(tables, "table", ",graphicx", tmp_path) == []
