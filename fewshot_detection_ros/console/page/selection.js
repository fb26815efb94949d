// Pointing at something in the live picture, to teach it or to correct what it was called.

import { BoxEditor } from "./boxes.js";
import { $, dot, make, quoted } from "./dom.js";
import { call, on, state } from "./link.js";
import { memory } from "./memory.js";
import { attempt } from "./news.js";
import { freeze, shot, thaw } from "./picture.js";
import { arrange } from "./teach.js";

const form = $("#selection");
const name = $("#other-name");
let taken = null; // the label that the detector gave the box, if it gave one

const editor = new BoxEditor($("#picture"), {
  onPress: hold,
  onChange: () => select(editor.box),
  onClick(point, target) {
    const found = target.closest("#found .box")?.found;
    found ? select(found.box, found) : pick(point);
  },
});

export const isOpen = () => !form.hidden;

/** Stops the picture, so that the box stays on its frame. False if there is nothing to point at. */
function hold() {
  if (!shot || state.lesson || $(".view [aria-busy], #selection[aria-busy]")) return false;
  editor.size = shot;
  freeze();
  return true;
}

async function pick(point) {
  const ask = async () => select(await call("pick", { shot: shot.number, point }));
  if (!(await attempt($("#picture"), ask)) && !isOpen()) close();
}

function select(box, found) {
  taken = found?.label;
  editor.show(box, found?.colour);
  $("h2", form).textContent = taken ? `Taken for ${quoted(taken)}` : "What is this?";
  $("#not-this").hidden = !taken;
  $("#choices").replaceChildren(...memory.objects.filter(({ label }) => label !== taken).map(choice));
  if (!isOpen()) name.value = $("#name").value;
  name.placeholder = memory.objects.length ? "Or another name" : "Its name";
  $("#found").hidden = true;
  form.hidden = false;
  arrange();
  editor.element.focus({ preventScroll: true });
}

function choice({ label, colour }) {
  const onclick = () => nameBox({ label, known: true });
  return make("button", { type: "button", onclick }, dot(colour), `It is ${quoted(label)}`);
}

export function close() {
  editor.show(null);
  form.hidden = true;
  $("#found").hidden = false;
  arrange();
  thaw();
}

/** Names the selected box. With no label, it only says that the detector's name was wrong. */
export async function nameBox(values = {}) {
  if (!(values.label || values.taken_for || taken)) return close();
  const number = shot.number;
  const request = () => call("name_box", { shot: number, box: editor.box, taken_for: taken, ...values });
  if (!(await attempt(form, request))) return;
  $("#name").value = "";
  if (shot.number === number) close();
}

form.onsubmit = (event) => {
  event.preventDefault();
  name.blur();
  nameBox({ label: name.value, follow: event.submitter?.id !== "learn-one" });
};
$("#not-this").onclick = () => nameBox();
$("#deselect").onclick = close;

$("#new-box").onclick = () => {
  if (hold()) select([0.4 * shot.width, 0.4 * shot.height, 0.6 * shot.width, 0.6 * shot.height]);
};

$("#found").onclick = ({ target, detail }) => {
  const { found } = target.closest(".box");
  if (detail === 0 && hold()) select(found.box, found); // by the keyboard
};

on("connected", close);
on("state", () => state.lesson && isOpen() && close());
