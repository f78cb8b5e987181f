// The keys and the on-screen pad. Keys go by position, so they work on any keyboard layout.

const SAME_AS = { ArrowUp: "KeyW", ArrowDown: "KeyS", ArrowLeft: "KeyQ", ArrowRight: "KeyE" };
const TAKES_LETTERS = "select, input:not([type=checkbox], [type=range], [type=file])";

export class Steering {
  #held = new Set();
  /** Pressed since the last move was taken, so that a quick tap still flies. */
  #tapped = new Set();
  #buttons;

  constructor(pad, shortcuts) {
    this.#buttons = new Map([...pad.children].map((button) => [button.dataset.key, button]));
    for (const [key, button] of this.#buttons) {
      button.onpointerdown = (event) => {
        button.setPointerCapture(event.pointerId);
        this.#set(key, true);
      };
      button.onlostpointercapture = () => this.#set(key, false);
      button.oncontextmenu = (event) => event.preventDefault();
    }
    addEventListener("keydown", (event) => {
      const key = SAME_AS[event.code] ?? event.code;
      const isForControl = event.target.matches(event.code.startsWith("Key") ? TAKES_LETTERS : "input, select, button");
      if (isForControl || event.ctrlKey || event.metaKey || event.altKey) return;
      if (this.#buttons.has(key)) event.preventDefault();
      if (event.repeat) return;
      shortcuts[key]?.();
      this.#set(key, true);
    });
    addEventListener("keyup", (event) => this.#set(SAME_AS[event.code] ?? event.code, false));
    addEventListener("blur", () => this.#held.forEach((key) => this.#set(key, false)));
  }

  /** Only turning is left where the model cannot stream. */
  allowFlying(allowed) {
    for (const [key, button] of this.#buttons) button.disabled = !allowed && key !== "KeyQ" && key !== "KeyE";
  }

  /** 1 for left, −1 for right. */
  get turning() {
    return this.#held.has("KeyQ") - this.#held.has("KeyE");
  }

  /** A unit vector in the photo's axes for someone who faces `yaw`, or null. */
  direction(yaw) {
    const pressed = (key) => this.#held.has(key) || this.#tapped.has(key);
    const [ahead, left, up] = [["KeyW", "KeyS"], ["KeyA", "KeyD"], ["Space", "KeyC"]].map(([more, less]) => pressed(more) - pressed(less));
    const length = Math.hypot(ahead, left, up), [cos, sin] = [Math.cos(yaw), Math.sin(yaw)];
    if (!length) this.forgetTaps();
    return length ? [ahead * cos - left * sin, ahead * sin + left * cos, up].map((part) => part / length) : null;
  }

  forgetTaps() {
    this.#tapped.clear();
  }

  releaseAll() {
    this.#held.forEach((key) => this.#set(key, false));
    this.forgetTaps();
  }

  #set(key, isDown) {
    const button = this.#buttons.get(key);
    if (!button || (isDown && button.disabled)) return;
    button.classList.toggle("held", isDown);
    if (isDown) this.#tapped.add(key);
    this.#held[isDown ? "add" : "delete"](key);
  }
}
