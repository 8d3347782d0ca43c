"""The render qualities, and the OpenGL objects that let one `MjrContext` draw at several of them.

MuJoCo fixes the quality when it makes a context. To draw one frame at another quality, the context
borrows that quality's framebuffers, shadow map and primitive shapes. It keeps its own textures and
terrain, so whatever a task uploads shows at every quality.
"""

from collections.abc import Mapping
from typing import Any, Literal, get_args

from rewardwrap.checks import Size

Quality = Literal["exact", "fast", "draft"]
QUALITIES = get_args(Quality)
SETTINGS = ("numslices", "numstacks", "numquads", "shadowsize", "offsamples")
"""The fields of `model.vis.quality`."""

Parts = dict[str, int]
"""Values for some fields of an `MjrContext`. Most of them are the names of OpenGL objects."""

_SMALL_BOX = 0.05  # A half-size, as a share of the model's extent.
_FRAMEBUFFERS = (
    *("offFBO", "offColor", "offDepthStencil", "offFBO_r", "offColor_r", "offDepthStencil_r"),
    *("offWidth", "offHeight", "offSamples"),
)
_SHADOWS_AND_SHAPES = ("shadowFBO", "shadowTex", "shadowSize", "baseBuiltin", "rangeBuiltin")


def limited(
    settings: Mapping[str, int], quality: str, side: int, detail: float = 1
) -> dict[str, int]:
    """A model's own `settings`, lowered to those of `quality` for frames up to `side` pixels."""
    if quality == "exact":
        return dict(settings)
    scale = max(1.0, side / 84) * detail
    slices, stacks = (12, 6) if quality == "fast" else (10, 4)
    # A polygon's distance from its circle falls with the square of its number of sides.
    limits = {"numslices": round(slices * scale**0.5), "numstacks": round(stacks * scale**0.5)}
    if quality == "fast":  # Boxes keep their quads, because light is computed only at vertices.
        limits["shadowsize"] = round(max(256, settings["shadowsize"] / 8) * scale)
    else:
        limits |= {"numquads": 1, "shadowsize": 0, "offsamples": 0}
    return {key: min(value, limits.get(key, value)) for key, value in settings.items()}


def fast_settings(
    model: Any, stock: Mapping[str, int], size: Size, detail: float
) -> dict[str, int]:
    """The settings of "fast". Boxes lose their quads if all are small, as light hardly varies."""
    import mujoco

    settings = limited(stock, "fast", max(size), detail)
    boxes = model.geom_size[model.geom_type == int(mujoco.mjtGeom.mjGEOM_BOX)]
    are_small = (boxes < _SMALL_BOX * model.stat.extent).all()
    return settings | {"numquads": 1} if are_small and detail == 1 else settings


def settings_of(model: Any) -> dict[str, int]:
    return {key: getattr(model.vis.quality, key) for key in SETTINGS}


def set_settings(model: Any, settings: Mapping[str, int]) -> None:
    for key, value in settings.items():
        setattr(model.vis.quality, key, value)


def make_parts(model: Any, settings: Mapping[str, int], size: Size) -> Parts:
    """The parts that draw frames of `size` with `settings`. Call it on the GL thread."""
    return _taken(model, settings, size, _FRAMEBUFFERS + _SHADOWS_AND_SHAPES)


def make_framebuffers(model: Any, size: Size) -> Parts:
    """Framebuffers like the model's own, but of `size`. Call it on the GL thread.

    Mesa's software renderer spends time on the whole of a buffer, however little of it is drawn in.
    Shrinking MuJoCo's own buffer instead would break a larger `physics.render`.
    """
    settings = {"offsamples": model.vis.quality.offsamples, "shadowsize": 0}
    return _taken(model, settings, size, _FRAMEBUFFERS)


def drop_shadow_stencil(context: Any) -> None:
    """Removes the unused stencil bits from a context's shadow map. Call it on the GL thread.

    Mesa's software renderer clears the map faster without them. The depths keep their 24 bits, so
    frames keep their bytes. Other renderers are left alone, as some lack this format.
    """
    from OpenGL import GL

    if context.shadowTex and b"llvmpipe" in (GL.glGetString(GL.GL_RENDERER) or b""):
        side, depth = context.shadowSize, (GL.GL_DEPTH_COMPONENT, GL.GL_FLOAT)
        GL.glBindTexture(GL.GL_TEXTURE_2D, context.shadowTex)
        GL.glTexImage2D(GL.GL_TEXTURE_2D, 0, GL.GL_DEPTH_COMPONENT24, side, side, 0, *depth, None)


def free_parts(parts: Parts) -> None:
    """Deletes parts before their GL context ends. GL thread only."""
    import mujoco

    _exchange(owner := mujoco.MjrContext(), parts)
    owner.free()


def swap(context: Any, parts: Parts) -> Parts:
    """Makes an `MjrContext` draw with `parts`, and returns those that it had. GL thread only."""
    import mujoco

    before = _exchange(context, parts)
    mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
    return before


def _taken(model: Any, settings: Mapping[str, int], size: Size, names: tuple[str, ...]) -> Parts:
    """Has MuJoCo make the parts for an empty scene. They last as long as the GL context."""
    import mujoco

    empty = mujoco.MjModel.from_xml_string("<mujoco/>")
    empty.vis.global_.offheight, empty.vis.global_.offwidth = size
    # The haze at the horizon is one of the primitive shapes.
    empty.vis.map.haze, empty.vis.rgba.haze = model.vis.map.haze, model.vis.rgba.haze
    set_settings(empty, settings)
    donor = mujoco.MjrContext(empty, mujoco.mjtFontScale.mjFONTSCALE_50)
    parts = _exchange(donor, dict.fromkeys(names, 0))
    donor.free()
    return parts


def _exchange(context: Any, parts: Parts) -> Parts:
    before = {name: getattr(context, name) for name in parts}
    for name, value in parts.items():
        setattr(context, name, value)
    return before
