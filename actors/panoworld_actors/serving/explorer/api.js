// Calls to the server, with its token if it asks for one.

import { element } from "./page.js";

const tokenBytes = () => [...new TextEncoder().encode(sessionStorage.getItem("token") ?? "")];
let signingIn;

function askForToken() {
  signingIn ??= new Promise((resolve) => {
    element("sign-in").showModal();
    element("sign-in").onclose = () => {
      sessionStorage.setItem("token", element("token").value.trim());
      element("token").value = "";
      signingIn = null;
      resolve();
    };
  });
  return signingIn;
}

export async function call(path, options = {}) {
  const token = String.fromCharCode(...tokenBytes());
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.status === 401) return askForToken().then(() => call(path, options));
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(detail ?? `The server answered ${response.status}.`);
}

export const json = async (path, options) => (await call(path, options)).json();
export const content = async (job, variant) => (await call(`v1/videos/${job.id}/content?variant=${variant}`)).blob();

export function openFlightSocket() {
  const hex = tokenBytes().map((byte) => byte.toString(16).padStart(2, "0")).join("");
  const url = new URL("v1/flights", location.href).href.replace(/^http/, "ws");
  return new WebSocket(url, hex ? ["panoworld", `bearer.${hex}`] : ["panoworld"]);
}
