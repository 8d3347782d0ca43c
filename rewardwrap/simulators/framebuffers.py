"""Framebuffers of a frame's own size, to draw in instead of MuJoCo's larger offscreen buffer.

Mesa's software renderer spends time on the whole of a buffer, however little of it is drawn in.
Shrinking MuJoCo's own would break anyone's larger `physics.render`. GL thread only.
"""

from typing import Any

from rewardwrap.checks import Size

Framebuffers = tuple[int, int]
"""The one that is drawn in and, with multisampling, the one that it is resolved to."""


def fitted(context: Any, size: Size) -> Framebuffers:
    """Like those of an `MjrContext`, but of `size`. They last as long as the GL context.

    Any other renderer gets the context's own.
    """
    from OpenGL import GL

    if b"llvmpipe" not in (GL.glGetString(GL.GL_RENDERER) or b""):
        return context.offFBO, context.offFBO_r
    drawn = _like(context.offColor, context.offDepthStencil, size)
    return drawn, context.offFBO_r and _like(context.offColor_r, context.offDepthStencil_r, size)


def swap(context: Any, framebuffers: Framebuffers) -> Framebuffers:
    """Makes MuJoCo draw in and read from `framebuffers`. Returns those that it had."""
    import mujoco

    before = context.offFBO, context.offFBO_r
    context.offFBO, context.offFBO_r = framebuffers
    mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
    return before


def _like(color: int, depth: int, size: Size) -> int:
    from OpenGL import GL

    framebuffer, target = int(GL.glGenFramebuffers(1)), GL.GL_RENDERBUFFER
    GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, framebuffer)
    for place, model in (GL.GL_COLOR_ATTACHMENT0, color), (GL.GL_DEPTH_STENCIL_ATTACHMENT, depth):
        GL.glBindRenderbuffer(target, model)
        samples, kind = (
            int(GL.glGetRenderbufferParameteriv(target, key))
            for key in (GL.GL_RENDERBUFFER_SAMPLES, GL.GL_RENDERBUFFER_INTERNAL_FORMAT)
        )
        GL.glBindRenderbuffer(target, part := GL.glGenRenderbuffers(1))
        GL.glRenderbufferStorageMultisample(target, samples, kind, size[1], size[0])
        GL.glFramebufferRenderbuffer(GL.GL_FRAMEBUFFER, place, target, part)
    return framebuffer
