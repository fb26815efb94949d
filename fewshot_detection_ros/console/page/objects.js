// The gallery of objects, and each one's lessons.

import { ask } from "./ask.js";
import { $, all, counted, dot, make, quoted } from "./dom.js";
import { call, post } from "./link.js";
import { memory, objectCalled, seen } from "./memory.js";
import { attempt } from "./news.js";
import { frameTile, lessonCard } from "./tiles.js";

const addressOf = (label) => `#objects/${encodeURIComponent(label)}`;
const confusion = ({ confused_with: others }) =>
  others.length ? `Easily confused with ${others.map(quoted).join(", ")}` : "";

export function showGallery() {
  const { objects, lessons } = memory;
  $("#count").textContent = counted(objects.length, "object");
  $("#no-objects").hidden = objects.length > 0 || !memory.loaded;
  $("#gallery").replaceChildren(...objects.map(objectCard));
  const ownerless = lessons.filter(({ labels }) => !labels.some(objectCalled));
  $("#scenes").replaceChildren(...ownerless.reverse().map((lesson) => lessonCard(lesson)));
  for (const way of ["undo", "redo"]) {
    Object.assign($(`#${way}`), { disabled: !memory[way].length, title: memory[way][0]?.description ?? "" });
  }
  for (const button of all("[data-download]")) button.disabled = !objects.length;
}

function objectCard(object) {
  const { label, colour, cover, frames } = object;
  return make(
    "a",
    { className: "card", href: addressOf(label) },
    frameTile("div", cover, label),
    make("h3", { className: "row" }, dot(colour), label),
    make("p", { className: "note" }, counted(frames, "view")),
    make("p", { className: "caution" }, confusion(object)),
  );
}

export function showObject(object) {
  const { label, colour } = object;
  const lessons = memory.lessons.filter(({ labels }) => labels.includes(label));
  const others = memory.objects.map((each) => each.label).filter((each) => each !== label);
  $("#title").replaceChildren(dot(colour), label);
  $("#confused").textContent = confusion(object) && `${confusion(object)}. Show what tells them apart, or merge them.`;
  $("#lessons").replaceChildren(...lessons.reverse().map((lesson) => lessonCard(lesson, label)));
  $("#merge").disabled = !others.length;

  const lessonsBefore = memory.lessons; // the memory may change while a question is open
  const change = (question, editFor) => async () => {
    const answer = await ask(question);
    if (!answer) return;
    const edit = editFor(answer);
    const about = lessonsBefore.filter(({ labels }) => labels.includes(label) || labels.includes(edit.new));
    attempt($("[data-screen=object]"), () => call("edit", { ...edit, saw: seen(about) }));
  };
  $("#rename").onclick = change(
    { title: `Rename ${quoted(label)}`, verb: "Rename", text: label },
    (name) => ({ kind: "rename", old: label, new: name }),
  );
  $("#merge").onclick = change(
    {
      title: `Merge ${quoted(label)} into`,
      note: "For two names of one thing. The one chosen here stays.",
      verb: "Merge",
      choices: [...new Set([...object.confused_with, ...others])],
    },
    (name) => ({ kind: "join", old: label, new: name }),
  );
  $("#forget").onclick = change(
    { title: `Forget ${quoted(label)}?`, note: "Undo brings it back.", verb: "Forget" },
    () => ({ kind: "forget", label }),
  );
  $("#erase").onclick = change(
    { title: `Erase ${quoted(label)}?`, note: "Its pictures are erased for good. This cannot be undone.", verb: "Erase", danger: true },
    () => ({ kind: "forget", label, erase: true }),
  );
}

async function download(format) {
  const href = URL.createObjectURL(await (await post(`/download/${format}`)).blob());
  const ending = format === "backup" ? ".backup" : `_${format}.zip`;
  make("a", { href, download: `fewshot_${new Date().toLocaleDateString("sv")}${ending}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

for (const button of all("[data-download]")) {
  button.onclick = () => attempt(button, () => download(button.dataset.download));
}
for (const way of ["undo", "redo"]) {
  const step = () => call("edit", { kind: way, model_version: memory[way][0].model_version });
  $(`#${way}`).onclick = ({ target }) => attempt(target, step);
}
