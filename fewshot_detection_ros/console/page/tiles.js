// Thumbnails of taught frames, and a lesson as a card of them.

import { ask } from "./ask.js";
import { place } from "./boxes.js";
import { capitalised, coloured, counted, make, quoted } from "./dom.js";
import { openFrame } from "./frame.js";
import { call } from "./link.js";
import { objectCalled, seen } from "./memory.js";
import { attempt } from "./news.js";

const AT_ONCE = 60; // frames; a data set's lesson may have thousands

/** The console sends a square, whose middle three quarters the box spans. */
export function tile(tag, src, box, colour) {
  const element = make(tag, { className: "tile" }, make("img", { src, alt: "", loading: "lazy" }));
  if (box) {
    const width = box[2] - box[0];
    const height = box[3] - box[1];
    const side = Math.max(width, height) / 0.75;
    const centred = [side - width, side - height, side + width, side + height].map((twice) => twice / 2);
    const outline = coloured(make("span", { className: "box" }), colour);
    element.append(place(outline, centred, { width: side, height: side }));
  }
  return element;
}

export function frameTile(tag, frame, label) {
  const box = frame.boxes.find((each) => !label || each.label === label);
  const src = `/pictures/taught/${frame.picture}?round=${box?.xyxy ?? ""}`;
  const element = tile(tag, src, box?.xyxy, objectCalled(box?.label)?.colour);
  if (frame.dropped) {
    element.classList.add("dropped");
    element.append(make("span", { className: "why" }, frame.dropped));
  }
  return element;
}

function titleOf({ kind, labels }, label) {
  const subject = labels.length > 3 ? counted(labels.length, "object") : labels.map(quoted).join(", ");
  if (kind === "correction") return subject ? `Not ${subject}` : "None of these";
  return label || !subject ? "Lesson" : `Lesson on ${subject}`;
}

/** The elements of a lesson's card. With a `label`, it shows only that object's frames. */
export function lessonParts(lesson, label) {
  const when = lesson.time && new Date(lesson.time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const about = [`${lesson.used} of ${counted(lesson.frames, "frame")} used`, when].filter(Boolean);
  const remove = make("button", { className: "quiet" }, "Remove");
  remove.ariaLabel = `Remove ${lesson.kind} ${lesson.id}`;
  remove.onclick = async () => {
    const title = `Remove this ${lesson.kind} from all ${lesson.labels.length} of its objects?`;
    if (lesson.labels.length > 1 && !(await ask({ title, verb: "Remove", danger: true }))) return;
    attempt(remove.closest(".card"), () => call("edit", { kind: "remove", lesson: lesson.id, saw: seen([lesson]) }));
  };
  const others = label && lesson.labels.length > 1 ? ` · with ${counted(lesson.labels.length - 1, "other object")}` : "";
  const tiles = make("div", { className: "tiles" });
  attempt(null, () => fill(tiles, lesson, label));
  return [
    make("div", { className: "row heading" }, make("h3", {}, titleOf(lesson, label)), remove),
    make("p", { className: "note" }, about.join(" · ") + others),
    tiles,
  ];
}

async function fill(tiles, lesson, label) {
  const all = await call("frames", { lesson: lesson.id }).catch(() => []); // it may just have gone
  const frames = all.filter((frame) => !label || frame.boxes.some((box) => box.label === label));
  const more = make("button", { className: "tile" });
  more.onclick = () => {
    more.remove();
    for (const frame of frames.splice(0, AT_ONCE)) {
      const button = frameTile("button", frame, label);
      button.ariaLabel = capitalised(`frame ${frame.number} of ${lesson.kind} ${lesson.id}`);
      button.onclick = () => openFrame(lesson, frame, label);
      tiles.append(button);
    }
    more.textContent = `${frames.length} more`;
    if (frames.length) tiles.append(more);
  };
  more.onclick();
}

export const lessonCard = (lesson, label) => make("section", { className: "card" }, ...lessonParts(lesson, label));
