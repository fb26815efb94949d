// What the learner has to say, and what went wrong, at the foot of every screen.

import { $, capitalised } from "./dom.js";
import { call, emit, on, state } from "./link.js";
import { memory } from "./memory.js";

const SHOWN_MS = 7000;

const toast = $("#toast");
let timer, lastNumber;
let lastVersion = null; // the memory's, at the last news
let change = null; // the version that the toast's change gave, if the toast tells of one

export function tell(message, { success = true, version = null } = {}) {
  $("p", toast).textContent = capitalised(message);
  change = version;
  offerUndo();
  toast.classList.toggle("failed", !success);
  toast.hidden = false;
  clearTimeout(timer);
  timer = setTimeout(() => (toast.hidden = true), SHOWN_MS + 30 * message.length);
}

function offerUndo() {
  $("button", toast).hidden = memory.undo[0]?.model_version !== change;
}

/** Shows `element` as busy meanwhile, and tells of a failure. Gives whether the work was done. */
export async function attempt(element, work) {
  if (element?.ariaBusy === "true") return false;
  element?.setAttribute("aria-busy", "true");
  try {
    await work();
    return true;
  } catch (error) {
    tell(error.message, { success: false });
    return false;
  } finally {
    element?.removeAttribute("aria-busy");
  }
}

on("memory", offerUndo);

on("connected", () => {
  lastNumber = state.news?.number; // that is old news
  lastVersion = state.learner.model_version;
});

on("state", () => {
  if (!state.news || state.news.number === lastNumber) return;
  const { message, success, number, model_version: version } = state.news;
  tell(message, { success, version: success && version !== lastVersion ? version : null });
  lastNumber = number;
  lastVersion = version;
  emit("news", message);
});

toast.onclick = ({ target }) => {
  toast.hidden = true;
  if (target.matches("button")) attempt(null, () => call("edit", { kind: "undo", model_version: change }));
};
