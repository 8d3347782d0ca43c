"""Levels of detail for the meshes of a MuJoCo scene.

A software renderer's time goes with the number of triangles, and most triangles of a robot's meshes
are far smaller than a pixel. Each mesh is drawn from a copy whose detail suits its distance.
"""

import functools
from typing import Any

import numpy as np

_CELLS = 280  # Vertices are merged within cells, of which this many span a frame's height.
_LEVELS_PER_DOUBLING = 3
_FEWEST_FACES = 200  # A mesh with fewer faces is drawn as it is.
_SMOOTH = 0.8  # MuJoCo shades a corner flat if its normal's cosine with the face's is under this.
_PULL_TO_MEAN = 0.01  # It places a merged vertex along the directions that its faces leave open.


def simplified(corners: np.ndarray, cell: float) -> tuple[np.ndarray, np.ndarray]:
    """Merges the vertices in each cell of a grid, at the point closest to their faces' planes.

    This is Lindstrom's vertex clustering with quadric errors.

    Args:
        corners: The triangles, (F, 3, 3).

    Returns:
        The triangles that still have three vertices, and a mask (F,) of which those are.
    """
    points = corners.reshape(-1, 3).astype(float)
    places = ((points - points.min(0)) // cell).astype(np.int64)
    keys = np.ravel_multi_index(tuple(places.T), places.max(0) + 1)
    _, cells, counts = np.unique(keys, return_inverse=True, return_counts=True)

    def summed(values: np.ndarray) -> np.ndarray:
        columns = values.reshape(len(cells), -1).T
        return np.stack([np.bincount(cells, column) for column in columns], 1)

    means = summed(points) / counts[:, None]
    normals = np.repeat(_cross_products(corners), 3, axis=0)
    weighted = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30) ** 0.75
    quadrics = summed(weighted[:, :, None] * weighted[:, None]).reshape(-1, 3, 3)
    pulls = summed(weighted * np.sum(weighted * (points - means[cells]), 1, keepdims=True))
    damping = _PULL_TO_MEAN * np.trace(quadrics, axis1=1, axis2=2) + 1e-30
    shifts = np.linalg.solve(quadrics + damping[:, None, None] * np.eye(3), pulls[..., None])
    faces = cells.reshape(-1, 3)
    is_kept = (faces != np.roll(faces, 1, axis=1)).all(1)
    return (means + shifts[..., 0])[faces[is_kept]], is_kept


class MeshLevels:
    """The simplified meshes of one model, as display lists of one GL context. GL thread only.

    Meshes with texture coordinates are left as they are.
    """

    def __init__(self, model: Any) -> None:
        import mujoco

        self._model = model
        self._kinds = int(mujoco.mjtGeom.mjGEOM_MESH), int(mujoco.mjtObj.mjOBJ_GEOM)
        self._is_wanted = (model.mesh_facenum >= _FEWEST_FACES) & (model.mesh_texcoordadr < 0)
        self._lists: dict[tuple[int, int], int] = {}
        self._fingerprint = b""
        # MuJoCo makes an object for every slot of a scene, each time that they are asked for.
        self._slots_of = functools.lru_cache(8)(mujoco.MjvScene.geoms.fget)

    def apply(self, data: Any, scene: Any, context: Any, height: int, detail: float) -> None:
        """Points the geoms of a scene that has been laid out at meshes for frames of `height`."""
        if not self._is_wanted.any():
            return
        self._forget_if_edited()
        # The mean error follows a cell's share of the frame. It rises only in very small frames.
        levels = self._levels(data, scene, context, _CELLS * detail * max(1, 84 / height) ** 0.5)
        for geom in self._slots_of(scene)[: scene.ngeom]:
            if (geom.type, geom.objtype) == self._kinds:
                mesh, is_hull = divmod(geom.dataid, 2)
                if not is_hull and self._is_wanted[mesh]:
                    if (key := (mesh, levels[geom.objid])) not in self._lists:
                        self._lists[key] = self._compile(*key)
                    # MuJoCo draws the display list whose number is baseMesh + dataid.
                    geom.dataid = self._lists[key] - context.baseMesh

    def _levels(self, data: Any, scene: Any, context: Any, count: float) -> list[int]:
        """Each geom's level, for `count` cells up the frame. Level n has cells of 2 ** (n / 3)."""
        left, right = scene.camera
        offsets, near = data.geom_xpos - (left.pos + right.pos) / 2, left.frustum_near
        distances = np.maximum(np.sqrt(np.square(offsets).sum(1)), near)
        at_near = (left.frustum_top - left.frustum_bottom) / count
        cells = at_near * (np.ones_like(distances) if left.orthographic else distances / near)
        if not left.orthographic:
            # A geom above, below or behind the view shows only as a shadow or a reflection.
            slope, ahead = (
                max(left.frustum_top, -left.frustum_bottom) / near,
                offsets @ left.forward,
            )
            outside = (np.abs(offsets @ left.up) - slope * ahead) / (1 + slope**2) ** 0.5
            texel = 2 * context.shadowClip / max(context.shadowSize, 256)
            cells = np.maximum(cells, texel * (outside > self._model.geom_rbound))
        return np.floor(_LEVELS_PER_DOUBLING * np.log2(cells)).astype(int).tolist()

    def _compile(self, mesh: int, level: int) -> int:
        model, first = self._model, self._model.mesh_faceadr[mesh]
        faces = slice(first, first + model.mesh_facenum[mesh])
        corners = model.mesh_vert[model.mesh_face[faces] + model.mesh_vertadr[mesh]]
        normals = model.mesh_normal[model.mesh_facenormal[faces] + model.mesh_normaladr[mesh]]
        flat = _cross_products(corners)[:, None]
        flat /= np.maximum(np.linalg.norm(flat, axis=2, keepdims=True), 1e-30)
        normals = np.where(np.sum(normals * flat, 2, keepdims=True) < _SMOOTH, flat, normals)
        merged, is_kept = simplified(corners, 2 ** (level / _LEVELS_PER_DOUBLING))
        return _display_list(merged, normals[is_kept])

    def _forget_if_edited(self) -> None:
        """A task may reshape a mesh and upload it. A sample of the vertices shows that."""
        from OpenGL import GL

        if (fingerprint := self._model.mesh_vert[::31].tobytes()) != self._fingerprint:
            for number in self._lists.values():
                GL.glDeleteLists(number, 1)
            self._lists, self._fingerprint = {}, fingerprint


def _cross_products(corners: np.ndarray) -> np.ndarray:
    """Each triangle's normal, times twice its area."""
    first, second, third = corners.astype(float).swapaxes(0, 1)
    return np.cross(second - first, third - first)


def _display_list(corners: np.ndarray, normals: np.ndarray) -> int:
    from OpenGL import GL

    vertices: Any = np.concatenate([normals, corners], axis=2, dtype=np.float32)
    number = int(GL.glGenLists(1))
    GL.glPushClientAttrib(GL.GL_CLIENT_VERTEX_ARRAY_BIT)
    GL.glBindBuffer(GL.GL_ARRAY_BUFFER, 0)
    GL.glInterleavedArrays(GL.GL_N3F_V3F, 0, vertices)
    GL.glNewList(number, GL.GL_COMPILE)
    GL.glDrawArrays(GL.GL_TRIANGLES, 0, 3 * len(vertices))
    GL.glEndList()
    GL.glPopClientAttrib()
    return number
