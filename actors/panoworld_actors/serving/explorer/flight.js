// One flight: asks for chunks just in time, and hands out their frames at an even rate.

import { openFlightSocket } from "./api.js";

const FRAME_MS = 1000 / 16;
/** Under the model's step, so that rounding never takes a move over it. */
const FULL_SPEED = 0.9999;

export class Flight {
  /** The server's `ready` message, once it has come. */
  model = null;
  latency = null;
  modelFps = null;
  #socket; #chunk;
  #askedAt = [];
  #frames = [];
  #shownAt = [];
  #position = [0, 0, 0];
  #roundTrip = 0;
  #due = 0;

  constructor(image, opening, onEnd) {
    const socket = (this.#socket = openFlightSocket());
    let reason = "The connection to the server was lost.";
    socket.onopen = () => [JSON.stringify(opening), image].forEach((message) => socket.send(message));
    socket.onclose = () => onEnd(reason);
    socket.onmessage = ({ data }) => {
      if (data instanceof Blob) return this.#addFrame(data);
      const message = JSON.parse(data);
      if (message.type === "ready") this.model = message;
      if (message.type === "chunk") this.#chunk = { ...message, from: this.#position, received: 0 };
      if (message.type === "error") reason = message.detail;
    };
  }

  close() {
    this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.close();
  }

  /** Asking any earlier than the frames in hand require would only delay the next change of direction. */
  get wantsMoves() {
    if (!this.model || this.#askedAt.length >= 2) return false;
    return (this.#frames.length + this.#askedAt.length * this.model.chunk_frames) * FRAME_MS <= this.#roundTrip + FRAME_MS;
  }

  get isMoving() {
    return this.#askedAt.length + this.#frames.length > 0;
  }

  get fps() {
    const recent = this.#shownAt;
    return recent.length > 1 ? (1000 * (recent.length - 1)) / (recent.at(-1) - recent[0]) : null;
  }

  move(direction) {
    if (!this.isMoving && performance.now() - this.#due > 500) this.#shownAt = [];
    const move = direction.map((part) => part * this.model.step * FULL_SPEED);
    this.#socket.send(JSON.stringify({ moves: Array(this.model.chunk_frames).fill(move) }));
    this.#askedAt.push(performance.now());
  }

  /** The frame that is due, as `picture` and `position`, if there is one. */
  take(now) {
    if (now < this.#due || !this.#frames[0]?.picture) return null;
    const frame = this.#frames.shift();
    this.#due = Math.max(this.#due, now - FRAME_MS / 2) + FRAME_MS;
    this.#shownAt = [...this.#shownAt.slice(-23), now];
    if (frame.askedAt) this.latency = performance.now() - frame.askedAt;
    return frame;
  }

  #addFrame(jpeg) {
    const chunk = this.#chunk, share = ++chunk.received / chunk.frames;
    const frame = {
      position: chunk.from.map((from, axis) => from + share * (chunk.position[axis] - from)),
      askedAt: chunk.received === 1 && this.#askedAt[0],
    };
    this.#frames.push(frame);
    createImageBitmap(jpeg).then((picture) => (frame.picture = picture));
    if (share < 1) return;
    this.#position = chunk.position;
    this.#roundTrip = performance.now() - this.#askedAt.shift();
    this.modelFps = chunk.frames / chunk.seconds;
    this.#socket.send(JSON.stringify({ seen: chunk.number }));
  }
}
