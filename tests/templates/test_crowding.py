"""On a busy machine the default threads give way to one thread, and come back, with the same bits."""

from rnngen.compiler import pipeline
from rnngen.compiler.layout import write_files
from rnngen.compiler.syntax import parse
from tests.templates import targets
from tests.templates.targets import AMPLE, DRIVER, FLAGS, Way, check, run
from tests.templates.test_targets import MODEL, SMALL, target_named


def test_a_team_that_lost_time_works_alone_for_a_while(tmp_path):
    write_files(pipeline.generate(parse(SMALL), "model", "float32"), tmp_path)
    sources = [DRIVER.with_name("crowd_harness.c"), "runtime/pool.c", "runtime/threads.c", "runtime/system.c"]
    run(["cc", *FLAGS, "-Iruntime", *sources, "-o", "crowd"], cwd=tmp_path)
    assert run([tmp_path / "crowd", "1"]) == b"SAS"
    assert run([tmp_path / "crowd", "0"]) == b"S"


def test_members_that_sit_out_change_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(targets, "WAYS", [targets.WAYS[0], Way(4, "crowded", AMPLE, 127)])
    monkeypatch.setattr(targets, "RECOMPUTING", [Way(5, "crowded", 0, 255)])
    assert "steps" in check(MODEL, "float32", target_named("gcc-thread"), tmp_path)
