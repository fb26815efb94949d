// The gallery of objects, and each one's lessons.

import { ask, FORGETTING } from "./ask.js";
import { $, all, counted, dot, make, quoted } from "./dom.js";
import { call, post } from "./link.js";
import { memory, objectCalled } from "./memory.js";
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
    Object.assign($(`#${way}`), { disabled: !memory[way], title: memory[way] });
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

  const change = (question, request) => async () => {
    const answer = await ask(question);
    if (answer) attempt($("[data-screen=object]"), () => request(answer));
  };
  $("#rename").onclick = change(
    { title: `Rename ${quoted(label)}`, verb: "Rename", text: label },
    (name) => call("rename", { old: label, new: name }),
  );
  $("#merge").onclick = change(
    {
      title: `Merge ${quoted(label)} into`,
      note: "For two names of one thing. The one chosen here stays.",
      verb: "Merge",
      choices: [...new Set([...object.confused_with, ...others])],
    },
    (name) => call("rename", { old: label, new: name, merge: true }),
  );
  $("#forget").onclick = change({ ...FORGETTING, title: `Forget ${quoted(label)}?` }, () => call("forget", { label }));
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
  $(`#${way}`).onclick = ({ target }) => attempt(target, () => call("step", { way }));
}
