"""How to mend an installation. Only the standard library is used here, since any other may be the broken one."""

import os
import platform
import shutil
import sys

_VARIANTS = {
    "onnxruntime": ("onnxruntime-gpu", "onnxruntime", "onnxruntime-directml", "onnxruntime-openvino"),
    "cv2": ("opencv-python", "opencv-contrib-python", "opencv-python-headless", "opencv-contrib-python-headless"),
}
_PACKAGES = {"PIL": "pillow", "google": "protobuf", "paho": "paho-mqtt"}
_TRAINING_MODULES = ("torch", "torchvision", "timm", "onnxscript", "matplotlib", "tensorboard")
_GRAPHICS_LIBRARIES = ("libGL", "libglib", "libgthread", "libxcb")
_JETSON_SOURCES = {
    "onnxruntime": "Install NVIDIA's onnxruntime-gpu wheel for your JetPack, or `onnxruntime` for the CPU alone.",
    "cv2": "Run `apt install nvidia-jetpack`, and make the virtual environment with --system-site-packages.",
    "tensorrt": "Run `apt install nvidia-jetpack`, and make the virtual environment with --system-site-packages.",
}


def pip(*commands: str) -> str:
    """The commands, quoted for a message, for the pip of this very Python: it need not be the one on the path."""
    is_ours = os.path.dirname(shutil.which("pip") or "") == os.path.dirname(sys.executable)  # noqa: PTH120
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    return "`" + " && ".join(f"{'pip' if is_ours else f'{python} -m pip'} {command}" for command in commands) + "`"


def install_extra(name: str) -> str:
    """This form works from any folder, as pip reads the extras of the edgefsl that is installed."""
    command = pip(f'install "edgefsl[{name}]"')
    return f"Install the `{name}` extra: {command}."


def find_clash(module: str) -> str | None:
    """The cause and the repair, if several packages have installed `module` over each other."""
    found = _installed_variants(module)
    return f"{' and '.join(found)} overwrite each other. {_reinstall(module)}" if len(found) > 1 else None


def find_cudnn_clash() -> str | None:
    """Likewise for cuDNN, which onnxruntime and torch bring for different versions of CUDA if they are not matched."""
    found = [name for name in ("nvidia-cudnn-cu12", "nvidia-cudnn-cu13") if installed_version(name)]
    if len(found) < 2:
        return None
    repair = pip(f"uninstall -y {' '.join(found)}", 'install "edgefsl[cuda,train]"')
    return f"{' and '.join(found)} overwrite each other. Run {repair}."


def explain_failure(module: str, error: Exception) -> str:
    """The cause and the repair, for a top-level `module` that raised `error` as it was imported."""
    text = str(error).strip().partition("\n")[0][:200].rstrip(".") or type(error).__name__
    if isinstance(error, ModuleNotFoundError) and error.name:  # perhaps one that `module` needs
        module = error.name.partition(".")[0]
        if module in _TRAINING_MODULES:
            return f"This command needs {module}. {install_extra('train')}"
    if any(library in text for library in _GRAPHICS_LIBRARIES):
        headless = _replace(_installed_variants("cv2"), "opencv-python-headless")
        return (
            f"OpenCV does not load ({text.partition(':')[0]} is missing). As root, run "
            f"`apt update && apt install libgl1 libglib2.0-0`, or, if no window is needed, {headless}."
        )
    if module != "numpy" and ("multiarray failed to import" in text or "_ARRAY_API" in text):
        # Naming onnx makes pip choose its ml-dtypes again, whose later releases need NumPy 2.
        return f"{module} was built for NumPy 1. Run " + pip('install "numpy<2" onnx') + "."
    return find_clash(module) or f"{module} does not load ({text}). {_reinstall(module)}"


def explain_missing_cuda_provider() -> str:
    if _is_jetson():
        repair = "Replace it with NVIDIA's onnxruntime-gpu wheel for your JetPack, or use --device tensorrt."
    else:
        repair = f"Run {_replace(_installed_variants('onnxruntime'), 'onnxruntime-gpu')}."
    return find_clash("onnxruntime") or f"This onnxruntime has no CUDA provider. {repair}"


def explain_missing_tensorrt() -> str:
    return f"TensorRT is not installed. {_JETSON_SOURCES['tensorrt'] if _is_jetson() else install_extra('tensorrt')}"


def installed_version(package: str) -> str | None:
    from importlib import metadata  # slow to load, and only a failure needs it

    return next((found.version for found in metadata.distributions(name=package)), None)


def _reinstall(module: str) -> str:
    if module not in _VARIANTS:
        package = _PACKAGES.get(module, module.replace("_", "-"))
        if not installed_version(package):  # a module's name is no proof of its package's
            return f"Run {pip('install edgefsl')}, which adds what edgefsl needs and lacks."
        return f"Run {pip(f'install --force-reinstall --no-deps {package}=={installed_version(package)}')}."
    found = _installed_variants(module)
    if _is_jetson():  # pip's builds would lack its GPU and its camera
        return (f"Run {pip('uninstall -y ' + ' '.join(found))}. " if found else "") + _JETSON_SOURCES[module]
    return f"Run {_replace(found, found[0]) if found else pip('install edgefsl')}."


def _replace(packages: list[str], package: str) -> str:
    return pip(*([f"uninstall -y {' '.join(packages)}"] if packages else []), f"install {package}")


def _installed_variants(module: str) -> list[str]:
    return [name for name in _VARIANTS.get(module, ()) if installed_version(name)]


def _is_jetson() -> bool:
    return "tegra" in platform.release()
