"""A user's glTF scene as meshes and materials."""

import io
import json
from typing import Any

import numpy as np
import trimesh
from trimesh.visual.color import to_float

from panoworld import storage
from panoworld.arrays import Array, Floats, Pixels
from panoworld.errors import InputError
from panoworld.geometry.sphere import unit
from panoworld.simulation import shapes
from panoworld.simulation.materials import GAMMA, Material, shade
from panoworld.simulation.scenes import Part
from panoworld.simulation.user_files import EXPORT_SCENE, read_scene_document, scene_files

MOST_TRIANGLES = 2_000_000
MOST_TEXELS = 1 << 29
FARTHEST = 5000.0
_TEXTURE_SIDE = 2048
_Z_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
_CREASE = np.cos(np.radians(40))
_STRIP, _FAN = 5, 6
_COMPRESSIONS = ("draco", "meshopt", "basisu", "quantization")


def read_gltf(location: str) -> list[Part]:
    """In the world frame: glTF's y becomes z, and its −z becomes y."""
    files = scene_files(location)
    document = read_scene_document(files[""])
    data = {uri: storage.read_bytes(file.location) for uri, file in files.items()}
    try:
        _check_document(document, location)
        binary = data[""].startswith(b"glTF")
        file = io.BytesIO(data[""] if binary else json.dumps(document).encode())
        scene = trimesh.load_scene(file, "glb" if binary else "gltf", resolver=data, process=False)
        parts = _parts(scene, location)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, AssertionError, OSError) as error:
        raise InputError(location, f"is damaged or cut short ({error!r})", EXPORT_SCENE) from None
    reach = np.max([np.abs(mesh.corners).max() for mesh, _ in parts], initial=0)
    if not reach <= FARTHEST:
        cause = f"reaches {reach:.0f} m from its origin, over the limit of {FARTHEST:.0f} m"
        raise InputError(location, cause, "Export it in metres, around the origin")
    if not any(shapes.has_area(mesh.corners).any() for mesh, _ in parts):
        raise InputError(location, "holds no triangles", "Export its meshes, not only points, lines or cameras")
    return parts


def _check_document(document: dict[str, Any], location: str) -> None:
    for extension in document.get("extensionsRequired", []):
        if any(name in extension for name in _COMPRESSIONS):
            raise InputError(location, f"needs the extension {extension}", EXPORT_SCENE)
    counts = [accessor["count"] for accessor in document.get("accessors", [])]
    meshes = [mesh["primitives"] for mesh in document.get("meshes", [])]
    if any(piece.get("mode") == _FAN for pieces in meshes for piece in pieces):
        raise InputError(location, "has triangle fans, which are not read", "Export it with plain triangles")
    sizes = [sum(_triangle_count(piece, counts) for piece in pieces) for pieces in meshes]
    count = max(sum(sizes), sum(sizes[node["mesh"]] for node in document.get("nodes", []) if "mesh" in node))
    if count > MOST_TRIANGLES:
        cause = f"has {count:,} triangles, over the limit of {MOST_TRIANGLES:,}"
        raise InputError(location, cause, "Decimate it, or export a part of it", count, MOST_TRIANGLES)


def _triangle_count(primitive: dict[str, Any], counts: list[int]) -> int:
    corners: int = counts[primitive.get("indices", primitive["attributes"].get("POSITION"))]
    return corners if primitive.get("mode") == _STRIP else corners // 3


def _parts(scene: Any, location: str) -> list[Part]:
    meshes = {name: mesh for name, mesh in scene.geometry.items() if len(getattr(mesh, "faces", ()))}
    if not all(np.isfinite(mesh.vertices).all() for mesh in meshes.values()):
        raise InputError(location, "has vertices that are infinite or not numbers", "Remove them, and export it again")
    sources = {name: getattr(mesh.visual, "material", None) for name, mesh in meshes.items()}
    distinct = {id(source): source for source in sources.values()}
    images = [image for source in distinct.values() if (image := getattr(source, "baseColorTexture", None))]
    if (texels := sum(image.width * image.height for image in images)) > MOST_TEXELS:
        cause = f"has {texels:,} pixels of colour textures, over the limit of {MOST_TEXELS:,}"
        raise InputError(location, cause, "Export smaller textures", texels, MOST_TEXELS)
    materials = {key: _material(source) for key, source in distinct.items()}
    placed = (scene.graph[node] for node in scene.graph.nodes_geometry)
    return [(_mesh(meshes[name], matrix), materials[id(sources[name])]) for matrix, name in placed if name in meshes]


def _material(source: Any) -> Material:
    factor, image = getattr(source, "baseColorFactor", None), getattr(source, "baseColorTexture", None)
    colour = shade(np.ones(3) if factor is None else _display(factor), 1)
    picture: Pixels | None = None
    if image is not None:
        image = image.convert("RGB")
        image.thumbnail((_TEXTURE_SIDE, _TEXTURE_SIDE))
        picture = np.asarray(image)
    return Material(colour, colour, picture=picture)


def _mesh(source: Any, matrix: Floats) -> shapes.Mesh:
    linear, visual = _Z_UP @ matrix[:3, :3], source.visual
    flat = shapes.faceted((source.vertices @ linear.T + _Z_UP @ matrix[:3, 3])[source.faces])
    normals = unit(source.vertex_normals @ np.linalg.pinv(linear))[source.faces]
    agreement = (normals * flat.normals).sum(-1, keepdims=True)
    normals = np.where(abs(agreement) > _CREASE, normals * np.sign(agreement), flat.normals)
    colours = visual.vertex_colors if visual.kind == "vertex" else getattr(visual, "vertex_attributes", {}).get("color")
    tints = flat.tints if colours is None else _display(colours)[source.faces]
    uv = getattr(visual, "uv", None)
    return shapes.Mesh(
        flat.corners, normals, tints, flat.coordinates if uv is None else np.nan_to_num(uv)[source.faces]
    )


def _display(linear: Array) -> Floats:
    return np.asarray(np.clip(to_float(linear)[..., :3], 0, 1) ** (1 / GAMMA))
