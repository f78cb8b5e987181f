// The explorer: a welcome page, flying from a photo, and playing a video.

import { json } from "./api.js";
import { Flight } from "./flight.js";
import { Gallery } from "./gallery.js";
import { element, notify } from "./page.js";
import { offerPhotos, readPhoto, sampleFile } from "./photos.js";
import { Planner } from "./planner.js";
import { Player } from "./player.js";
import { Steering } from "./steering.js";
import { Viewer } from "./viewer.js";

const TURN_RADIANS_A_SECOND = 1.6;
/** A smaller model's frames make sense only as a whole. */
const LEAST_ROWS_TO_MAGNIFY = 128;
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  notify(event.reason.message);
});
addEventListener("error", ({ error }) => notify(error.message));

let photo, flight, position = [0, 0, 0], lastTick = 0;
const viewer = new Viewer(element("view"));
const mode = () => document.body.dataset.mode;
sampleFile("harbour").then(createImageBitmap).then((backdrop) => photo || viewer.show(backdrop));

const model = await json("v1/model");
const steering = new Steering(element("pad"), { KeyR: () => mode() === "flying" && fly(), KeyV: () => mode() !== "welcome" && toggleWhole() });
const player = new Player();
const gallery = new Gallery(play);
const planner = new Planner(model, () => photo.file, (job) => gallery.add(job));
const map = planner.map;

function enter(next, title = "") {
  flight?.close();
  flight = null;
  if (next !== "playing") player.stop();
  steering.releaseAll();
  gallery.markPlaying(null);
  document.activeElement.blur();
  document.body.dataset.mode = next;
  element("title").textContent = title;
  map.editable = next === "flying";
  viewer.faceForward();
  viewer.whole = next !== "welcome" && element("whole").ariaPressed === "true";
}

/** Back at the photo. The flight opens with the first move, so that looking around holds no replica. */
function fly() {
  enter("flying", photo.file.name);
  viewer.show(photo.picture);
  map.setTrail([(position = [0, 0, 0])]);
}

async function play(job) {
  await player.open(job);
  enter("playing", job.name);
  element("state").textContent = job.prompt || "Drag to look around";
  gallery.markPlaying(job);
  map.setTrail(player.poses.map((pose) => pose.position));
}

function toggleWhole() {
  element("whole").ariaPressed = viewer.whole = !viewer.whole;
}

function describe({ model: version, width, height, chunk_frames }) {
  const name = version.startsWith("models:/") ? version.slice(8).replace("/", " v") : version;
  Object.assign(element("model"), { textContent: `${name} · ${width}×${height}`, title: version, hidden: false });
  steering.allowFlying(chunk_frames !== null);
}

function write(id, text) {
  if (element(id).textContent !== text) element(id).textContent = text;
}

function steer(now) {
  const direction = steering.direction(viewer.yaw);
  if (direction) {
    flight ??= new Flight(photo.file, planner.scene, (reason) => {
      notify(reason);
      fly();
    });
    if (flight.wantsMoves) {
      describe(flight.model);
      flight.move(direction);
      steering.forgetTaps();
    }
  }
  const frame = flight?.take(now);
  if (frame) {
    viewer.show(frame.picture);
    frame.picture.close();
    map.extendTrail((position = frame.position));
  }
  const resting = model.chunk_frames ? "Drag to look around. W A S D to fly." : "This model makes videos only. Draw a path on the map.";
  write("state", !flight ? resting : !flight.model ? "Waiting for the model…" : flight.isMoving || direction ? "Flying" : "Hovering");
  for (const [id, value] of [["fps", flight?.fps], ["model-fps", flight?.modelFps], ["latency", flight?.latency]]) {
    write(id, value?.toFixed(0) ?? "–");
  }
}

function tick(now) {
  requestAnimationFrame(tick);
  viewer.turn(steering.turning * TURN_RADIANS_A_SECOND * Math.min((now - lastTick) / 1000, 0.25));
  lastTick = now;
  if (mode() === "flying") steer(now);
  const pose = mode() === "playing" ? player.showIn(viewer) : { position, yaw: 0 };
  map.placeCamera(pose.position, pose.yaw + viewer.yaw, viewer.field);
  viewer.draw();
}

offerPhotos(async (file) => {
  photo = await readPhoto(file, model.limits.max_upload_mib);
  element("notice").hidden = true;
  fly();
});
element("change").onclick = () => enter("welcome");
element("restart").onclick = fly;
element("whole").onclick = toggleWhole;
element("close").onclick = () => (photo ? fly() : enter("welcome"));
// A clicked button would keep the focus, and with it the space bar.
addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
describe(model);
element("whole").ariaPressed = model.height < LEAST_ROWS_TO_MAGNIFY;
requestAnimationFrame(tick);
await gallery.loadOlder();
