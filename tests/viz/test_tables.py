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
from dst_nb.studies.store import as_text, parsed
from dst_nb.training.tracker import TRACKER
from dst_nb.viz.tables import as_shown

SHIPPED = Path(__file__).parents[2] / "nbs" / "studies"
TWO_COLUMNS = r"\documentclass[11pt,twocolumn]{article}\usepackage{booktabs}\textwidth=455pt\textheight=700pt"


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
    assert len(saved(results.findings())) == len(results.compare()) + len(results.pooled()) + len(
        results.notes
    )
    assert list(saved(pd.Series({"north": 1, "south": 2})).index) == ["north", "south"]
    with pytest.raises(dst.DstError, match="dict is no table"):
        dst.save_table({"a": 1}, tmp_path / "table.tex")


def test_a_studys_numbers_load_from_csv_as_numbers(results, tmp_path):
    dst.save_table(results, tmp_path / "table.csv")
    loaded = pd.read_csv(tmp_path / "table.csv").query("scheme != 'baseline'")
    for column in ("difference", "low", "high"):
        assert list(loaded[column]) == pytest.approx(list(results.compare()[column].round(1)), nan_ok=True)
    assert set(loaded.select_dtypes(exclude="number")) == {"setup", "task", "scheme", "note", "caveats"}


def test_users_text_stays_text(tmp_path):
    table = pd.DataFrame({"=slot": ["=1+1 <b>|x_1", "007", "+49 30"], "difference": "+1"})
    for ending in ("csv", "md"):
        dst.save_table(table, tmp_path / f"table.{ending}")
    assert (tmp_path / "table.csv").read_text().splitlines()[:2] == ["'=slot,difference", "'=1+1 <b>|x_1,'+1"]
    markdown = (tmp_path / "table.md").read_text()
    assert r"=1+1 \<b\>\|x\_1" in markdown and " 007 " in markdown


def test_a_studys_own_tables_have_no_formula_and_read_back():
    written = as_text(pd.DataFrame({"slot": ["=1+1", "'quoted"]}))
    assert written["slot"][0] == "'=1+1"
    assert list(parsed(written, TRACKER)["slot"]) == ["=1+1", "'quoted"]


def test_any_table_compiles_and_fits_a_page_or_a_column_at_full_size(results, scores, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex with booktabs, such as Debian's package texlive-latex-recommended")
    awkward = pd.DataFrame({"[a] & 50%": ["*x_{1}^$#~\\", "[-1, 2]", "α → café <|>"], "": [1.0, None, -2.5]})
    tables = [awkward, awkward[:0], results, results.pooled_table(), results.slot_table()]
    tables.append(dst.Results.load(SHIPPED / "paper_terms").findings())
    lines = [TWO_COLUMNS, r"\begin{document}"]
    for number, table in enumerate([*tables, scores, dst.published_table(1), dst.published_table(2)]):
        dst.save_table(table, tmp_path / f"{number}.tex")
        assert "resizebox" not in (tmp_path / f"{number}.tex").read_text(encoding="utf-8")
        for environment in ("table*", "table"):
            lines.append(
                rf"\begin{{{environment}}}\centering\input{{{number}}}\end{{{environment}}}\clearpage"
            )
    (tmp_path / "paper.tex").write_text("\n".join([*lines, r"\end{document}"]))
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace", check=False)
    assert done.returncode == 0, done.stdout
    assert re.findall(r"Overfull \\hbox.*|Float too large.*", done.stdout) == []
