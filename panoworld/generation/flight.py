"""An endless flight of a causal model, steered one chunk at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from panoworld.arrays import Floats, Pixels
from panoworld.errors import InputError
from panoworld.generation.bundle import Bundle
from panoworld.generation.memory import ViewBank
from panoworld.generation.rollout import Rollout
from panoworld.geometry.sphere import resize_panorama
from panoworld.models.attention import KeysValues
from panoworld.models.codecs import Codec, Decoder, encode_stills, video_to_pixels
from panoworld.models.light_decoder import DecoderState
from panoworld.models.settings import Chunking
from panoworld.models.transformer import PanoTransformer
from panoworld.settings import FRAMES_PER_LATENT

FLIGHT_FORMAT_VERSION = 1
MOST_STEPS_IN_A_MOVE = 100
_SPEED_SLACK = 1.001


@dataclass(frozen=True)
class FlightRig:
    """A causal model's loaded parts, and an empty bank for one flight."""

    bundle: Bundle
    model: PanoTransformer
    chunking: Chunking
    codec: Codec
    light_decoder: Decoder | None
    device: torch.device
    bank: ViewBank

    def decoder(self, light: bool) -> Decoder:
        return self.light_decoder if light and self.light_decoder else self.codec


@dataclass
class Flight:
    """Its memory and its time for a chunk stay the same however long it lasts. Positions are in the photo's axes."""

    rig: FlightRig
    rollout: Rollout
    text: Tensor
    decoder: Decoder
    decoder_state: DecoderState
    height: int
    """Of the frames that it returns."""
    seed: int

    @classmethod
    @torch.inference_mode()
    def start(cls, rig: FlightRig, photo: Pixels, text: Tensor, height: int, seed: int, light: bool) -> "Flight":
        """`photo` has a size that the model can work at."""
        first, origin = encode_stills(rig.codec, photo[None], rig.device), np.zeros((1, 3))
        rollout = Rollout.start(rig.model, rig.chunking, text, first, torch.tensor(origin, device=rig.device)[None])
        flight = cls(rig, rollout, text, rig.decoder(light), {}, height, seed)
        flight.decoder.decode(first, flight.decoder_state)
        rig.bank.add(origin, first)
        return flight

    @property
    def position(self) -> Floats:
        """Metres (3,) from where the photo was taken."""
        return self.rollout.centres[0, -1].cpu().numpy().copy()

    def advance(self, moves: Floats) -> Pixels:
        """The next chunk's frames (chunk_frames, H, W, 3), from each one's move (chunk_frames, 3) in metres."""
        config = self.rig.bundle.config
        moves = _checked(moves, config.clip.step)
        if len(moves) != config.chunk_frames:
            raise InputError("moves", f"are {len(moves)}", f"Give {config.chunk_frames}, one for each frame of a chunk")
        return self.fly_through(self.position + np.cumsum(moves, axis=0))

    def follow(self, motion: Iterable[Floats]) -> Iterator[Pixels]:
        """A frame for each move of `motion`, which gives them (N, 3) in any numbers and is read only as needed.

        A move beyond the trained speed is flown in several steps, of which the last is shown.
        """
        step, length = self.rig.bundle.config.clip.step, self.rig.bundle.config.chunk_frames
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

    @torch.inference_mode()
    def fly_through(self, positions: Floats) -> Pixels:
        """As `advance`, to `positions` that are known to be within the model's speed."""
        device, config = self.rig.device, self.rig.bundle.config
        path = positions[FRAMES_PER_LATENT - 1 :: FRAMES_PER_LATENT]
        # Seeded by the chunk, so that a saved flight needs no random state.
        chunk_seed = np.random.SeedSequence([self.seed, self.rollout.flown]).generate_state(1, np.uint64)[0]
        rng = torch.Generator(device).manual_seed(int(chunk_seed))
        shape = (1, self.rig.bank.views[0].shape[1], len(path), *self.rig.bank.views[0].shape[3:])
        latents = self.rollout.extend(
            torch.tensor(path, device=device)[None],
            self.rig.bank.recall(path, device),
            lambda: torch.randn(shape, generator=rng, device=device),
        )
        frames = video_to_pixels(self.decoder.decode(latents, self.decoder_state))
        if self.rig.bank.gap(path[-1]) > config.clip.step * config.chunk_frames / 2:
            self.rig.bank.add(path[-1:], encode_stills(self.rig.codec, frames[-1:], device))
        if frames.shape[1] == self.height:
            return frames
        return np.stack([resize_panorama(frame, self.height) for frame in frames])

    def save(self) -> bytes:
        """Everything that `PanoWorldPipeline.resume_flight` needs, in any process that has the same model."""
        light = self.decoder is self.rig.light_decoder
        counts = [FLIGHT_FORMAT_VERSION, self.rollout.flown, self.height, self.seed, light]
        tensors = {
            "counts": torch.tensor(counts),
            "model": torch.tensor(list(self.rig.bundle.fingerprint.encode()), dtype=torch.uint8),
            "text": self.text,
            "centres": self.rollout.centres,
            "positions": torch.tensor(self.rig.bank.positions),
            "views": torch.cat(self.rig.bank.views, dim=2),
            **{f"decoder/{name}": value for name, value in self.decoder_state.items()},
            **{f"cache/{layer}": torch.stack(pair) for layer, pair in self.rollout.cache.items()},
        }
        return save({name: tensor.contiguous().cpu() for name, tensor in tensors.items()})

    @classmethod
    @torch.inference_mode()
    def resume(cls, rig: FlightRig, data: bytes) -> "Flight":
        try:
            tensors = load(data)
            version, flown, height, seed, light = tensors["counts"].tolist()
            made_by = bytes(tensors["model"].tolist())
        except (SafetensorError, KeyError, ValueError):
            raise InputError("the saved flight", "is damaged", "Give the bytes that Flight.save returned") from None
        if version > FLIGHT_FORMAT_VERSION:
            raise InputError("the saved flight", f"has format {version}", "Upgrade PanoWorld to resume it")
        if made_by != rig.bundle.fingerprint.encode():
            raise InputError("the saved flight", "was flown by another model", "Resume it with that one")
        rig.bank.add(tensors.pop("positions").numpy(), tensors.pop("views"))
        tensors = {name: tensor.to(rig.device) for name, tensor in tensors.items()}

        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}

        cache = {layer: KeysValues(*pair) for layer, pair in under("cache/").items()}
        text = tensors["text"]
        rollout = Rollout(rig.model, rig.chunking, rig.model.read_text(text), tensors["centres"], cache, flown)
        return cls(rig, rollout, text, rig.decoder(light), under("decoder/"), height, seed)


def _checked(moves: Floats, longest: float) -> Floats:
    try:
        moves = np.asarray(moves, np.float64)
    except (TypeError, ValueError):
        moves = np.empty(0)
    if moves.shape[1:] != (3,) or not np.isfinite(moves).all():
        raise InputError("moves", "are not a list of finite x, y, z moves", "Give an array of shape (N, 3), in metres")
    if (length := np.linalg.norm(moves, axis=1).max(initial=0)) > _SPEED_SLACK * longest:
        raise InputError("moves", f"one is {length:.6g} m long; the limit is {longest:g} m", "Divide it among frames")
    return moves
