"""An endless flight of a causal model, steered one chunk at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from panoworld.arrays import Floats, Pixels
from panoworld.errors import InputError
from panoworld.generation.alignment import steady_latents
from panoworld.generation.memory import ViewBank
from panoworld.generation.rollout import Rollout
from panoworld.generation.settings import BundleConfig
from panoworld.geometry.sphere import resize_panorama
from panoworld.models.attention import KeysValues
from panoworld.models.codecs import Codec, Decoder, encode_stills, video_to_pixels
from panoworld.models.light_decoder import DecoderState
from panoworld.models.settings import Chunking
from panoworld.models.transformer import Anchors, PanoTransformer
from panoworld.settings import FRAMES_PER_LATENT

FLIGHT_FORMAT_VERSION = 1
MOST_STEPS_IN_A_MOVE = 100
_SPEED_SLACK = 1.001


@dataclass(frozen=True)
class FlightRig:
    """The loaded parts of a causal model, which its flights share."""

    config: BundleConfig
    fingerprint: str
    model: PanoTransformer
    codec: Codec
    light_decoder: Decoder | None
    device: torch.device

    @property
    def chunking(self) -> Chunking:
        assert self.config.causal
        return self.config.causal

    def decoder(self, light: bool) -> Decoder:
        return self.light_decoder if light and self.light_decoder else self.codec


@dataclass
class Flight:
    """Its memory and its time for a chunk stay the same however long it lasts. Positions are in the photo's axes."""

    rig: FlightRig
    bank: ViewBank
    rollout: Rollout
    text: Tensor
    decoder: Decoder
    decoder_state: DecoderState
    height: int
    """Of the frames that it returns."""
    seed: int
    steadying: float

    @classmethod
    @torch.inference_mode()
    def start(
        cls, rig: FlightRig, bank: ViewBank, photo: Pixels, text: Tensor, height: int, seed: int, light: bool
    ) -> Flight:
        """`photo` has a size that the model can work at."""
        first, origin = encode_stills(rig.codec, photo[None], rig.device), np.zeros((1, 3))
        rollout = Rollout.start(rig.model, rig.chunking, text, first, torch.tensor(origin, device=rig.device)[None])
        flight = cls(rig, bank, rollout, text, rig.decoder(light), {}, height, seed, rig.config.sampling.steadying)
        flight.decoder.decode(first, flight.decoder_state)
        bank.add(origin, first)
        return flight

    @property
    def position(self) -> Floats:
        """Metres (3,) from where the photo was taken."""
        return self.rollout.centres[0, -1].cpu().numpy().copy()

    def advance(self, moves: Floats) -> Pixels:
        """The next chunk's frames (chunk_frames, H, W, 3), from each one's move (chunk_frames, 3) in metres."""
        return advance_together([self], [moves])[0]

    def follow(self, motion: Iterable[Floats]) -> Iterator[Pixels]:
        """A frame for each move of `motion`, which gives them singly or several at a time and is read as needed.

        A move beyond the trained speed is flown in several steps, of which the last is shown.
        """
        step, length = self.rig.config.clip.step, self.rig.config.chunk_frames
        waiting: list[tuple[Floats, bool]] = []
        for moves in motion:
            for move in _checked(moves, MOST_STEPS_IN_A_MOVE * step):
                parts = max(1, int(np.ceil(np.linalg.norm(move) / (_SPEED_SLACK * step))))
                waiting += [(move / parts, part == parts - 1) for part in range(parts)]
                while len(waiting) >= length:
                    yield from self._shown(waiting[:length])
                    del waiting[:length]
        if waiting:
            yield from self._shown(waiting + [(np.zeros(3), False)] * (length - len(waiting)))

    def _shown(self, steps: list[tuple[Floats, bool]]) -> Iterator[Pixels]:
        frames = self.advance(np.array([move for move, _ in steps]))
        return (frame for frame, (_, shown) in zip(frames, steps, strict=True) if shown)

    def fly_through(self, positions: Floats) -> Pixels:
        """As `advance`, to `positions` that are known to be within the model's speed."""
        return _fly_batch([self], [positions])[0]

    def _noise(self) -> Iterator[Tensor]:
        # Seeded by the chunk, so that a saved flight needs no random state.
        seed = np.random.SeedSequence([self.seed, self.rollout.flown]).generate_state(1, np.uint64)[0]
        rng, (_, channels, _, *size) = torch.Generator(self.rig.device).manual_seed(int(seed)), self.bank.views[0].shape
        while True:
            yield torch.randn(1, channels, self.rig.chunking.latents, *size, generator=rng, device=self.rig.device)

    def _steadied(self, latents: Tensor) -> Tensor:
        photo = self.bank.views[0]  # the oldest view is never thinned out
        return steady_latents(latents, photo.to(latents), self.steadying)

    def _show(self, latents: Tensor) -> Pixels:
        """Decode the chunk just made, and keep its last frame if that is a new place."""
        config, here = self.rig.config, self.position
        frames = video_to_pixels(self.decoder.decode(latents, self.decoder_state))
        if self.bank.gap(here) > config.clip.step * config.chunk_frames / 2:
            self.bank.add(here[None], encode_stills(self.rig.codec, frames[-1:], self.rig.device))
        if frames.shape[1] == self.height:
            return frames
        return np.stack([resize_panorama(frame, self.height) for frame in frames])

    def save(self) -> bytes:
        """Everything that `PanoWorldPipeline.resume_flight` needs, in any process that has the same model."""
        light = self.decoder is self.rig.light_decoder
        counts = [FLIGHT_FORMAT_VERSION, self.rollout.flown, self.height, self.seed, light]
        tensors = {
            "counts": torch.tensor(counts),
            "model": torch.tensor(list(self.rig.fingerprint.encode()), dtype=torch.uint8),
            "steadying": torch.tensor(self.steadying, dtype=torch.float64),
            "text": self.text,
            "centres": self.rollout.centres,
            "positions": torch.tensor(self.bank.positions),
            "views": torch.cat(self.bank.views, dim=2),
            **{f"decoder/{name}": value for name, value in self.decoder_state.items()},
        }
        for branch in self.rollout.cache[0]:
            tensors[f"cache/{branch}"] = torch.stack([torch.stack(block[branch]).cpu() for block in self.rollout.cache])
        return save({name: tensor.contiguous().cpu() for name, tensor in tensors.items()})

    @classmethod
    @torch.inference_mode()
    def resume(cls, rig: FlightRig, bank: ViewBank, data: bytes) -> Flight:
        try:
            tensors = load(data)
            version, flown, height, seed, light = tensors["counts"].tolist()
            made_by = bytes(tensors["model"].tolist())
        except SafetensorError, KeyError, ValueError:
            raise InputError("the saved flight", "is damaged", "Give the bytes that Flight.save returned") from None
        if version > FLIGHT_FORMAT_VERSION:
            raise InputError("the saved flight", f"has format {version}", "Upgrade PanoWorld to resume it")
        if made_by != rig.fingerprint.encode():
            raise InputError("the saved flight", "was flown by another model", "Resume it with that one")
        bank.add(tensors.pop("positions").numpy(), tensors.pop("views"))
        tensors = {name: tensor.to(rig.device) for name, tensor in tensors.items()}

        def under(prefix: str) -> dict[Any, Tensor]:
            return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}

        blocks = range(len(tensors["cache/backbone"]))
        cache = [{branch: KeysValues(*pairs[at]) for branch, pairs in under("cache/").items()} for at in blocks]
        text, steadying = tensors["text"], float(tensors["steadying"])
        rollout = Rollout(rig.model, rig.chunking, rig.model.read_text(text), tensors["centres"], cache, flown)
        return cls(rig, bank, rollout, text, rig.decoder(light), under("decoder/"), height, seed, steadying)


def advance_together(flights: Sequence[Flight], moves: Sequence[Floats]) -> list[Pixels]:
    """`Flight.advance` for different flights of one pipeline, with the transformer run on as many at once as it can."""
    if len(set(map(id, flights))) != len(moves) or len(flights) != len(moves):
        raise InputError("flights", "do not pair with the moves", "Give each flight once, and moves for each")
    positions = []
    batches: dict[object, list[int]] = {}
    for index, flight in enumerate(flights):
        config = flight.rig.config
        steps = _checked(moves[index], config.clip.step)
        if len(steps) != config.chunk_frames:
            raise InputError("moves", f"are {len(steps)}", f"Give {config.chunk_frames}, one for each frame of a chunk")
        positions.append(flight.position + np.cumsum(steps, axis=0))
        batches.setdefault((id(flight.rig.model), flight.rollout.phase, flight.bank.views[0].shape), []).append(index)
    frames: dict[int, Pixels] = {}
    for batch in batches.values():
        frames |= zip(batch, _fly_batch([flights[at] for at in batch], [positions[at] for at in batch]), strict=True)
    return [frames[index] for index in range(len(flights))]


@torch.inference_mode()
def _fly_batch(flights: Sequence[Flight], positions: Sequence[Floats]) -> list[Pixels]:
    device, paths = flights[0].rig.device, np.array(positions)[:, FRAMES_PER_LATENT - 1 :: FRAMES_PER_LATENT]
    recalled = [flight.bank.recall(path, device) for flight, path in zip(flights, paths, strict=True)]
    centres, noises = torch.tensor(paths, device=device), [flight._noise() for flight in flights]
    batch = Rollout.together([flight.rollout for flight in flights])

    def steadied(made: Tensor) -> Tensor:
        return torch.cat([flight._steadied(own) for flight, own in zip(flights, made.split(1), strict=True)])

    anchors = _batched(recalled, centres)
    latents = batch.extend(centres, anchors, lambda: torch.cat(list(map(next, noises))), correct=steadied)
    for index, flight in enumerate(flights):
        flight.rollout.catch_up(batch, index)
    return [flight._show(made) for flight, made in zip(flights, latents.split(1), strict=True)]


def _batched(recalled: Sequence[Anchors | None], centres: Tensor) -> Anchors | None:
    """A flight that recalls nothing is given blank views where it is, and does not use them."""
    if (some := next(filter(None, recalled), None)) is None:
        return None
    blanks = (Anchors(torch.zeros_like(some.latents), path[:1].expand_as(some.centres)) for path in centres)
    filled = [own or blank for own, blank in zip(recalled, blanks, strict=True)]
    used = some.latents.new_tensor([own is not None for own in recalled])
    return Anchors(torch.cat([each.latents for each in filled]), torch.cat([each.centres for each in filled]), used)


def _checked(moves: Floats, longest: float) -> Floats:
    try:
        moves = np.array(moves, np.float64, ndmin=2)
    except TypeError, ValueError:
        moves = np.empty(0)
    if moves.shape[1:] != (3,) or not np.isfinite(moves).all():
        raise InputError("moves", "are not a list of finite x, y, z moves", "Give an array of shape (N, 3), in metres")
    if (length := np.linalg.norm(moves, axis=1).max(initial=0)) > _SPEED_SLACK * longest:
        raise InputError("moves", f"one is {length:.6g} m long; the limit is {longest:g} m", "Divide it among frames")
    return moves
