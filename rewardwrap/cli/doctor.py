"""`rewardwrap doctor`: what this installation can do, with a fix for each problem."""

import functools
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import traceback
from collections.abc import Iterator
from importlib import metadata
from typing import Any, Literal, NamedTuple

from rewardwrap.extras import how_to_install, requirements
from rewardwrap.simulators import gl

_RENDER = """
import mujoco
from OpenGL import GL
scene = "<mujoco><worldbody><geom size='1'/></worldbody></mujoco>"
model = mujoco.MjModel.from_xml_string(scene)
with mujoco.Renderer(model, 16, 16) as renderer:
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    renderer.update_scene(data)
    if not renderer.render().any():
        raise SystemExit("its frames are all black")
    print(GL.glGetString(GL.GL_RENDERER).decode())
"""
_SOFTWARE = ("llvmpipe", "softpipe", "swrast")
_USE_CPU = "Run this part on the CPU for now, and report this output as a bug."


class Finding(NamedTuple):
    """A "note" is something optional that is missing or slow. A "problem" is something broken."""

    subject: str
    status: Literal["ok", "note", "problem"]
    text: str
    fix: str = ""


def doctor(gpu: bool = False, device: str = "cuda", small: bool = False) -> None:
    """Reports the rendering back end, device, precision and extras. A problem gives status 1.

    Args:
        gpu: Instead, compare the GPU's results with the CPU's, and time the GPU. Nothing is
            downloaded.
        device: With --gpu, the device to check, such as cuda:1.
        small: With --gpu, use small models and few envs, for a quick run.
    """
    if not gpu and (small or device != "cuda"):
        raise ValueError("--device and --small are options of the GPU check. Add --gpu.")
    has_problem, indent = False, "\n" + " " * 28
    findings = _device_check(device, small) if gpu else [_rendering(), *_torch(), *_extras()]
    for subject, status, text, fix in findings:
        lines = [*text.splitlines(), *([f"Fix: {fix}"] if fix else [])]
        print(f"{status:8} {subject:18} {indent.join(lines)}", flush=True)
        has_problem |= status == "problem"
    if has_problem:
        sys.exit(1)


def _device_check(name: str, small: bool) -> Iterator[Finding]:
    """Runs every check, even after one has failed or raised."""
    import torch

    from rewardwrap.device_check import encoders, rewards
    from rewardwrap.encoders.placement import Placement

    if name.startswith("cuda") and not torch.cuda.is_available():
        raise ValueError(
            "torch sees no GPU. Run `rewardwrap doctor` to find out why, or try this check on the "
            "CPU with --device cpu --small."
        )
    device = Placement(name).resolve()[0]
    yield Finding("device", "ok", _describe(device))
    num_envs, batch_size = (16, 2) if small else (4096, 32)
    checks = {
        "array path": functools.partial(rewards.check_array_path, device, num_envs),
        "student": functools.partial(rewards.check_student, device, num_envs),
    }
    if importlib.util.find_spec("transformers") is None:
        yield Finding("encoders", "note", "not checked: no transformers", how_to_install("models"))
    else:
        for each in encoders.ENCODERS:
            checks[each] = functools.partial(
                encoders.check_encoder, each, device, batch_size, small
            )
    for subject, check in checks.items():
        try:
            result = check()
        except Exception:
            yield Finding(subject, "problem", traceback.format_exc(), _USE_CPU)
            continue
        errors = (
            f"{k} {error:.1g} (limit {limit:g})" for k, (error, limit) in result.errors.items()
        )
        text = f"Errors: {', '.join(errors)}\n{result.speed}"
        yield (
            Finding(subject, "ok", text)
            if result.agrees
            else Finding(subject, "problem", text, _USE_CPU)
        )


def _describe(device: Any) -> str:
    import torch

    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "no GPU in use"
    return f"{device}, {name} (torch {torch.__version__})"


def _rendering() -> Finding:
    """Renders a real frame in a subprocess, because a bad back end can crash or hang."""
    if importlib.util.find_spec("mujoco") is None:
        return Finding("rendering", "note", "MuJoCo is not installed", how_to_install("dm-control"))
    chosen = os.environ.get("MUJOCO_GL")
    if not gl.choose_backend():
        return Finding("rendering", "problem", "no back end works", gl.REMEDY)
    backend = os.environ.get("MUJOCO_GL", "the system's OpenGL")
    fix = "Unset MUJOCO_GL, so that a back end that works is chosen." if chosen else gl.REMEDY
    try:
        command = [sys.executable, "-c", _RENDER]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    except subprocess.TimeoutExpired:
        return Finding("rendering", "problem", f"{backend} hangs", "Try MUJOCO_GL=osmesa.")
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
        return Finding("rendering", "problem", f"{backend} fails: {cause}", fix)
    text = f"{backend}, on {done.stdout.strip()}"
    if any(name in done.stdout for name in _SOFTWARE):
        fix = 'Pass quality="fast" or "draft", or use MUJOCO_GL=egl with a GPU driver\'s EGL.'
        return Finding("rendering", "note", f"{text}: software, so slow", fix)
    return Finding("rendering", "ok", text)


def _torch() -> Iterator[Finding]:
    import torch

    from rewardwrap.encoders.placement import Placement

    device, dtype = Placement().resolve()
    text = _describe(device)
    if device.type == "cuda" or not shutil.which("nvidia-smi"):
        yield Finding("device", "ok", text)
    else:
        fix = "Check CUDA_VISIBLE_DEVICES, and that nvidia-smi runs and lists a GPU."
        if torch.version.cuda is None:
            fix = "Install a CUDA build of torch: https://pytorch.org/get-started/locally/"
        yield Finding("device", "problem", f"{text}, though there is an NVIDIA driver", fix)
    if dtype == torch.bfloat16:
        yield Finding("precision", "ok", "bf16, which this device has instructions for")
    else:
        yield Finding("precision", "ok", "fp32, as this device has no bf16 instructions")


def _extras() -> Iterator[Finding]:
    for extra in metadata.metadata("rewardwrap").get_all("Provides-Extra") or []:
        if extra not in ("dev", "robometer"):  # These two refer to other extras.
            found = dict(_versions("rewardwrap", extra))
            if missing := ", ".join(name for name, version in found.items() if version is None):
                yield Finding(f"extra {extra}", "note", f"lacks {missing}", how_to_install(extra))
            else:
                yield Finding(
                    f"extra {extra}", "ok", ", ".join(f"{n} {v}" for n, v in found.items())
                )


def _versions(package: str, extra: str) -> Iterator[tuple[str, str | None]]:
    """Yields an extra's packages with their versions, and what their own extras lack, as None."""
    for requirement in requirements(package, extra):
        name, inner = re.findall(r"([\w.-]+)(?:\[(.*?)\])?", requirement)[0]
        try:
            yield name, metadata.version(name)
        except metadata.PackageNotFoundError:
            yield name, None
            continue
        for inner_extra in inner.split(",") if inner else []:
            yield from (found for found in _versions(name, inner_extra) if found[1] is None)
