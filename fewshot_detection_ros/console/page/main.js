// The screens, by the address's fragment, and the keys that press their buttons.

import { all, isShortcut } from "./dom.js";
import { connect, on } from "./link.js";
import { memory } from "./memory.js";
import { showGallery, showObject } from "./objects.js";
import { watch } from "./picture.js";
import * as selection from "./selection.js";
import "./camera.js";
import "./health.js";
import "./review.js";
import "./speech.js";

let screen;

function route() {
  const [asked, label] = location.hash.slice(1).split("/");
  const tab = ["review", "objects"].includes(asked) ? asked : "live";
  const object = tab === "objects" && memory.objects.find((each) => encodeURIComponent(each.label) === label);
  if (label && !object && memory.loaded) history.replaceState(null, "", `#${tab}`); // it has gone
  screen = object ? "object" : tab;
  for (const main of all("main")) main.hidden = main.dataset.screen !== screen;
  for (const link of all("nav a")) link.ariaCurrent = link.hash === `#${tab}` ? "page" : null;
  if (object) showObject(object);
  else if (tab === "objects") showGallery();
}

/** A picture that nobody sees is not sent, and then the detector has nothing to do. */
const watchIfSeen = () => watch(screen === "live" && !document.hidden);

addEventListener("hashchange", () => {
  route();
  selection.close();
  watchIfSeen();
});
document.addEventListener("visibilitychange", watchIfSeen);
on("connected", watchIfSeen);
on("memory", route);

addEventListener("keydown", (event) => {
  if (!isShortcut(event) || event.repeat) return;
  const button = all("[data-key]").find((each) => each.dataset.key === event.key.toLowerCase() && each.offsetParent);
  button?.click();
});
for (const button of all("[data-close]")) button.onclick = () => button.closest("dialog").close();

route();
connect();
