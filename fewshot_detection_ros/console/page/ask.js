// A question that must be answered before a change is made.

import { $, make } from "./dom.js";

const dialog = $("#ask");

/** Null if it is cancelled. Otherwise the `text` as edited, one of the `choices`, or true. */
export function ask({ title, note = "", verb, danger = false, text, choices }) {
  const input = $("input", dialog);
  const select = $("select", dialog);
  const yes = $("[value=yes]", dialog);
  $("h2", dialog).textContent = title;
  $(".note", dialog).textContent = note;
  Object.assign(yes, { textContent: verb, className: danger ? "danger" : "primary" });
  Object.assign(input, { value: text ?? "", hidden: text === undefined, disabled: text === undefined });
  select.replaceChildren(...(choices ?? []).map((choice) => make("option", { value: choice }, choice)));
  select.hidden = !choices;
  dialog.returnValue = "";
  dialog.showModal();
  input.select();
  return new Promise((answer) => {
    dialog.onclose = () => answer(dialog.returnValue ? input.value || select.value || true : null);
  });
}
