"""Puts together the files of a generated package."""

from collections.abc import Mapping
from importlib import resources

from rnngen.compiler.derivation import Objective
from rnngen.compiler.emit.bundled_program import bundled_context
from rnngen.compiler.emit.kernels import Kernels
from rnngen.compiler.emit.module import module_context
from rnngen.compiler.emit.program import program_context
from rnngen.compiler.emit.text import comment, listing, templates
from rnngen.compiler.layout import CONFIG, RUNTIME
from rnngen.compiler.model.graph import Model
from rnngen.compiler.schedule.costs import bundle_cost
from rnngen.compiler.schedule.plan import Plan
from rnngen.compiler.syntax.numbers import spell

_TITLES = {"outputs": "the outputs, and their pullback", "loss": "the loss, and its gradient"}


def runtime_files(dtype: str, bundles: bool = False) -> dict[str, str]:
    """Those that are the same for every model."""
    shared = resources.files("rnngen.compiler") / "templates"
    files = {
        f"{RUNTIME}/{file.name}": file.read_text("utf-8")
        for folder in ("c", "python")
        for file in (shared / folder).iterdir()
        if file.name.endswith((".c", ".h", ".py")) and (bundles or not file.name.startswith("bundle"))
    }
    return files | {CONFIG: templates().get_template("config.h.j2").render(bits=dtype[-2:])}


def emit_package(model: Model, plans: Mapping[Objective, Plan], name: str, dtype: str) -> dict[str, str]:
    source, template = model.source, templates().get_template
    files = runtime_files(dtype, bundles=any(plan.bundled for plan in plans.values()))
    kernels = Kernels(plans.values())
    declared = f"{name}_kernels.h" if kernels.names else None
    if declared:
        title = comment(f"{name}, in {dtype}: the kernels")
        files[declared] = template("kernels.h.j2").render(title=title, names=kernels.names)
        for number, context in enumerate(kernels.contexts(), 1):
            files[f"{name}_kernels_{number}.c"] = template("kernels.c.j2").render(context, title=title, header=declared)
    settings = {key: spell(value) for key, value in sorted(source.settings.items())}
    equations = listing(source.text + "".join(f"\n# set: {key} = {value}" for key, value in settings.items()))
    for objective, plan in plans.items():
        code, header = f"{name}_{objective}.c", f"{name}_{objective}_memory.h"
        context, title = program_context(plan, kernels), comment(f"{name}, in {dtype}: {_TITLES[objective]}")
        files[code] = template("program.c.j2").render(
            context, title=title, equations=equations, header=header, kernels=declared
        )
        files[header] = template("memory.h.j2").render(
            context, source=code, objective=objective, has_loss="loss" in plans
        )
        if plan.bundled:
            costs = {lanes: round(bundle_cost(plan, lanes), 1) for lanes in (2, 4, 8, 16)}
            files[f"{name}_{objective}_bundles.c"] = template("bundles.c.j2").render(
                bundled_context(plan.bundled), title=title, source=code, objective=objective, bundle_costs=costs
            )
    context = module_context(model, plans)
    files["__init__.py"] = template("module.py.j2").render(context, name=name, dtype=dtype, settings=settings)
    return dict(sorted(files.items()))
