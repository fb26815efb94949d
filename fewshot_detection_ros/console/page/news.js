// What the learner has to say, and what went wrong, at the foot of every screen.

import { $, capitalised } from "./dom.js";
import { call, emit, on, state } from "./link.js";

const SHOWN_MS = 7000;

const toast = $("#toast");
let timer, seen, version;

export function tell(message, { success = true, undoable = false } = {}) {
  $("p", toast).textContent = capitalised(message);
  $("button", toast).hidden = !undoable;
  toast.classList.toggle("failed", !success);
  toast.hidden = false;
  clearTimeout(timer);
  timer = setTimeout(() => (toast.hidden = true), SHOWN_MS + 30 * message.length);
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

on("connected", () => {
  [seen, version] = [state.news?.number, state.learner.model_version]; // that is old news
});

on("state", () => {
  if (!state.news || state.news.number === seen) return;
  const { message, success, number } = state.news;
  const changed = state.learner.model_version !== version;
  [seen, version] = [number, state.learner.model_version];
  tell(message, { success, undoable: changed && success && !/^(Undid|Forgot|Erased)/.test(message) });
  emit("news", message);
});

toast.onclick = ({ target }) => {
  toast.hidden = true;
  if (target.matches("button")) attempt(null, () => call("step", { way: "undo" }));
};
