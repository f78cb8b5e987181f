"""The files that a user's scene and sky consist of. Light enough to call while a recipe is planned."""

import functools
import json
import posixpath
import struct
from typing import Any
from urllib.parse import unquote, urlsplit

from panoworld import storage
from panoworld.errors import InputError
from panoworld.media.file_hashes import hash_files
from panoworld.media.file_sizes import check_size
from panoworld.simulation.settings import SimulationSettings
from panoworld.storage import StoredObject

LARGEST_SCENE = 512 << 20
EXPORT_SCENE = "Export it again as glTF 2.0, without compression"
_SHRINK_SCENE = "Export a smaller part of it, or smaller textures"
_GLB_HEADER = struct.Struct("<4s8xI4x")


def list_user_files(settings: SimulationSettings) -> list[StoredObject]:
    """Changes whenever one of them does."""
    scene = list(scene_files(settings.scene).values()) if settings.scene else []
    return [*scene, stored_file(settings.sky)] if settings.sky else scene


def hash_user_files(settings: SimulationSettings) -> list[str]:
    """The same for a copy of them somewhere else."""
    return [_hash_once(file) for file in list_user_files(settings)]


@functools.lru_cache(maxsize=1024)
def _hash_once(file: StoredObject) -> str:
    return hash_files([file.location])


def stored_file(location: str) -> StoredObject:
    location = storage.absolute(location)
    found = storage.list_objects(location, recursive=False)
    if [item.location for item in found] != [location]:
        raise InputError(location, "is not a file" if storage.exists(location) else "does not exist", "Check the path")
    return found[0]


def scene_files(location: str) -> dict[str, StoredObject]:
    """The scene's own file under "", and the buffers and pictures that it names under their URIs."""
    files = {"": stored_file(location)}
    document = read_scene_document(files[""])
    try:
        uris = [item["uri"] for key in ("buffers", "images") for item in document.get(key, []) if "uri" in item]
        uris = [uri for uri in uris if not uri.startswith("data:")]
    except TypeError, AttributeError:
        raise InputError(location, "has malformed `buffers` or `images`", EXPORT_SCENE) from None
    scheme, separator, folder = storage.parent(files[""].location).rpartition("://")
    for uri in uris:
        if urlsplit(uri).scheme or uri.startswith("/"):
            raise InputError(location, f"refers to {uri[:200]}, which is not a relative path", "Export it as one .glb")
        files[uri] = stored_file(scheme + separator + posixpath.normpath(f"{folder}/{unquote(uri)}"))
    check_size(location, sum(item.size for item in files.values()), LARGEST_SCENE, _SHRINK_SCENE)
    return files


def read_scene_document(file: StoredObject) -> dict[str, Any]:
    """The JSON of a .gltf or .glb file."""
    check_size(file.location, file.size, LARGEST_SCENE, _SHRINK_SCENE)
    with storage.open_file(file.location) as reader:
        head = reader.read(_GLB_HEADER.size)
        magic, length = _GLB_HEADER.unpack(head.ljust(_GLB_HEADER.size))
        text = reader.read(min(length, file.size)) if magic == b"glTF" else head + reader.read()
    cause = "is not a glTF 2.0 scene"
    try:
        document: dict[str, Any] = json.loads(text)
        if str(document["asset"]["version"]).startswith("2."):
            return document
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        cause += f" ({type(error).__name__}: {error})"
    raise InputError(file.location, cause, EXPORT_SCENE)
