"""Models, their functions and their results go through pickle, to processes that have never seen the model."""

import copy
import inspect
import multiprocessing
import os
import pickle
import pydoc
import subprocess
import sys

import pytest

import rnngen

MODEL = "G = 2\nx[t]: input\na: param = 1\nh[t] = a * h[t-1] + G * x[t]\nloss[t] = h[t]\nreturn h"
POOL = f"""
import multiprocessing, sys, rnngen

def work(x):
    model = rnngen.compile_text({MODEL!r}, "float64", G="1/2")
    params = model.init()
    results = [call(params, x=x) for call in (model.forward, model.loss, model.loss_and_grad)]
    return *results, model.vjp(params, x=x).pullback({{"h": x}}), model.spec

if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
        forward, loss, trained, gradients, spec = pool.apply_async(work, [[[2, 2]]]).get(30)
    print(forward.outputs["h"], loss.loss, trained.grads["a"], gradients.params["a"], spec.inputs["x"].per_step)
    print("cffi" in sys.modules or "_cffi_backend" in sys.modules)
"""


@pytest.fixture(scope="module")
def model():
    return rnngen.compile_text(MODEL, "float64", G="1/2")


@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_a_worker_returns_results_of_a_model_that_only_it_has(model, method, tmp_path):
    (tmp_path / "work.py").write_text(POOL)
    printed = subprocess.check_output([sys.executable, tmp_path / "work.py", method], text=True)
    assert printed == "[[1. 2.]] 3.0 1.0 2.0 True\nFalse\n"


@pytest.mark.parametrize("protocol", [0, 2, pickle.HIGHEST_PROTOCOL])
def test_within_a_process_a_copy_is_the_same_model(model, protocol):
    for each in (model, model.forward, model.init, model.stream):
        assert pickle.loads(pickle.dumps(each, protocol)) is copy.copy(each) is copy.deepcopy([each])[0] is each
    assert pickle.loads(pickle.dumps(model.spec, protocol)) == copy.deepcopy(model.spec) == model.spec


@pytest.mark.parametrize("library", ["pickle", "joblib"])
def test_a_fresh_process_with_an_empty_cache_builds_it_again(model, library, tmp_path):
    with (tmp_path / "saved").open("wb") as file:
        pytest.importorskip(library).dump((model.loss, model, model.spec), file)
    script = f"""if True:
        import {library}
        loss, model, spec = {library}.load(open({str(tmp_path / "saved")!r}, "rb"))
        print(loss(model.init(), x=[[2, 2]]).loss, loss is model.loss, spec == model.spec, spec.dtype)
    """
    environment = os.environ | {"RNNGEN_CACHE": str(tmp_path / "empty")}
    assert (
        subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "3.0 True True float64\n"
    )


def test_joblib_sends_it_to_workers(model):
    joblib = pytest.importorskip("joblib")
    jobs = [
        joblib.delayed(call)(model.init(), x=[[2, 2]]) for call in (model.loss, lambda *a, **k: model.loss(*a, **k))
    ]
    assert [result.loss for result in joblib.Parallel(2)(jobs)] == [3, 3]


def test_its_functions_still_describe_themselves(model):
    assert list(inspect.signature(model.forward).parameters) == ["params", "x", "lengths", "state", "threads"]
    for described in (model, model.forward):
        page = pydoc.plain(pydoc.render_doc(described))
        assert "forward(params, *, x, lengths=None" in page
        assert "x: [B, T]" in page
