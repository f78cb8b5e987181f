"""Which version of the model is served, and how a new one takes over."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from pydantic import BaseModel, Field

from panoworld import storage
from panoworld.errors import InputError
from panoworld.generation.settings import REGISTRY_SCHEME, BundleConfig
from panoworld.settings import Settings, digest
from panoworld_actors.bundles import read_config
from panoworld_actors.registry import fetch_model, pinned_reference
from panoworld_actors.serving.telemetry import Metrics, log_event, log_failure

_LONGEST_PAUSE = 64


class Release(Settings):
    version: str
    """What clients see: `models:/NAME/VERSION`, or else a bundle's folder name and a digest of its location."""
    location: str

    @property
    def origin(self) -> str:
        """What the server's operator knows it by."""
        return self.version if self.version.startswith(REGISTRY_SCHEME) else self.location


class Description(BaseModel):
    model: str = Field(description="The version that new work gets.")
    height: int
    width: int
    step: float = Field(description="Metres a frame at full speed.")
    clip_frames: int = Field(description="The length of a named path, unless `frames` is given.")
    chunk_frames: int | None = Field(description="The moves in one of a flight's controls. Null if it cannot stream.")


@dataclass(frozen=True)
class Served:
    release: Release
    config: BundleConfig

    def description(self) -> Description:
        config = self.config
        return Description(
            model=self.release.version,
            height=config.default_height,
            width=2 * config.default_height,
            step=config.clip.step,
            clip_frames=config.clip.frames,
            chunk_frames=config.chunk_frames if config.causal else None,
        )


@dataclass(frozen=True)
class ModelSource:
    """The model that a server was asked for."""

    model: str
    workspace: str
    launch: str
    """Tells this server's own record from one that an earlier server left."""

    @property
    def can_move(self) -> bool:
        return self.model.startswith(REGISTRY_SCHEME) and "@" in self.model

    def version(self) -> str:
        return pinned_reference(self.model, self.workspace) if self.can_move else self.model

    def fetch(self, version: str) -> Release:
        location = fetch_model(version, self.workspace)
        if not version.startswith(REGISTRY_SCHEME):
            version = f"{location.rpartition('/')[2]}-{digest(location)[:8]}"
        return Release(version=version, location=location)

    def record(self, release: Release) -> None:
        storage.write_json(self._record, {"launch": self.launch, "release": release.model_dump()})

    def last_good(self, of_this_launch: bool) -> Release | None:
        record = storage.read_record(self._record)
        if not record or (of_this_launch and record["launch"] != self.launch):
            return None
        return Release(**record["release"])

    @property
    def _record(self) -> str:
        return storage.join(self.workspace, "serving", f"{digest(self.model)}.json")


@dataclass
class _Refusal:
    version: str
    pause: float = 0
    """Looks at the alias between the last try and the next."""
    looks: int = 0


class Releases:
    """`current` changes only to a version that a replica has loaded and flown."""

    current: Served

    def __init__(self, source: ModelSource, try_out: Callable[[Release], Awaitable[None]], metrics: Metrics) -> None:
        self._source, self._try_out, self._metrics = source, try_out, metrics
        self._refusal = _Refusal("")

    async def start(self, first: Release) -> None:
        """If `first` is broken, the version that this workspace last served under the same name stands in."""
        if proven := await asyncio.to_thread(self._source.last_good, of_this_launch=True):
            return await self._take_over(proven)  # only the ingress has restarted
        try:
            await self._try_out(first)
        except Exception as error:
            earlier = await asyncio.to_thread(self._source.last_good, of_this_launch=False)
            if earlier in (None, first):
                raise
            self._count_failure(first.version, is_final=isinstance(error, InputError))
            await self._try_out(first := earlier)
        return await self._take_over(first)

    async def follow(self, seconds: float) -> None:
        while self._source.can_move:
            await asyncio.sleep(seconds)
            try:
                await self.refresh()
            except Exception:
                log_failure("alias_unreadable", alias=self._source.model)

    async def refresh(self) -> None:
        version = await asyncio.to_thread(self._source.version)
        if version != self._refusal.version:  # moving the alias away and back gives a version another chance
            self._refusal = _Refusal(version)
        self._refusal.looks += 1
        if version == self.current.release.version or self._refusal.looks < self._refusal.pause:
            return
        release = None
        try:
            release = await asyncio.to_thread(self._source.fetch, version)
            await self._try_out(release)
        except Exception as error:
            # A failed download may be the store's fault, and anything but an InputError the replica's.
            self._count_failure(version, is_final=release is not None and isinstance(error, InputError))
        else:
            await self._take_over(release)

    async def _take_over(self, release: Release) -> None:
        config = await asyncio.to_thread(read_config, release.location)
        await asyncio.to_thread(self._source.record, release)
        self.current = Served(release, config)
        self._metrics.model.info({"model": release.version})
        log_event("model_took_over", model=release.version, location=release.location)

    def _count_failure(self, version: str, is_final: bool) -> None:
        pause = math.inf if is_final else min(2 * self._refusal.pause or 1, _LONGEST_PAUSE)
        self._refusal = _Refusal(version, pause)
        self._metrics.refusals.inc()
        log_failure("model_refused", model=version)
