// A click must mean what the operator was looking at. So the page keeps two rules:
//
// 1. It never removes or replaces a card or a row by itself. One that is out of date says so and
//    stays where it is, and what is new goes below it: see cards.js and list.js.
// 2. A button that decides something ignores a press if it has only just appeared or moved, or if
//    it has moved under a resting pointer. That is this file.
const SETTLE_MS = 600; // Longer than a double click.
let places = new Map(); // For each such button: its place, since when, and whether it `crept` under the pointer.
let pointer = null;
addEventListener("pointermove", (event) => (pointer = event.pointerType === "touch" ? null : event));

const underPointer = (box) => Boolean(box && pointer)
  && box.left <= pointer.x && pointer.x <= box.right && box.top <= pointer.y && pointer.y <= box.bottom;

function survey({ asked = false } = {}) {
  const now = performance.now();
  places = new Map([...document.querySelectorAll("button.deciding")].map((button) => {
    const [box, old] = [button.getBoundingClientRect(), places.get(button)];
    const scrolled = button.closest("dialog") ? 0 : scrollY;
    const [x, y] = [box.x, box.y + scrolled];
    const stayed = old && !asked && Math.abs(old.x - x) < 2 && Math.abs(old.y - y) < 2;
    const crept = !asked && underPointer(box) && (old?.crept || !(stayed || underPointer(old?.box)));
    const since = stayed ? old.since : now;
    button.ariaDisabled = String(now - since < SETTLE_MS || Boolean(button.closest(".over")));
    return [button, { box, x, y, since, crept }];
  }));
}
setInterval(survey, 100);

// Restarts every button's delay. Call it when the operator changes the view, in case that was a double click.
const rearm = () => survey({ asked: true });

function coversAButton(node) {
  const { left, right, top, bottom } = node.getBoundingClientRect();
  return [...places.values()].some(({ box }) => box.left < right && left < box.right && box.top < bottom && top < box.bottom);
}

// Whether a press of this button counts. If not, nor does the second click of a double click.
function isSteady(button, event) {
  survey();
  const [place, now] = [places.get(button), performance.now()];
  if (now - place.since >= SETTLE_MS && !(place.crept && event.pointerType === "mouse")) return true;
  Object.assign(place, { since: now, crept: false });
  button.ariaDisabled = "true";
  return false;
}
