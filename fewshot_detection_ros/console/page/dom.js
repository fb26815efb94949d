// Making and finding elements. Text is only ever set as text, so a label cannot become markup.

export const $ = (selector, within = document) => within.querySelector(selector);

export const all = (selector) => [...document.querySelectorAll(selector)];

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function coloured(element, colour) {
  element.style.setProperty("--colour", colour ?? "#fff");
  return element;
}

export const dot = (colour) => coloured(make("span", { className: "dot" }), colour);

export const quoted = (label) => `“${label}”`;

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Whether a key was pressed on its own, and not to type with or to work a dialog. */
export function isShortcut(event) {
  const typing = event.target.matches("input:not([type]), select") && event.key !== "Escape";
  return !(typing || $("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey);
}
