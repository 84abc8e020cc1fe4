"""The `rnngen` command. Each subcommand imports only the stages that it needs.

The exit status is 0 if all is well, 1 if a claim, a proof or verification failed, and 2 for bad input.
"""

import argparse
import atexit
import gc
import io
import math
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from rnngen import system
from rnngen.compiler.builder.locate import read_model, shipped
from rnngen.compiler.syntax import parse
from rnngen.compiler.syntax.tree import Source
from rnngen.errors import ModelError, RnngenError, VerificationError

FINE, FAILED, BAD_INPUT = 0, 1, 2
STAGES = ("model", "stable", "adjoint", "expanded", "lowered", "plan", "c")
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # what a shell reports for SIGINT and SIGPIPE


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # the process is ours, and most of its objects are modules and graphs that stay to the end
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    system.print_any_character()
    try:
        status = _run(argv)
        print(end="", flush=True)
        return status
    except KeyboardInterrupt:
        return _complain("rnngen: interrupted", _INTERRUPTED)
    except OSError as error:
        if not system.is_closed_pipe(error):
            return _complain(f"rnngen: {error}", BAD_INPUT)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits
        return _PIPE_CLOSED
    except VerificationError as error:
        return _complain(f"rnngen: {error}", FAILED)
    except ModelError as error:
        return _complain(str(error) if error.span else f"rnngen: {error}", BAD_INPUT)
    except RnngenError as error:
        return _complain(f"rnngen: {error}", BAD_INPUT)
    except MemoryError:
        return _complain("rnngen: this model needs more memory than there is; choose smaller sizes", BAD_INPUT)
    except Exception as error:
        if os.environ.get("RNNGEN_DEBUG"):
            raise
        cause = f"{type(error).__name__}: {error}"
        return _complain(f"rnngen: internal error ({cause}); RNNGEN_DEBUG=1 shows where it arose", FAILED)


def _run(argv: Sequence[str] | None) -> int:
    try:
        parser = _parser()
        options, others = parser.parse_known_args(argv)
        if "models" in options and not any(word.startswith("-") for word in others):
            options.models += others  # argparse stops collecting them at the first option
        elif others:
            parser.error(f"unrecognized arguments: {' '.join(others)}")
    except SystemExit as stop:  # argparse has printed the help, or what is wrong
        return BAD_INPUT if stop.code else FINE
    return options.run(options)


def _complain(message: str, status: int) -> int:
    print(message, file=sys.stderr)
    return status


def _read(model: str, options: argparse.Namespace) -> tuple[Source, str]:
    found = read_model(model)
    source = parse(found.text, found.file, dict(options.set))
    for warning in source.warnings:
        print(warning, file=sys.stderr)
    return source, found.name


def _build(options: argparse.Namespace) -> int:
    sources: dict[str, Source] = {}
    for model in dict.fromkeys(options.models or ["elman"]):
        source, name = _read(model, options)
        if sources.setdefault(name, source).text != source.text:
            both = f"{sources[name].file} and {source.file}"
            raise ModelError(f"{both} would both be built as {options.output / name}; rename one of them")

    if options.show:
        from rnngen.compiler.show import show

        print("\n\n".join(show(source, name, options.dtype, options.show) for name, source in sources.items()))
        return FINE

    from rnngen.compiler.builder.package import build_package

    for name, source in sources.items():
        report = build_package(source, name, options.dtype, options.output / name, portable=options.portable)
        print(f"built {options.output / name} from {source.file}, in {options.dtype}\n{report}", flush=True)
        if report.warning:
            print(f"rnngen: {report.warning}", file=sys.stderr)
    return FINE


def _derive(options: argparse.Namespace) -> int:
    source, _ = _read(options.model, options)

    from rnngen.explain import explain

    derivation = explain(source)
    print((derivation.latex() if options.latex else derivation.text()).rstrip("\n"))
    return FINE


def _check(options: argparse.Namespace) -> int:
    started = time.monotonic()
    source, _ = _read(options.model, options)

    from rnngen.proof import prove

    report = prove(source, seconds=options.timeout, spent=time.monotonic() - started)
    print(report)
    return FINE if report.ok else FAILED


def _export(options: argparse.Namespace) -> int:
    if options.weights is None and not options.loadable:
        return _complain("rnngen: export needs --weights FILE, or --loadable to take them at run time", BAD_INPUT)
    if options.precision and options.dtype != "float32":
        return _complain(f"rnngen: --precision {options.precision} needs --dtype float32", BAD_INPUT)
    source, name = _read(options.model, options)

    from rnngen.standalone import write_export

    print(
        write_export(source, name, options.weights, options.output, options.dtype, options.loadable, options.precision)
    )
    return FINE


def _import(options: argparse.Namespace) -> int:
    from rnngen.importing import import_network

    state, fix, shape = dict(options.state), dict(options.fix), dict(options.shape)
    print(import_network(options.file, options.output, state=state, fix=fix, shape=shape))
    return FINE


def _models(options: argparse.Namespace) -> int:
    if options.name is not None:
        text = read_model(options.name).text
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # what is printed is a model file
        print(text, end="")
        return FINE
    width = max(map(len, shipped()))
    for model in map(read_model, shipped()):
        summary = parse(model.text, model.file).doc.partition("\n")[0]
        print(f"{model.name:{width}}  {summary}")
    return FINE


def _setting(text: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in text.partition("="))
    if not (name and value):
        raise argparse.ArgumentTypeError(f"write NAME=VALUE, as in H=256, not {text!r}")
    return name, value


def _state(text: str) -> tuple[str, str]:
    given, equals, output = text.partition("=")
    if not (given and equals):
        raise argparse.ArgumentTypeError(f"write IN=OUT, as in h=hn, not {text!r}")
    return given, output


def _shape(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition("=")
    if not (name and all(size.strip().isdecimal() for size in sizes.split(","))):
        raise argparse.ArgumentTypeError(f"write NAME=SIZES, as in input=1,576, not {text!r}")
    return name, list(map(int, sizes.split(",")))


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"give a positive number of seconds, not {text!r}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="rnngen", description="A compiler for recurrent networks: equations in, fast verified C out."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, run: Callable[[argparse.Namespace], int], summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        added.set_defaults(run=run)
        return added

    build = command("build", _build, "write a model's Python package, compile it and verify it")
    derive = command("derive", _derive, "print the forward equations and backpropagation through time")
    check = command("check", _check, "prove the derivation, and prove or refute each claim")
    models = command("models", _models, "list the shipped models, or print one to start from")
    export = command("export", _export, "write a trained model as standalone C")
    bring = command("import", _import, "write a model file and its weights from a network that was trained elsewhere")

    model = "a model file, or the name of a shipped model"
    build.add_argument("models", metavar="MODEL", nargs="*", help=f"{model} (default: elman)")
    for each in (derive, check, export):
        each.add_argument("model", metavar="MODEL", help=model)
    for each in (build, derive, check, export):
        each.add_argument(
            "--set", metavar="NAME=VALUE", type=_setting, action="append", default=[], help="override a constant"
        )
    for each in (build, export):
        each.add_argument("--dtype", choices=("float32", "float64"), default="float32", help="default: float32")
    build.add_argument(
        "-o", "--output", metavar="DIR", type=Path, default="generated", help="write DIR/NAME/ (default: generated)"
    )
    build.add_argument(
        "--portable", action="store_true", help="for every CPU of this architecture, and not only for this machine's"
    )
    build.add_argument(
        "--show",
        metavar="STAGE",
        choices=STAGES,
        help=f"print one stage of the compiler, and build nothing: {', '.join(STAGES)}",
    )
    derive.add_argument("--latex", action="store_true", help="print LaTeX in place of text")
    check.add_argument("--timeout", metavar="SECONDS", type=_seconds, help="the time allowed for the whole check")
    models.add_argument("name", metavar="NAME", nargs="?", help="the model to print")
    export.add_argument("--weights", metavar="FILE", type=Path, help="as written by rnngen.save")
    export.add_argument(
        "--loadable", action="store_true", help="the C loads its weights at run time; --weights then only verify it"
    )
    export.add_argument(
        "--precision", choices=("float32", "int8"), help="int8 has smaller weights, and reports its error"
    )
    export.add_argument("-o", "--output", metavar="DIR", type=Path, required=True, help="write NAME.c and NAME.h here")
    bring.add_argument("file", metavar="FILE", type=Path, help=".onnx, Neural Amp Modeler's .nam, or RTNeural's .json")
    bring.add_argument(
        "-o", "--output", metavar="DIR", type=Path, required=True, help="write NAME.rnn and NAME.safetensors here"
    )
    for flag, metavar, read, meaning in (
        ("--state", "IN=OUT", _state, "this output is that input at the next step; with no OUT, the input is no state"),
        ("--fix", "NAME=VALUE", _setting, "make an input a constant: a number, or a list in JSON"),
        ("--shape", "NAME=1,576", _shape, "settle the sizes of an input that the graph leaves open"),
    ):
        bring.add_argument(flag, metavar=metavar, type=read, action="append", default=[], help=f"for ONNX: {meaning}")
    return parser
