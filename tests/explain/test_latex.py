"""The LaTeX compiles, fits the page, and keeps users' text as text."""

import shutil
import subprocess

import pytest

import rnngen
from rnngen.compiler.syntax import parse
from rnngen.explain import explain

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


def compile_cleanly(document, folder):
    assert document.isascii()
    (folder / "model.tex").write_text(document)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "model.tex"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-1500:]
    log = (folder / "model.log").read_text(errors="replace")
    assert "Overfull" not in log
    assert "Missing character" not in log


def joined(documents):
    """One document with the bodies of all, since starting TeX takes longer than setting a page."""
    bodies = [document.split(r"\begin{document}")[1].removesuffix(r"\end{document}") for document in documents]
    return documents[0].removesuffix(r"\end{document}") + "\n".join(bodies[1:]) + r"\end{document}"


@needs_latex
def test_the_catalogue_and_the_awkward_models_compile(kit, tmp_path):
    texts = (kit.AWKWARD | kit.CONVOLVED).values()
    derivations = [*map(rnngen.derive, kit.shipped()), *(explain(parse(text)) for text in texts)]
    compile_cleanly(joined([derivation.latex() for derivation in derivations]), tmp_path)


@needs_latex
def test_hostile_text_and_long_names_stay_on_the_page(tmp_path):
    everything = "".join(map(chr, range(1, 0x400)))
    long, wide, accented = "W" * 200, "隠" * 30, "a" + "\u0302" * 40
    text = (
        f"{everything + ' ' + 'M' * 500!r}\nk = 1 / 3**200\n{long}[t]: input\n{wide}: param\n{accented}: param\n"
        f"a_{wide[:20]}: param\nh[t] = sqrt({long} * {wide}) / {accented} * 7**150 + k * a_{wide[:20]}\n"
        f"return h, {long}"
    )
    compile_cleanly(explain(parse(text, "50% #1_{é}.rnn")).latex(), tmp_path)


@needs_latex
def test_the_notebook_form_is_valid_mathematics(kit, tmp_path):
    chosen = ("names", "heads", "literals")
    derivations = [
        rnngen.derive("elman"),
        rnngen.derive("lstm"),
        *(explain(parse(kit.AWKWARD[name])) for name in chosen),
    ]
    body = "\n".join(rf"\setbox0\vbox{{\hsize=25cm {d._repr_latex_()}}}" for d in derivations)
    preamble = r"\documentclass{article}\usepackage{amsmath,amssymb}\begin{document}"
    compile_cleanly(preamble + body + r"\end{document}", tmp_path)


def test_elman_in_matrix_notation():
    shown = rnngen.derive("elman")._repr_latex_()
    assert r"\nabla_{o_{t}}\mathcal{L} &= \hat{y}_{t} - y_{t}" in shown
    assert r"W^{\top}\,\bigl((1 - h_{t+1}^{2}) \odot \nabla_{h_{t+1}}\mathcal{L}\bigr)" in shown


def test_an_einsum_is_a_sum_over_its_own_letters(kit):
    shown = explain(parse(kit.AWKWARD["heads"]))._repr_latex_()
    assert r"o_{t} &= \Bigl[\sum_{k} (S_{t})_{hkv}\,(q_{t})_{hk}\Bigr]_{hv}" in shown


def test_no_index_is_taken_for_the_step():
    shown = explain(parse('x[t]: input[2]\nW: param[2, 2]\nloss[t] = sum(einsum("at,t->a", W, x))'))._repr_latex_()
    assert r"\sum_{b} W_{ab}\,(x_{t})_{b}" in shown


def test_a_slice_of_a_column_has_no_double_subscript():
    shown = explain(parse("x[t]: input[3]\nw: param\nloss[t] = sum(w * x[:, None][1:])"))._repr_latex_()
    assert "(x_{t})_{1:3}" in shown


def test_a_literal_is_set_out_as_a_matrix(kit):
    assert (
        r"\begin{bmatrix}{1} & {\mathit{dt}} \\ {0} & {1}\end{bmatrix}"
        in explain(parse(kit.AWKWARD["literals"])).latex()
    )


def test_different_names_look_different():
    names = ["W1", "W_1", "gamma", "γ", "yhat", "ŷ", "h_t"]
    text = "".join(f"{name}: param\n" for name in names) + f"h[t] = h[t-1] + {' * '.join(names)}\nloss = h[T]"
    rows = explain(parse(text))._repr_latex_().splitlines()
    lefts = [row.split(" &= ")[0] for row in rows if row.startswith(r"\nabla")]
    assert len(set(lefts)) == len(lefts) == len(names) + 2
