// The quiet corner, and the banner for what stops the console from working.

import { $, capitalised, counted, make } from "./dom.js";
import { on, state } from "./link.js";

const SHOWN = ["detections (Hz)", "network passes (Hz)", "delay (ms)", "model version", "device"];

const arrivals = []; // of the last second's pictures

function trouble() {
  const { connection, report } = state;
  if (connection === "down") return "No connection to the console. Trying again…";
  if (connection === "refused") return "The console has restarted. Open the new link that it printed.";
  if (report?.has_learner === false) return "No learner is running, so nothing can be taught. Waiting for it…";
  if (report?.has_detector === false) return "No detector is running, so nothing is boxed. Waiting for it…";
  return "";
}

function framesASecond() {
  while (arrivals[0] < performance.now() - 1000) arrivals.shift();
  return arrivals.length;
}

function show() {
  const { values = {}, warnings = [] } = (state.connection === "up" && state.report) || {};
  const problem = trouble();
  const rate = framesASecond();
  const delay = values["delay (ms)"];
  if ($("#trouble").textContent !== problem) $("#trouble").textContent = problem;
  $("#trouble").hidden = !problem;
  $("#health").dataset.level = problem ? "bad" : warnings.length ? "warn" : "good";

  const pulse = [rate && `${rate} fps`, rate && delay && `${delay} ms`];
  if (warnings.length) pulse.push(counted(warnings.length, "warning"));
  const idle = state.connection === "up" ? "Connected" : "Offline";
  $("#pulse").textContent = pulse.filter(Boolean).join(" · ") || idle;

  const rows = [["picture (Hz)", rate], ...SHOWN.map((name) => [name, values[name] ?? "–"])];
  const cells = ([name, value]) => [make("dt", {}, capitalised(name)), make("dd", {}, value)];
  $("#values").replaceChildren(...rows.flatMap(cells));
  $("#warnings").replaceChildren(...warnings.map((text) => make("li", {}, capitalised(text))));
}

on("shot", () => arrivals.push(performance.now()));
on("state", show);
