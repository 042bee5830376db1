// The script on the shop's page. It shows the widget in a frame: behind a button in the corner or,
// with data-into="SELECTOR", inside that element. The server wraps it, and passes `config`.
const script = document.currentScript;
const home = new URL(".", script.src);
const { words } = config;
const el = (tag, properties) => Object.assign(document.createElement(tag), properties);

// A browser that blocks third-party cookies may deny the frame any storage, so this page keeps
// what the widget must remember. It lasts until the tab closes.
const memory = {};
function kept(name, ...value) {
  const key = `phasegate ${home} ${name}`;
  if (value.length) memory[key] = value[0];
  try {
    if (value.length) sessionStorage.setItem(key, value[0]);
    return sessionStorage.getItem(key) ?? "";
  } catch {
    return memory[key] ?? "";
  }
}

// Loads the widget, and tries again for as long as the browser gets an error page instead.
function load(box, mode, onEscape) {
  const src = `${home}?embed=${mode}`;
  const frame = el("iframe", { title: words.title, src });
  const outage = el("p", { role: "alert" });
  const isUp = () => frame.className === "ready";
  frame.onload = () => setTimeout(() => {
    if (isUp()) return;
    outage.textContent = words.offline;
    frame.src = src;
  }, 3000);
  addEventListener("message", ({ source, origin, data }) => {
    if (source !== frame.contentWindow || origin !== home.origin) return;
    if (data.type === "save") kept("saved", data.saved);
    if (data.type === "escape") onEscape?.();
    if (data.type === "ready") {
      frame.className = "ready";
      outage.remove();
      source.postMessage({ type: "saved", saved: kept("saved") }, origin);
    }
  });
  // The Back button can revive this page as it was, though the conversation has gone on elsewhere.
  addEventListener("pageshow", ({ persisted }) => persisted && (frame.src = src));
  box.append(outage, frame);
}

function addButton(root) {
  const open = el("button", { className: "open", textContent: words.open });
  const close = el("button", { className: "close", textContent: "×", ariaLabel: words.close });
  const panel = el("div", { className: "box panel", role: "dialog", ariaLabel: words.title });
  function toggle(shown) {
    [open.hidden, panel.hidden] = [shown, !shown];
    kept("open", shown ? "yes" : "");
    if (shown && !panel.querySelector("iframe")) load(panel, "panel", close.onclick);
  }
  open.onclick = () => (toggle(true), close.focus());
  close.onclick = () => (toggle(false), open.focus());
  panel.addEventListener("keydown", ({ key }) => key === "Escape" && close.onclick());
  panel.append(close);
  root.append(open, panel);
  toggle(Boolean(kept("open")));
}

function begin() {
  const { into } = script.dataset;
  const parent = into ? document.querySelector(into) : document.body;
  if (!parent) return console.error(`phasegate: data-into matches no element: ${into}`);
  // In a shadow tree, the shop's styles and ours leave each other alone.
  const shadow = parent.appendChild(el("phasegate-widget")).attachShadow({ mode: "open" });
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(config.style);
  shadow.adoptedStyleSheets = [sheet];
  const root = shadow.appendChild(el("div", { className: "widget" }));
  if (into) load(root.appendChild(el("div", { className: "box inline" })), "inline");
  else addButton(root);
}

// On any other site the browser would refuse the frame, and a shopper would see its error.
if (![home, ...config.origins].some((url) => new URL(url).origin === location.origin)) {
  console.error(`phasegate: to show the widget here, add --allow-origin ${location.origin}`);
} else if (document.readyState === "loading") {
  document.addEventListener("DOMContentLoaded", begin);
} else {
  begin();
}
