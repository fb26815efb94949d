// What has been taught, fetched again whenever it changes.

import { $, make } from "./dom.js";
import { call, emit, on, state } from "./link.js";

export const memory = { objects: [], lessons: [], undo: [], redo: [], loaded: false };

export const objectCalled = (label) => memory.objects.find((each) => each.label === label);

/** What an edit says that it saw of some lessons. The learner refuses it if they have changed. */
export const seen = (lessons) => lessons.map(({ id, time, labels }) => [id, time, labels]);

let fetched = null;
let fetching = false;

async function catchUp() {
  const version = state.learner?.model_version;
  if (state.report?.has_learner === false) fetched = null; // the next may have another memory
  if (fetching || version === fetched || state.connection !== "up" || !state.report?.has_learner) return;
  fetching = true;
  const fresh = await call("memory").catch(() => null); // the next state brings another try
  fetching = false;
  if (!fresh) return;
  fetched = version;
  Object.assign(memory, fresh, { loaded: true });
  $("#labels").replaceChildren(...memory.objects.map(({ label }) => make("option", { value: label })));
  emit("memory");
  catchUp();
}

on("connected", () => (fetched = null));
on("state", catchUp);
