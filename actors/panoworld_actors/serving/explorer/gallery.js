// The server's jobs, with their progress.

import { content, json } from "./api.js";
import { element } from "./page.js";

const PAGE = 12;
const POLL_MS = 1000;
const isRunning = (job) => job.status === "queued" || job.status === "in_progress";

export class Gallery {
  #cards = new Map();
  #oldest; #onOpen;

  constructor(onOpen) {
    this.#onOpen = onOpen;
    element("older").onclick = () => this.loadOlder();
    this.#poll();
  }

  async loadOlder() {
    const page = await json(`v1/videos?limit=${PAGE}${this.#oldest ? `&before=${this.#oldest}` : ""}`);
    for (const job of page.data) element("gallery").append(this.#show(job));
    this.#oldest = page.data.at(-1)?.created_at ?? this.#oldest;
    element("older").hidden = !page.has_more;
  }

  add(job) {
    element("gallery").prepend(this.#show(job));
    element("gallery").firstChild.scrollIntoView({ block: "nearest" });
  }

  markPlaying(playing) {
    for (const { job, node } of this.#cards.values()) node.classList.toggle("playing", job.id === playing?.id);
  }

  async #poll() {
    const running = [...this.#cards.values()].filter(({ job }) => isRunning(job));
    await Promise.allSettled(running.map(async ({ job }) => {
      const latest = await json(`v1/videos/${job.id}`);
      if (this.#cards.has(job.id)) this.#show(latest);
    }));
    setTimeout(() => this.#poll(), POLL_MS);
  }

  #show(job) {
    const node = this.#cards.get(job.id)?.node ?? element("card").content.firstElementChild.cloneNode(true);
    const part = (selector) => node.querySelector(selector);
    this.#cards.set(job.id, { job, node });
    node.dataset.status = job.status;
    part("strong").textContent = job.name;
    part(".prompt").textContent = job.prompt;
    part(".status").textContent = {
      queued: "Queued",
      in_progress: `Generating, ${job.progress}%`,
      completed: `${job.frames} frames · ${new Date(job.created_at * 1000).toLocaleString([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" })}`,
      cancelled: "Cancelled",
      failed: job.error,
    }[job.status];
    Object.assign(part("progress"), { value: job.progress, hidden: !isRunning(job) });
    Object.assign(part(".open"), { disabled: job.status !== "completed", title: job.model, onclick: () => this.#onOpen(job) });
    const action = isRunning(job) ? "Cancel" : "Delete";
    Object.assign(part(".remove"), { title: action, ariaLabel: action, onclick: () => this.#remove(job, node) });
    if (job.status === "completed" && !part("img").src) {
      content(job, "thumbnail").then((picture) => (part("img").src = URL.createObjectURL(picture)));
    }
    return node;
  }

  async #remove(job, node) {
    // The same call cancels and deletes, so a job that has just finished must not be taken for a running one.
    const latest = await json(`v1/videos/${job.id}`);
    if (latest.status === "completed" && !confirm(`Delete the video of ${job.name} from the server?`)) return;
    const answer = await json(`v1/videos/${job.id}`, { method: "DELETE" });
    if (isRunning(latest)) return this.#show(answer);
    this.#cards.delete(job.id);
    node.remove();
  }
}
