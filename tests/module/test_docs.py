"""The examples of docs/module.md run in order, and their assertions hold."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "module.md"


def test_the_examples_run():
    examples = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    assert examples
    exec(compile("\n".join(examples), PAGE.name, "exec"), {})
