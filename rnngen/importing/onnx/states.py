"""Finds which outputs come back as inputs. The comparison would share a wrong guess, so doubt is an error."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

import onnx

from rnngen.importing.network import NetworkError
from rnngen.importing.onnx.ports import Port, fits
from rnngen.importing.onnx.topology import is_a_cell, moved_by, read_by
from rnngen.importing.onnx.writer import quoted

_AFFIXES = r"input|output|in|out|new|next|prev|old|past|present|initial|init|final|last|updated"
_STATE_WORDS = r"(?i)state|cache|hidden|mem|buf|carry"


def find_states(
    graph: onnx.GraphProto, inputs: dict[str, Port], outputs: dict[str, Port], given: Mapping[str, str]
) -> dict[str, str]:
    """Those that are `given`, and those that the cells, the names or the shapes show."""
    states = {name: output for name, output in given.items() if output}
    # The first input and the first output are the signal, however alike they look.
    signal = next((port for name, port in inputs.items() if not _sounds_like_state(name)), next(iter(inputs.values())))
    by_cells, sources = set(_around_cells(graph)), _sources(graph, read_by)

    def pairs(test: Callable[[str, str], bool], but: str = signal.name) -> list[tuple[str, str]]:
        return [
            (name, output)
            for name, port in inputs.items()
            for output, result in outputs.items()
            if name not in (*given, *states, but) and output not in states.values()
            if port.dtype == result.dtype and fits(port.sizes, result.sizes) and test(name, output)
        ]

    def is_like_the_signal(name: str) -> bool:
        return inputs[name].shape({}) == signal.shape({}) and not _sounds_like_state(name)

    states |= _unique(pairs(lambda *pair: pair in by_cells, but=""))
    names_signals = any(_stem(signal.name) == _stem(output) != "" for output in outputs)  # as in left_in and left_out
    for is_alike in (_have_one_stem, _differ_by_a_last_letter):
        found = _unique(pairs(is_alike))
        _refuse_doubt(pair for pair in found.items() if names_signals and is_like_the_signal(pair[0]))
        states |= found
    candidates = pairs(lambda name, output: name in sources[output] and output != graph.output[0].name)
    found = {
        name: output
        for name, output in _unique(candidates).items()
        if not is_like_the_signal(name) and math.prod(inputs[name].shape({})) > 1
        # Beside other state, a name of its own, such as "speaker", speaks against it.
        if not states or _sounds_like_state(name) or not _stem(name) or "::" in name
    }
    _refuse_doubt(pair for pair in candidates if pair not in found.items())
    states |= found
    if len(outputs) > 1:  # the first output is unlikely to be state, but a cell may return its state first
        _refuse_doubt(pairs(lambda name, output: name in sources[output] and not is_like_the_signal(name)))
    # A network whose only result is its last state is an encoder, and is run once, unless its names say otherwise.
    if outputs.keys() - states.values():
        return states
    return {
        name: output
        for name, output in states.items()
        if name in given or _have_one_stem(name, output) or _differ_by_a_last_letter(name, output)
    }


def _unique(pairs: list[tuple[str, str]]) -> dict[str, str]:
    return dict(pair for pair in pairs if sum(pair[0] == name or pair[1] == output for name, output in pairs) == 1)


def _refuse_doubt(pairs: Iterable[tuple[str, str]]) -> None:
    for name, output in pairs:
        raise NetworkError(
            f"the input {quoted(name)} may be state, perhaps from the output {quoted(output)}. "
            "Say so with --state IN=OUT, or with --state IN= that it is none"
        )


def _sounds_like_state(name: str) -> bool:
    return bool(re.search(_STATE_WORDS, name) or re.fullmatch(r"[hc]x?\d*", _stem(name)))


def _have_one_stem(name: str, output: str) -> bool:
    return _stem(name) == _stem(output) != ""


def _differ_by_a_last_letter(name: str, output: str) -> bool:
    """As h0 and hn do."""
    return _stem(name).rstrip("0n") == _stem(output).rstrip("1n") != ""


def _stem(name: str) -> str:
    words = [word for word in re.findall(r"[a-z]+|\d+", name.lower()) if not re.fullmatch(_AFFIXES, word)]
    return "".join(words) if any(map(str.isalpha, words)) else ""


def _sources(graph: onnx.GraphProto, followed: Callable[[onnx.NodeProto], Iterable[str]]) -> dict[str, set[str]]:
    """For each tensor, the inputs of the graph and the last states of cells that lead to it."""
    sources = {each.name: {each.name} for each in graph.input} | {each.name: set[str]() for each in graph.initializer}
    for node in graph.node:
        found = set[str]().union(*(sources.get(name, ()) for name in followed(node)))
        sources |= {name: found | ({name} if is_a_cell(node) else set()) for name in node.output}
    return {each.name: set() for each in graph.output} | sources


def _around_cells(graph: onnx.GraphProto) -> Iterator[tuple[str, str]]:
    """Each input that is moved into a cell's first state, with each output that its last state is moved to."""
    sources = _sources(graph, moved_by)
    for node in filter(is_a_cell, graph.node):
        for start, end in zip(node.input[5:7], node.output[1:], strict=False):
            for output in (each.name for each in graph.output if end and end in sources[each.name]):
                yield from ((name, output) for name in sources.get(start, ()))
