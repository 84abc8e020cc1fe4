"""`rnngen build --show STAGE`: a model at one stage of the compiler, as text."""

from rnngen.compiler import pipeline
from rnngen.compiler.adjoints import objectives
from rnngen.compiler.derivation import Objective
from rnngen.compiler.ir.dump import dump_graph
from rnngen.compiler.model.graph import Model
from rnngen.compiler.schedule import Target
from rnngen.compiler.schedule.dump import dump_plan
from rnngen.compiler.syntax.tree import Source


def show(source: Source, name: str, dtype: str, stage: str) -> str:
    """Raises `ModelError`."""
    written, stable = pipeline.models_of(source)
    if stage in ("model", "stable"):
        model = written if stage == "model" else stable
        results = {name: model.values[name] for name in (*source.outputs, "loss") if name in model.values}
        return dump_graph(results, model.delays, model.notes)
    if stage == "c":
        files = pipeline.generate(source, name, dtype)
        return "\n".join(files[f"{name}_{objective}.c"] for objective in objectives(written)).rstrip()
    return "\n\n".join(f"# The {each}\n{_program(stable, each, dtype, stage)}" for each in objectives(written))


def _program(stable: Model, objective: Objective, dtype: str, stage: str) -> str:
    program = pipeline.program_of(stable, objective, Target(dtype))
    if stage == "plan":
        return dump_plan(program.plan)
    if stage == "adjoint":
        adjoint = program.adjoint
        wanted = [d.name for d in stable.source.declarations.values() if d.kind == "param"]
        wanted += (
            name for name in adjoint.inputs if objective == "outputs" and stable.values[name] in adjoint.adjoints
        )
        gradients = {f"grad({name})": adjoint.gradient(name) for name in wanted}
        return dump_graph({**adjoint.results, **gradients}, adjoint.delays, adjoint.notes)
    graph = program.expanded if stage == "expanded" else program.lowered
    return dump_graph({str(port): put for port, put in graph.puts.items()}, graph.delays, graph.notes)
