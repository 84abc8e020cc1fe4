"""What tells one object file of the cache from another."""

from dataclasses import replace

import pytest

from rnngen.compiler.native.objects import Objects
from rnngen.compiler.native.toolchain import Toolchain

TOOLCHAIN = Toolchain(("cc",), (), (), ())
FILES = {
    "m.c": '#include "runtime/a.h"\nint f(void) { return A; } /* one */\nchar *s = "/* kept */", q = \'"\';\n',
    "runtime/a.h": '#include "../config.h"\n#define A BITS // two\n',
    "config.h": "#define BITS 32\n",
    "other.h": "int other;\n",
}


def place(name="m.c", old="", new="", toolchain=TOOLCHAIN):
    return Objects(FILES | {name: FILES[name].replace(old, new)}, toolchain).place_of("m.c", ["cc"])


@pytest.mark.parametrize(
    "edit", [("m.c", "one", 'a "\n longer one'), ("runtime/a.h", "two", "2\n"), ("other.h", "int", "long")]
)
def test_comments_and_files_that_are_not_included_do_not_count(edit):
    assert place(*edit) == place()


@pytest.mark.parametrize("edit", [("m.c", "return A", "return -A"), ("m.c", "kept", "x"), ("config.h", "32", "64")])
def test_code_and_strings_count_through_every_include(edit):
    assert place(*edit) != place()


def test_lines_count_where_the_object_file_records_them():
    debugging = replace(TOOLCHAIN, user_flags=("-g",))
    assert place("m.c", "one", "one\n", debugging) != place(toolchain=debugging)
