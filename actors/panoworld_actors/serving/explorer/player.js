// Plays a finished job's 360° video in the viewer, and downloads its files.

import { content } from "./api.js";
import { element } from "./page.js";
import { fromTum } from "./route.js";

const SUFFIXES = { video: "-360.mp4", flat: "-flat.mp4", poses: ".tum" };

export class Player {
  poses = [];
  #video = element("video");
  #job; #shownTime;

  constructor() {
    const video = this.#video;
    element("pause").onclick = () => (video.paused ? video.play() : video.pause());
    video.onplay = video.onpause = () => (element("pause").textContent = video.paused ? "Play" : "Pause");
    video.onseeked = () => (this.#shownTime = null);
    element("seek").oninput = () => (video.currentTime = element("seek").valueAsNumber * video.duration);
    for (const button of element("player").querySelectorAll("[data-variant]")) {
      button.onclick = () => this.#download(button.dataset.variant);
    }
  }

  async open(job) {
    const [file, poses] = await Promise.all([content(job, "video"), content(job, "poses")]);
    this.poses = fromTum(await poses.text());
    [this.#job, this.#shownTime] = [job, null];
    element("player").querySelector("[data-variant=flat]").hidden = !job.flat;
    URL.revokeObjectURL(this.#video.src);
    this.#video.src = URL.createObjectURL(file);
    await this.#video.play();
  }

  stop() {
    this.#video.pause();
  }

  /** Puts the current frame in the viewer, and gives its pose. */
  showIn(viewer) {
    const { currentTime, duration, readyState } = this.#video;
    if (readyState >= HTMLMediaElement.HAVE_CURRENT_DATA && currentTime !== this.#shownTime) {
      this.#shownTime = currentTime;
      viewer.show(this.#video);
      element("seek").value = currentTime / duration;
      element("time").textContent = `${currentTime.toFixed(1)} / ${duration.toFixed(1)} s`;
    }
    return this.poses.findLast((pose) => pose.time <= currentTime) ?? this.poses[0];
  }

  async #download(variant) {
    const job = this.#job, href = URL.createObjectURL(await content(job, variant));
    Object.assign(document.createElement("a"), { href, download: `flight-${job.id.slice(0, 8)}${SUFFIXES[variant]}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
}
