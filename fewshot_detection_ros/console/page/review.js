// The queue of doubtful sightings: one key or tap for each.

import { load, place } from "./boxes.js";
import { $, coloured, quoted } from "./dom.js";
import { call, on, state } from "./link.js";
import { objectCalled } from "./memory.js";
import { attempt } from "./news.js";
import { tile } from "./tiles.js";

const KEPT = 50;

const question = $("#question");
const answered = new Set(); // the next is asked at once, while the learner trains on the last
let answering = Promise.resolve();
let asked = null; // no answer counts until its picture is on the screen
let shown = null;

async function show() {
  const all = state.sightings ?? [];
  const open = all.filter(({ id, label }) => !answered.has(id) && objectCalled(label));
  const left = (state.waiting ?? 0) - (all.length - open.length);
  Object.assign($("#waiting"), { textContent: left, hidden: !open.length });
  $(".note", question).textContent = `${left} left`;
  $("#no-question").hidden = open.length > 0;
  question.hidden = !open.length;

  const next = open.find(({ id }) => id === asked?.id) ?? open[0]; // a newcomer does not barge in
  if (next?.id === asked?.id && next?.label === asked?.label) return;
  asked = next;
  shown = null;
  question.ariaBusy = "true";
  if (!next) return;
  const size = await load($(".picture img", question), `/pictures/sighting/${next.id}`).catch(() => null);
  if (asked !== next) return;
  if (!size) return (asked = null);
  place(coloured($(".spotlight", question), next.colour), next.box, size);
  $("#close-up").replaceChildren(tile("div", `/pictures/sighting/${next.id}?round=${next.box}`, next.box, next.colour));
  $("h2", question).textContent = `Is this ${quoted(next.label)}?`;
  shown = next;
  question.ariaBusy = null;
}

function answer(right) {
  if (!shown) return;
  const sighting = shown.id;
  answered.add(sighting);
  show();
  answering = answering.then(async () => {
    if (!(await attempt(null, () => call("answer", { sighting, right })))) answered.delete(sighting);
  });
}

$("#yes").onclick = () => answer(true);
$("#no").onclick = () => answer(false);
$("#skip").onclick = () => answer(null);

const keeping = $("#keep-doubtful");
keeping.onchange = () => attempt(keeping, () => call("keep_doubtful", { most: keeping.checked ? KEPT : 0 }));

on("memory", show);
on("state", () => {
  show();
  if (!keeping.ariaBusy) keeping.checked = state.report?.keep_doubtful > 0;
});
