// The path from above, with the photo's heading upward, and the waypoints that are edited on it.

import { clamp, element } from "./page.js";
import { curveThrough } from "./route.js";

const [HALF_WIDTH, HALF_HEIGHT] = [150, 110];
const MOST_TRAIL_POINTS = 5000;

function shape(kind, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", kind);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export class PathMap {
  waypoints = [];
  chosen = null;
  editable = false;
  showsWaypoints = true;
  #trail = [];
  #unitsPerMetre = 24;
  #camera; #onEdit;

  constructor(onEdit) {
    this.#onEdit = onEdit;
    const svg = element("map");
    const placeOf = (event) => {
      const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
      return [-clamp(y, -HALF_HEIGHT, HALF_HEIGHT) / this.#unitsPerMetre, -clamp(x, -HALF_WIDTH, HALF_WIDTH) / this.#unitsPerMetre];
    };
    const waypointAt = (event) => this.waypoints[event.target.closest("[data-index]")?.dataset.index];
    svg.onpointerdown = (down) => {
      if (!this.editable || down.button) return;
      this.chosen = waypointAt(down) ?? [...placeOf(down), this.waypoints.at(-1)?.[2] ?? 0];
      if (!this.waypoints.includes(this.chosen)) this.waypoints.push(this.chosen);
      svg.setPointerCapture(down.pointerId);
      svg.onpointermove = (move) => {
        this.chosen.splice(0, 2, ...placeOf(move));
        onEdit();
      };
      onEdit();
    };
    svg.onlostpointercapture = () => (svg.onpointermove = null);
    svg.oncontextmenu = (event) => {
      event.preventDefault();
      const unwanted = waypointAt(event);
      this.setWaypoints(this.waypoints.filter((waypoint) => waypoint !== unwanted));
    };
    element("zoom-in").onclick = () => this.#zoom(1.5);
    element("zoom-out").onclick = () => this.#zoom(1 / 1.5);
  }

  setWaypoints(waypoints) {
    [this.waypoints, this.chosen] = [waypoints, waypoints.at(-1)];
    this.#onEdit();
  }

  setTrail(positions) {
    [this.#trail, this.#unitsPerMetre] = [positions, 24];
    positions.forEach((position) => this.#fit(position));
    this.draw();
  }

  extendTrail(position) {
    this.#trail = [...this.#trail.slice(-MOST_TRAIL_POINTS), position];
    this.#fit(position);
    this.draw();
  }

  placeCamera(position, yaw, field) {
    const camera = [position, yaw, field, this.#unitsPerMetre].join();
    if (camera === this.#camera) return;
    this.#camera = camera;
    const [side, ahead] = [44 * Math.sin(field / 2), -44 * Math.cos(field / 2)];
    element("cone").setAttribute("d", `M0 0L${-side} ${ahead}A44 44 0 0 1 ${side} ${ahead}z`);
    element("camera").setAttribute("transform", `translate(${this.#place(position)}) rotate(${(-yaw * 180) / Math.PI})`);
    const metres = position.map((part) => (Math.round(part * 10) / 10 + 0).toFixed(1));
    element("position").textContent = `${metres[0]} ahead · ${metres[1]} left · ${metres[2]} up (m)`;
  }

  draw() {
    const line = (points) => points.map((point) => this.#place(point)).join(" ");
    const waypoints = this.editable && this.showsWaypoints ? this.waypoints : [];
    element("trail").setAttribute("points", line(this.#trail));
    element("route").setAttribute("points", line(curveThrough(waypoints)));
    element("waypoints").replaceChildren(...waypoints.map((waypoint, index) => shape(
      "g",
      { "data-index": index, transform: `translate(${this.#place(waypoint)})`, class: waypoint === this.chosen ? "chosen" : "" },
      shape("circle", { r: 8 }),
      shape("text", {}, index + 1),
    )));

    const least = 36 / this.#unitsPerMetre, decade = 10 ** Math.floor(Math.log10(least));
    const spacing = [1, 2, 5, 10].find((factor) => factor * decade >= least) * decade;
    element("rings").replaceChildren(...[1, 2, 3, 4, 5].flatMap((ring) => {
      const radius = ring * spacing * this.#unitsPerMetre;
      const label = radius < HALF_WIDTH - 25 ? `${+(ring * spacing).toPrecision(3)} m` : "";
      return [shape("circle", { r: radius }), shape("text", { x: radius + 3, y: 3 }, label)];
    }));
  }

  #place([x, y]) {
    return [-y * this.#unitsPerMetre, -x * this.#unitsPerMetre];
  }

  #fit([x, y]) {
    this.#unitsPerMetre = Math.min(this.#unitsPerMetre, (HALF_HEIGHT - 14) / Math.abs(x), (HALF_WIDTH - 14) / Math.abs(y));
  }

  #zoom(factor) {
    this.#unitsPerMetre = clamp(this.#unitsPerMetre * factor, 0.01, 400);
    this.draw();
  }
}
