// Small helpers for the document. Users' text is only ever set as textContent.

export const element = (id) => document.getElementById(id);
export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

let noticeTimer;

export function notify(message) {
  Object.assign(element("notice"), { textContent: message, hidden: false });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (element("notice").hidden = true), 10_000);
}
