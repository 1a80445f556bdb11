import csv
import html
import io
import re

import numpy as np
import pytest
from markdown_it import MarkdownIt

from jaxrl_tabular.stats import auc, compare, mean_interval, table, time_to_threshold
from tests.results import noise, pooled, result


def test_rounding_follows_the_interval():
    runs = result([[[-10.123], [-12.123]] * 50, [[5000], [7000]] * 50], agent=["a", "b"])
    assert table(auc(runs)).rows == [["a", "-11.12 ± 0.20"], ["b", "6000 ± 199"]]
    assert table(auc(runs), digits=5).rows[0] == ["a", "-11.123 ± 0.2"]
    assert table(auc(runs), band="median").rows[0] == ["a", "-11.1 [-12.1, -10.1]"]


def test_csv_holds_every_digit_and_no_formula():
    names = ["=1+1", "+a", "-a", "@a", "\t=a", 'x,"y"\r=z', "Köln"]
    runs = noise(agent=names, **{"=key": [-1.0]})
    rows = list(csv.DictReader(io.StringIO(table(runs).to_csv(), newline="")))
    assert [row["agent"] for row in rows] == [f"'{name}" for name in names[:5]] + names[5:]
    assert rows[0]["'=key"] == "-1.0"
    assert [float(row["auc_low"]) for row in rows] == mean_interval(auc(runs))["low"].values.ravel().tolist()


def test_markdown_shows_labels_as_typed():
    names = ["a|b", "*a* _b_ `c` ~~d~~", "<b>&amp;", r"[a](b) ![c](d) \| \\", "$a$"]
    page = MarkdownIt().enable(["table", "strikethrough"]).render(table(noise(agent=[*names, "a\nb"])).to_markdown())
    assert list(map(html.unescape, re.findall("<tr>\n<td>([^<]*)</td>", page))) == [*names, "a b"]


def test_latex_shows_labels_as_typed():
    escaped = {
        "a_b & 5% #1 {$}": r"a\_b \& 5\% \#1 \{\$\}",
        r"\input~^": r"\textbackslash{}input\textasciitilde{}\textasciicircum{}",
        "[x] a--b\n\n<": r"{[}x{]} a-{}-b \textless{}",
        "Sarsa(λ), α = -1, ω": r"Sarsa($\lambda$), $\alpha$ = $-$1, $\omega$",
    }
    lines = table(noise(agent=list(escaped))).to_latex().splitlines()
    assert [line.split(" & ")[0] for line in lines[7:11]] == list(escaped.values())
    assert r"12 seeds, 95\% confidence interval" in lines[2]
    assert lines[3] == r"\begin{tabular}{lrr}"


def test_zipped_settings_and_counts_get_columns():
    runs = noise(env=["x"], config=[0, 1]).assign_coords(alpha=("config", [0.1, 0.5]), n=("config", [1, 2]))
    runs["truncated_episodes"] = runs["diverged"] + 2
    runs["diverged"][0, 1, :3] = True
    found = table(runs)
    assert found.header == ["env", "alpha", "n", "whole run", "last tenth", "diverged", "truncated"]
    assert [row[:3] + row[5:] for row in found.rows] == [["x", "0.1", "1", "0", "24"], ["x", "0.5", "2", "3", "24"]]
    assert "Diverged runs are left out" in str(found)


def test_other_results():
    runs = noise(agent=["a", "b"])
    assert table(compare(runs)).header == ["pair", "difference", "seeds", "p", "p corrected"]
    assert table(time_to_threshold(runs, threshold=99)).rows[0] == ["a", "∞ [∞, ∞]", "12"]
    whole, last = table(pooled(runs)).rows[0][1:]
    assert float(whole) == pytest.approx(runs["episode_return"][0].mean().item(), rel=1e-5)
    assert last == table(runs).rows[0][2]
    assert np.isnan(table(pooled(runs)).frame["auc_low"]).all()
