"""On a broken installation, a command gives the repair, and `doctor` the same."""

import subprocess
import sys

import pytest

from edgefsl_runtime.common import repairs
from tests.pictures import save_photos, scene

BREAKAGES = {
    "no libGL": ("cv2", "raise ImportError('libGL.so.1: cannot open shared object file')", "apt install libgl1"),
    "one of two variants removed": ("cv2", "", "uninstall -y opencv-"),
    "mixed files": ("onnxruntime", "raise TypeError('unexpected argument')", "uninstall -y onnxruntime"),
    "no NumPy": ("numpy", "raise ModuleNotFoundError('No module named numpy', name='numpy')", "--no-deps numpy=="),
}


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_a_command_and_doctor_give_the_same_repair(tiny_model, tmp_path, breakage):
    module, source, repair = BREAKAGES[breakage]
    (tmp_path / f"{module}.py").write_text(source)
    [photo] = save_photos(tmp_path, [scene(0)])
    command, doctor = (
        subprocess.run([sys.executable, "-m", "edgefsl", *words], cwd=tmp_path, capture_output=True, text=True)
        for words in (["predict", photo, "--model", tiny_model], ["doctor"])
    )
    assert (command.returncode, doctor.returncode) == (1, 1)
    (message,) = command.stderr.splitlines()
    assert repair in message
    assert message.partition("). ")[2] in doctor.stdout
    assert "Traceback" not in doctor.stderr


@pytest.mark.parametrize(
    "packages", [("onnxruntime-gpu", "onnxruntime"), ("opencv-python", "opencv-python-headless")], ids=min
)
def test_doctor_finds_clashing_packages(edgefsl, monkeypatch, packages):
    monkeypatch.setattr(repairs, "installed_version", packages.__contains__)
    found = edgefsl("doctor", status=1).out
    assert f"pip uninstall -y {' '.join(packages)} && " in found
    assert f"pip install {packages[0]}`" in found
    assert ("overwrite each other" in repairs.explain_missing_cuda_provider()) == ("onnxruntime" in packages)


@pytest.mark.parametrize("module", ["onnxruntime", "cv2"])
def test_a_jetson_is_not_sent_to_pips_builds(monkeypatch, module):
    monkeypatch.setattr(repairs.platform, "release", lambda: "5.15.148-tegra")
    advice = repairs.explain_failure(module, ModuleNotFoundError("No module", name=module))
    assert "jetpack" in advice.lower() and "pip install" not in advice


def test_a_library_built_for_numpy_1_is_not_installed_again():
    assert "numpy<2" in repairs.explain_failure("cv2", ImportError("numpy.core.multiarray failed to import"))


def test_advice_names_this_python_if_another_pip_is_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert sys.executable in repairs.install_extra("cuda")


def test_doctor_says_of_a_missing_display_what_show_would(edgefsl, tiny_model, monkeypatch):
    monkeypatch.setattr("edgefsl_runtime.display.window.window_problem", lambda: "There is no display.")
    found = edgefsl("doctor", "--model", tiny_model, "--json").records
    assert {"status": "note", "subject": "window", "detail": "There is no display."} in found


def test_two_cudnns_are_found(monkeypatch):
    installed = {"nvidia-cudnn-cu12"}
    monkeypatch.setattr(repairs, "installed_version", installed.__contains__)
    assert repairs.find_cudnn_clash() is None
    installed.add("nvidia-cudnn-cu13")
    assert "uninstall -y nvidia-cudnn-cu12 nvidia-cudnn-cu13 && " in repairs.find_cudnn_clash()


def test_python_gets_the_repair_for_a_missing_libgl_too(tmp_path):
    (tmp_path / "cv2.py").write_text(BREAKAGES["no libGL"][1])
    words = [sys.executable, "-c", "from edgefsl import Recognizer"]
    failure = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "apt install libgl1" in failure.splitlines()[-1]
