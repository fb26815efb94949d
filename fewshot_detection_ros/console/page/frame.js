// One taught frame, to mend its box or to remove it.

import { BoxEditor, load, place } from "./boxes.js";
import { $, capitalised, coloured, make } from "./dom.js";
import { call } from "./link.js";
import { objectCalled, seen } from "./memory.js";
import { attempt } from "./news.js";

const dialog = $("#frame");
const editor = new BoxEditor($(".picture", dialog), { onChange: () => ($("#save-box").disabled = false) });

export function openFrame(lesson, frame, label) {
  const where = { lesson: frame.lesson, frame: frame.number, saw: seen([lesson]) };
  const own = frame.boxes.find((box) => !label || box.label === label);
  const colourOf = (box) => objectCalled(box?.label)?.colour;
  const change = (kind, values) => async () => {
    await attempt(dialog, () => call("edit", { kind, ...where, ...values() }));
    dialog.close();
  };
  $("#remove-frame").onclick = change("remove", () => ({}));
  $("#save-box").onclick = change("rebox", () => ({ box: editor.box, which: frame.boxes.indexOf(own), old_box: own.xyxy }));
  Object.assign($("#save-box"), { disabled: true, hidden: !own });
  $("h2", dialog).textContent = `Frame ${frame.number}`;
  const notes = [frame.dropped && `not used: ${frame.dropped}.`, own && "drag to box it again."];
  $(".note", dialog).textContent = notes.filter(Boolean).map(capitalised).join(" ");

  attempt(null, async () => {
    const size = await load($("img", dialog), `/pictures/taught/${frame.picture}`);
    const outline = (box) => place(coloured(make("div", { className: "box" }), colourOf(box)), box.xyxy, size);
    $(".boxes", dialog).replaceChildren(...frame.boxes.filter((box) => box !== own).map(outline));
    editor.size = own && size;
    editor.show(own?.xyxy, colourOf(own));
    dialog.showModal();
    editor.element.focus();
  });
}
