"""`rewardwrap doctor`: what this installation can do, with a fix for each problem."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib import metadata
from typing import Literal, NamedTuple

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


class Finding(NamedTuple):
    """A "note" is something optional that is missing or slow. A "problem" is something broken."""

    subject: str
    status: Literal["ok", "note", "problem"]
    text: str
    fix: str = ""


def doctor() -> None:
    """Reports the rendering back end, device, precision and extras. A problem gives status 1."""
    findings = [_rendering(), *_torch(), *_extras()]
    for subject, status, text, fix in findings:
        print(f"{status:8} {subject:18} {text}" + (f"\n{'':27} Fix: {fix}" if fix else ""))
    if any(finding.status == "problem" for finding in findings):
        sys.exit(1)


def _rendering() -> Finding:
    """Draws a real frame, in a process of its own, because a bad back end can crash or hang."""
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
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "no GPU in use"
    text = f"{device}, {name} (torch {torch.__version__})"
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
        if extra != "dev":
            found = dict(_versions("rewardwrap", extra))
            if missing := ", ".join(name for name, version in found.items() if version is None):
                yield Finding(f"extra {extra}", "note", f"lacks {missing}", how_to_install(extra))
            else:
                yield Finding(
                    f"extra {extra}", "ok", ", ".join(f"{n} {v}" for n, v in found.items())
                )


def _versions(package: str, extra: str) -> Iterator[tuple[str, str | None]]:
    """What an extra installs, and what its packages' own extras lack. None is not installed."""
    for requirement in requirements(package, extra):
        name, inner = re.findall(r"([\w.-]+)(?:\[(.*?)\])?", requirement)[0]
        try:
            yield name, metadata.version(name)
        except metadata.PackageNotFoundError:
            yield name, None
            continue
        for own in inner.split(",") if inner else []:
            yield from (found for found in _versions(name, own) if found[1] is None)
