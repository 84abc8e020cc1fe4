"""A model's stages, and ways to look into them."""

from rnngen.compiler import pipeline
from rnngen.compiler.ir import ops
from rnngen.compiler.schedule import Target
from rnngen.compiler.schedule.work import Apply, Loop, Routine
from rnngen.compiler.syntax import parse

BATCH = Target("float32")


def program_of(text, objective="outputs", target=BATCH):
    return pipeline.program_of(pipeline.models_of(parse(text))[1], objective, target)


def plan_of(text, objective="outputs", target=BATCH):
    return program_of(text, objective, target).plan


def work(phases, stepwise=None):
    return [
        item for phase in phases for stage in phase.stages if stepwise in (None, stage.stepwise) for item in stage.work
    ]


def loops(items):
    return [item for item in items if isinstance(item, Loop)]


def routines(items, kind):
    return [item for item in items if isinstance(item, Routine) and item.kind.name.lower() == kind]


def functions(loop):
    applied = (value.function for value in loop.values if isinstance(value, Apply))
    return [function.name.lower() for function in applied if not isinstance(function, ops.Compare)]


def operations(items):
    return {
        name for item in items for name in (functions(item) if isinstance(item, Loop) else [item.kind.name.lower()])
    }
