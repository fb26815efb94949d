// Naming an object, the lesson as it goes, and the frames that were kept.

import { $, coloured, counted, quoted } from "./dom.js";
import { call, on, state } from "./link.js";
import { memory } from "./memory.js";
import { attempt } from "./news.js";
import { lessonParts, tile } from "./tiles.js";

const card = $("#lesson");
const shownViews = new Map();

$("#teach").onsubmit = async (event) => {
  event.preventDefault();
  const name = $("#name");
  name.blur(); // a phone's keyboard would cover the picture
  if (await attempt($("#teach"), () => call("teach", { label: name.value }))) name.value = "";
};

$("#cancel").onclick = () => attempt(null, () => call("instruct", { sentence: "stop" }));

/** Of the lesson, the selection and the name, the first that applies has the top of the panel. */
export function arrange() {
  const running = state.connection === "up" && state.report?.has_learner !== false;
  card.hidden = $("#hint").hidden = !(state.lesson && running);
  $("#teach").hidden = !card.hidden || !$("#selection").hidden;
  $("#kept").hidden = $("#teach").hidden || !memory.lessons.length;
}

function showLesson({ label, colour, collected, wanted, hint, views }) {
  const training = collected >= wanted;
  $("h2", card).textContent = label ? `Learning ${quoted(label)}` : "Learning what is not mine";
  Object.assign($("progress", coloured(card, colour)), { max: wanted, value: collected });
  $(".note", card).textContent = `${collected} of ${counted(wanted, "frame")}`;
  $("#hint").textContent = training ? "training…" : hint || "hold it up and turn it";

  const tiles = views.map(
    ({ number, box }) => [number, shownViews.get(number) ?? tile("div", `/pictures/view/${number}`, box, colour)],
  );
  shownViews.clear();
  for (const [number, element] of tiles) shownViews.set(number, element);
  $(".tiles", card).replaceChildren(...[...shownViews.values()].reverse());
}

on("state", () => {
  arrange();
  if (state.lesson) showLesson(state.lesson);
});

on("memory", () => {
  const latest = memory.lessons.at(-1);
  $("#kept").replaceChildren(...(latest ? lessonParts(latest) : []));
  arrange();
});
