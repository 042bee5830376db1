// The operator's page asks again every second, and redraws only what has changed.
const pages = []; // The last id of each page before this one.
const last = new Map();
const ROWS = 100; // Of the timeline, until more are asked for.
let rows = ROWS;
const trace = $("trace").attachShadow({ mode: "open" }); // It has styles of its own.
trace.adoptedStyleSheets = [new CSSStyleSheet()];
const chosen = () => location.hash.slice(1).replace(/^\.+|[^\w.-]/g, ""); // As in "9f3c-3.0".
const read = async (path) => (await request(path, { signIn: [401, 403] })).json();

function redraw(id, data, make) {
  const key = JSON.stringify(data);
  if (last.get(id) === key) return;
  last.set(id, key);
  const focused = $(id).contains(document.activeElement) && document.activeElement.hash;
  $(id).replaceChildren(...make());
  if (focused) [...$(id).querySelectorAll("a")].find((link) => link.hash === focused)?.focus();
}

// A mark that reorders text could make a call read as another to whoever approves it.
const inOrder = (text) => text.replace(/[\u202a-\u202e\u2066-\u2069]/g, "\ufffd");
const badge = (status) => el("span", { className: `status ${status}` }, status.replace("_", " "));
const facts = (run) => [new Date(run.created).toLocaleString(), run.owner].filter(Boolean).join(" · ");

function list(id, runs, empty) {
  const item = (run) => el("li", {},
    el("a", { href: `#${run.id}`, ariaCurrent: String(run.id === chosen()) },
      el("p", { dir: "auto" }, (id === "waiting" && run.needs) || run.request),
      el("p", { className: "soft" }, badge(run.status), ` ${facts(run)}`)));
  redraw(id, [runs, chosen()], () => (runs.length ? runs.map(item) : [el("li", { className: "soft" }, empty)]));
}

// The answer to a command may come when another run has been chosen.
function tell(run, text) {
  const textContent = run.id === chosen() ? text : `Run ${run.id}: ${text}`;
  Object.assign($("refusal"), { textContent, hidden: false });
}

function command(run, text, verb, body, className = "") {
  const button = el("button", { className }, text);
  button.onclick = async () => {
    $("refusal").hidden = button.disabled = true;
    try {
      const given = body();
      const path = `runs/${run.id}/${verb}?wait=2&conversation_from=-1`;
      const answer = given && (await request(path, { body: given }));
      if (answer?.status === 202) {
        tell(run, `“${text}” is stored, and not yet confirmed.`);
        await taken(await answer.json());
        $("refusal").hidden = true;
      }
    } catch (error) {
      tell(run, error.message);
    }
    button.disabled = false;
    $("main").focus({ preventScroll: true });
  };
  return button;
}

function decision(run, { id: pending, kind, description, call }) {
  const [note, json] = [el("input"), el("textarea", { rows: 2 })];
  const parsed = () => (json.value.trim() ? JSON.parse(json.value) : null);
  const label = (text, input) => el("label", {}, text, input);
  const buttons = (...all) => el("div", { className: "row" }, all);
  const controls = kind === "signal" ? [
    label("Its data, as JSON (optional)", json),
    buttons(command(run, "Send the signal", "signal",
      () => ({ name: pending.replace("signal-", ""), data: parsed() }))),
  ] : kind === "outcome" ? [
    label("If it happened: its result, for the model", note),
    label("If it happened: the fields of the state that it would have set, as JSON", json),
    buttons(
      command(run, "It happened", "resolve",
        () => ({ pending, outcome: "happened", result: note.value, state: parsed() })),
      command(run, "It did not: run it again", "resolve", () => ({ pending, outcome: "retry" }), "quiet")),
  ] : [
    label("Reason, if you reject it", note),
    buttons(
      command(run, "Approve", "approve", () => ({ pending })),
      command(run, "Reject", "reject", () => ({ pending, reason: note.value }), "quiet")),
  ];
  return el("section", { className: "panel decision" },
    el("h2", {}, `Pending ${kind}`),
    el("p", {}, inOrder(description)),
    call && el("pre", {}, inOrder(`${call.name} ${call.arguments}`)),
    ENDED.includes(run.status) ? el("p", { className: "soft" }, "The run has ended: check this by hand.") : controls);
}

function summary(run) {
  const cancel = () => confirm("Cancel this run? That cannot be undone.") && {};
  return [
    el("div", { className: "row" },
      badge(run.status),
      el("span", { className: "soft" }, `${run.id} · ${facts(run)}`),
      run.status === "paused" && command(run, "Resume", "resume", () => ({}), "quiet"),
      !ENDED.includes(run.status) && command(run, "Cancel the run", "cancel", cancel, "quiet")),
  ];
}

// A plain link cannot send the token, so a click fetches the file and then saves it.
function fileLink(run, { name, media_type, size, digest }) {
  const href = `runs/${run.id}/files/${digest}`;
  const download = name || "file";
  const onclick = async (event) => {
    event.preventDefault();
    try {
      const saved = URL.createObjectURL(await (await request(href)).blob());
      el("a", { href: saved, download }).click();
      setTimeout(() => URL.revokeObjectURL(saved), 60_000);
    } catch (error) {
      tell(run, error.message);
    }
  };
  return el("a", { href, onclick }, `${download} (${media_type}, ${size.toLocaleString()} bytes)`);
}

let panels = new Map();

function drawRun(run) {
  $("none").hidden = Boolean(run);
  const open = run ? run.pending.filter(({ kind }) => kind !== "question") : [];
  redraw("summary", [run?.id, run?.status, run?.reason], () => (run ? summary(run) : []));
  redraw("files", [run?.id, run?.files], () => (run?.files ?? []).map((file) => fileLink(run, file)));
  // A panel stays while others come and go, so that what is typed into it is not lost.
  const keys = open.map((each) => JSON.stringify([run.id, each, ENDED.includes(run.status)]));
  panels = new Map(keys.map((key, place) => [key, panels.get(key) ?? decision(run, open[place])]));
  redraw("decisions", keys, () => [...panels.values()]);
}

// The one piece of markup from the server, which has escaped all that is text in it.
async function drawTrace(run) {
  // A run's position stands still while its children work.
  const key = `${run.id} ${run.position} ${rows} ${run.children_at_work && Date.now()}`;
  if (last.get("trace") === key) return;
  const { html, style, earlier } = await read(`operator/runs/${run.id}/trace?last=${rows}`);
  if (run.id !== chosen()) return;
  const folds = () => [...trace.querySelectorAll("details")];
  const opened = folds().map(({ open }) => open);
  trace.adoptedStyleSheets[0].replaceSync(style);
  trace.innerHTML = html;
  $("earlier").hidden = !earlier;
  folds().forEach((fold, place) => (fold.open = opened[place] ?? fold.open));
  last.set("trace", key);
}

async function drawLists() {
  const filter = Object.entries({ status: $("status").value, after: pages.at(-1) });
  const page = await read(`operator/runs?${new URLSearchParams(filter.filter(([, value]) => value))}`);
  list("runs", page.runs, "No runs.");
  list("waiting", await read("operator/waiting"), "Nothing.");
  $("who").textContent = `Your decisions are recorded as “${page.operator}”.`;
  $("newer").hidden = !pages.length;
  $("older").hidden = !page.next;
  $("older").onclick = () => refresh(pages.push(page.next));
}

async function refresh() {
  try {
    await drawLists();
    const run = chosen() && (await read(`operator/runs/${chosen()}?calls=false`));
    if (run && run.id === chosen()) {
      drawRun(run);
      await drawTrace(run);
    }
    complain(null);
  } catch (error) {
    complain(error);
  }
}

trace.addEventListener("click", (event) => {
  const step = event.target.closest("a")?.hash;
  if (!step) return;
  event.preventDefault(); // The address's hash names the run.
  trace.getElementById(step.slice(1))?.scrollIntoView();
});
$("earlier").onclick = () => refresh((rows *= 4));
$("newer").onclick = () => refresh(pages.pop());
$("status").onchange = () => refresh(pages.splice(0));
onhashchange = async () => {
  $("refusal").hidden = $("earlier").hidden = true;
  rows = ROWS;
  last.delete("trace");
  trace.replaceChildren();
  drawRun(null); // No button of the run before may stay while this one loads.
  await refresh();
  $("main").focus();
};
for (;;) {
  if (!document.hidden) await refresh();
  await sleep(1);
}
