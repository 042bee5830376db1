// What the widget remembers over a reload: the visitor's key, the last run's id, and a request that
// has had no answer. On a shop's page, embed.js keeps it, since a frame may be denied storage.
const embed = parent !== window && new URLSearchParams(location.search).get("embed");
const randomKey = () => [...crypto.getRandomValues(new Uint32Array(4))]
  .map((part) => part.toString(16).padStart(8, "0")).join("");

const keeper = embed && await new Promise((done) => {
  addEventListener("message", (event) => {
    if (event.source === parent && event.data?.type === "saved") done(event);
  });
  parent.postMessage({ type: "ready" }, "*");
});
const saved = JSON.parse((keeper ? keeper.data.saved : kept("saved")) || "{}");

function save(changes) {
  const text = JSON.stringify(Object.assign(saved, changes));
  keeper ? parent.postMessage({ type: "save", saved: text }, keeper.origin) : kept("saved", text);
}

if (config.public) signature.Authorization = `Visitor ${(saved.visitor ??= randomKey())}`;
if (embed === "panel") {
  document.body.classList.add("in-panel");
  // Not `onkeydown`, where a result of false would cancel every other key.
  addEventListener("keydown", ({ key }) => key === "Escape" && parent.postMessage({ type: "escape" }, keeper.origin));
}
