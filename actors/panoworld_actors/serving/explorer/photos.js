// Where a panorama comes from: a file, a drop or a sample.

import { element } from "./page.js";

/** First frames from PanoWorld's simulator. The demo's model has seen only plain scenes. */
const SAMPLES = ["plain", "town", "harbour", "canyon", "forest", "snow"];
const WIDEST = 4096;
/** A WebSocket message may hold 16 MiB. */
const MOST_BYTES = 15 << 20;

export async function sampleFile(name) {
  return new File([await (await fetch(`explorer/samples/${name}.webp`)).blob()], `${name}.webp`);
}

export function offerPhotos(onFile) {
  for (const name of SAMPLES) {
    const [button, picture, label] = ["button", "img", "span"].map((kind) => document.createElement(kind));
    Object.assign(picture, { src: `explorer/samples/${name}.webp`, alt: "" });
    label.textContent = name[0].toUpperCase() + name.slice(1);
    button.append(picture, label);
    button.onclick = async () => onFile(await sampleFile(name));
    element("samples").append(button);
  }
  element("file").onchange = ({ target }) => {
    if (target.files.length) onFile(target.files[0]);
    target.value = "";
  };
  document.ondragover = document.ondragleave = document.ondrop = (event) => {
    event.preventDefault();
    document.body.classList.toggle("dropping", event.type === "dragover");
    if (event.type === "drop" && event.dataTransfer.files.length) onFile(event.dataTransfer.files[0]);
  };
}

/** `picture` for the viewer, and `file` for the server: the original, unless that is too large to send. */
export async function readPhoto(file, mostMiB) {
  let picture = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is not a picture that this browser can open. Export it as JPEG or PNG.`);
  });
  if (Math.abs(picture.width / picture.height - 2) > 0.1) {
    throw new Error(`${file.name} is ${picture.width}×${picture.height}. A 360° panorama is twice as wide as it is high.`);
  }
  if (picture.width > WIDEST) {
    picture = await createImageBitmap(picture, { resizeWidth: WIDEST, resizeHeight: WIDEST / 2, resizeQuality: "high" });
  }
  if (file.size <= Math.min(MOST_BYTES, (mostMiB << 20) * 0.95)) return { picture, file };
  const canvas = new OffscreenCanvas(picture.width, picture.height);
  canvas.getContext("2d").drawImage(picture, 0, 0);
  return { picture, file: new File([await canvas.convertToBlob({ type: "image/jpeg", quality: 0.92 })], file.name) };
}
