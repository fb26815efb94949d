// Boxes on a picture. Each is [x1, y1, x2, y2] in the picture's own pixels.

import { coloured, make } from "./dom.js";

const DRAG_PX = 8; // of the screen; a shorter drag is a click
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export function place(element, [x1, y1, x2, y2], { width, height }) {
  const shares = [y1 / height, 1 - x2 / width, 1 - y2 / height, x1 / width];
  element.style.inset = shares.map((share) => `${100 * share}%`).join(" ");
  return element;
}

export function fit(picture, { width, height }) {
  picture.style.setProperty("--aspect", width / height);
}

/** Loads a stored picture into the `img` of a `.picture`, and gives its size. */
export async function load(image, url) {
  image.src = url;
  await image.decode();
  const size = { width: image.naturalWidth, height: image.naturalHeight };
  fit(image.parentElement, size);
  return size;
}

/** One box that is drawn by dragging, and moved and sized with the arrow keys. */
export class BoxEditor {
  box = null;
  size = null; // of the picture; nothing can be drawn without it

  /** `onPress` comes first. Then comes `onClick`, with a point and its element, or `onChange`. */
  constructor(picture, { onPress = () => {}, onClick = () => {}, onChange }) {
    this.picture = picture;
    this.onChange = onChange;
    this.element = make("div", { className: "box spotlight", tabIndex: 0, hidden: true });
    this.element.setAttribute("role", "group");
    this.element.setAttribute("aria-label", "The box. Arrows move it, and Shift with them sizes it.");
    this.element.onkeydown = (event) => this.#nudge(event);
    picture.append(this.element);
    picture.classList.add("editable");
    picture.onpointerdown = (press) => {
      if (press.button || !press.isPrimary || onPress() === false || !this.size) return;
      this.#drag(press, onClick);
    };
  }

  show(box, colour) {
    this.box = box;
    this.element.hidden = !box;
    if (box) place(coloured(this.element, colour), box, this.size);
  }

  #drag(press, onClick) {
    const [startX, startY] = this.#point(press);
    let dragged = false;
    this.picture.setPointerCapture(press.pointerId);
    this.picture.onpointermove = (move) => {
      dragged ||= Math.hypot(move.x - press.x, move.y - press.y) > DRAG_PX;
      const [x, y] = this.#point(move);
      const corners = [Math.min(startX, x), Math.min(startY, y), Math.max(startX, x), Math.max(startY, y)];
      if (dragged) this.show(corners);
    };
    this.picture.onlostpointercapture = () => {
      this.picture.onpointermove = null;
      if (dragged) this.onChange();
      else onClick([startX, startY], press.target);
    };
  }

  #point({ x, y }) {
    const { left, top, width, height } = this.picture.getBoundingClientRect();
    const within = (share) => Math.min(Math.max(share, 0), 1);
    return [within((x - left) / width) * this.size.width, within((y - top) / height) * this.size.height];
  }

  #nudge(event) {
    if (!(event.key in ARROWS)) return;
    event.preventDefault();
    const { width, height } = this.size;
    const [across, down] = ARROWS[event.key].map((way) => (way * width) / 100);
    const moves = event.shiftKey ? 0 : 1;
    const [x1, y1, x2, y2] = this.box;
    const box = [
      Math.max(x1 + moves * across, 0),
      Math.max(y1 + moves * down, 0),
      Math.min(x2 + across, width),
      Math.min(y2 + down, height),
    ];
    if (box[2] - box[0] < 2 || box[3] - box[1] < 2) return;
    this.show(box);
    this.onChange();
  }
}
