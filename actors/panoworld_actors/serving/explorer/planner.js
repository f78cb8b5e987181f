// The form that turns a path into a video job.

import { json } from "./api.js";
import { PathMap } from "./map.js";
import { element } from "./page.js";
import { curveThrough, lengthOf, toTum } from "./route.js";

export class Planner {
  map = new PathMap(() => {
    element("path").value = "waypoints";
    this.refresh();
  });
  #model;

  constructor(model, currentImage, onAccepted) {
    this.#model = model;
    Object.assign(element("frames"), { value: model.clip_frames, max: model.limits.max_frames });
    element("path").onchange = element("poses").onchange = () => this.refresh();
    element("clear").onclick = () => this.map.setWaypoints([]);
    element("height").oninput = () => {
      this.map.chosen[2] = element("height").valueAsNumber;
      this.refresh();
    };
    element("order").onsubmit = async (event) => {
      event.preventDefault();
      element("generate").disabled = true;
      const body = new FormData(), fields = { image: currentImage(), ...this.scene, ...this.#path(), flat: element("flat").checked };
      for (const [name, value] of Object.entries(fields)) body.set(name, value);
      onAccepted(await json("v1/videos", { method: "POST", body }).finally(() => this.refresh()));
    };
    this.refresh();
  }

  /** What flights and videos share. */
  get scene() {
    return { prompt: element("prompt").value, seed: element("seed").value || 0 };
  }

  refresh() {
    const { waypoints, chosen } = this.map, kind = this.#kind, metres = lengthOf(curveThrough(waypoints));
    for (const part of document.querySelectorAll("[data-for]")) part.hidden = part.dataset.for !== kind;
    element("summary").textContent = waypoints.length
      ? `${metres.toFixed(1)} m · ${Math.round(metres / this.#model.step) + 1} frames · right-click removes`
      : "Click the map to add waypoints.";
    element("clear").hidden = element("height-row").hidden = !waypoints.length;
    element("height").value = chosen?.[2] ?? 0;
    element("height-value").textContent = `${element("height").valueAsNumber.toFixed(1)} m`;
    element("frames").disabled = kind !== "preset";
    element("generate").disabled = { waypoints: !waypoints.length, file: !element("poses").files.length }[kind] ?? false;
    this.map.showsWaypoints = kind === "waypoints";
    this.map.draw();
  }

  get #kind() {
    return ["waypoints", "file"].includes(element("path").value) ? element("path").value : "preset";
  }

  #path() {
    if (this.#kind === "preset") return { trajectory: element("path").value, frames: element("frames").value };
    if (this.#kind === "file") return { trajectory: element("poses").files[0], pace: element("rescale").checked ? "rescaled" : "poses" };
    return { trajectory: toTum(curveThrough(this.map.waypoints), element("face").checked), pace: "steady" };
  }
}
