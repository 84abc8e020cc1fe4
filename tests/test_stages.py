"""Each stage of the compiler can be printed, and its validator notices a fault that is planted in it."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from rnngen.cli import STAGES, main
from rnngen.compiler import pipeline
from rnngen.compiler.derivation.check import check_adjoint
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.check import InvalidStage
from rnngen.compiler.ir.delays import Feed
from rnngen.compiler.ir.graph import Level
from rnngen.compiler.model.check import check_model
from rnngen.compiler.schedule import Target
from rnngen.compiler.schedule.check import check_plan
from rnngen.compiler.schedule.lowering.check import check_expanded, check_lowered
from rnngen.compiler.schedule.memory import Distance
from rnngen.compiler.show import show
from rnngen.compiler.syntax import parse

TEXT = """
H = 8
x[t]: input[2 * H]
W: param[H, H]
h[t] = softmax(W @ h[t-1] + x[t][::2])
return h
"""
SHOWN = {
    "model": "slice(%",
    "stable": "define(%",
    "adjoint": "delay dh[t+1]: source",
    "expanded": "steps=((2,),)",
    "lowered": "outer_sum(",
    "plan": "loop [H], lanes along the last axis:",
    "c": "< H;",
}


@pytest.mark.parametrize("stage", STAGES)
def test_show_prints_a_stage_with_its_sizes_by_name_and_builds_nothing(stage, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cell.rnn").write_text(TEXT)
    assert main(["build", "cell.rnn", "--show", stage]) == 0
    printed = capsys.readouterr().out
    assert SHOWN[stage] in printed and "2 * H" in printed
    assert [path.name for path in tmp_path.iterdir()] == ["cell.rnn"]


@pytest.fixture(scope="module")
def program():
    return pipeline.program_of(pipeline.models_of(parse(TEXT))[1], "outputs", Target("float32"))


def test_a_delay_must_be_fed_values_of_its_type(program):
    model = program.adjoint.model
    ((delay, feed),) = model.delays.items()
    for wrong, fault in ((Feed(feed.source, ops.ZERO), "feeds h"), (Feed(feed.source, feed.source), "changes with")):
        with pytest.raises(InvalidStage, match=fault):
            check_model(replace(model, delays={delay: wrong}))
    with pytest.raises(InvalidStage, match="nothing feeds"):
        check_adjoint(replace(program.adjoint, delays=model.delays))


def test_the_gradient_by_a_parameter_must_be_summed_over_the_steps(program):
    adjoint, weights = program.adjoint, program.adjoint.model.values["W"]
    term = adjoint.gradient("W").args[0].args[0]
    assert term.level == Level.STEP
    with pytest.raises(InvalidStage, match="is the adjoint of"):
        check_adjoint(replace(adjoint, adjoints={weights: term}))


def test_each_graph_keeps_to_its_own_operations(program):
    with pytest.raises(InvalidStage, match="does not belong"):
        check_expanded(program.lowered)
    with pytest.raises(InvalidStage, match="does not belong"):
        check_lowered(program.expanded)


def test_a_plan_reads_only_what_was_written_and_stays_inside_its_buffers(program):
    plan = program.plan
    with pytest.raises(InvalidStage, match="reads W before it is written"):
        check_plan(replace(plan, prepare=()))

    def shifted(loop):
        writes = tuple(replace(write, to=replace(write.to, offset=Distance(0, 1))) for write in loop.writes)
        return [replace(loop, writes=writes)]

    with pytest.raises(InvalidStage, match="reaches outside"):
        check_plan(plan.with_loops(shifted))


def test_the_excerpts_in_the_architecture_page_are_what_the_compiler_prints():
    page = (Path(__file__).parent.parent / "docs" / "architecture.md").read_text("utf-8")
    source = parse("H = 32\nx[t]: input[H]\nW: param[H, H]\nh[t] = tanh(W @ h[t-1] + x[t])\nreturn h")
    excerpts = dict(re.findall(r"```text (\w+)\n(.*?)```", page, re.DOTALL))
    assert set(excerpts) == set(STAGES) - {"stable"}
    for stage, excerpt in excerpts.items():
        assert set(excerpt.splitlines()) <= set(show(source, "cell", "float32", stage).splitlines())
