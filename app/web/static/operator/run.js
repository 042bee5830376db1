// The chosen run. It has three boards: one for what it waits for, and one for each of two dialogs.
const MOST_CARDS = 20; // A tree may wait for thousands of decisions. More come as these are taken.
const CHANGED = "The run has changed since this was shown";
const views = new Map(); // By id: the chosen run's, and those with unsent text or an unanswered click.
let view = null;

const chosen = () => location.hash.slice(1).replace(/^\.+|[^\w.-]/g, ""); // As in "9f3c-3.0".
const hasEnded = (run) => ENDED.includes(run.status);
const atRest = (run) => ["waiting", "paused"].includes(run.status);
const whyChanged = (run) => (hasEnded(run) ? `The run has ended (${run.status.replace("_", " ")})` : CHANGED);

// The cards that the run needs, by key. When a card's key changes, the card closes and a new one is added.
function wantedCards(run) {
  const rank = ({ kind, approver }) => (kind === "signal" || approver === "owner" ? 1 : 0);
  const waits = run.pending.filter(({ kind }) => kind !== "question").sort((a, b) => rank(a) - rank(b));
  const wanted = waits.slice(0, MOST_CARDS).map((each) => (each.kind === "signal"
    ? [{ signal: each.id, version: run.version }, () => signalCard(run, each)]
    : [{ pending: each.id, ended: hasEnded(run) }, () => decisionCard(run, each)]));
  if (run.pause) wanted.push([{ version: run.version }, () => resumeCard(run)]);
  return new Map(wanted.map(([key, make]) => [JSON.stringify(key), make]));
}

async function whyGone(run, key) {
  const { pending, ended, version } = JSON.parse(key);
  if (!pending) return version === run.version && !hasEnded(run) ? "" : whyChanged(run);
  const unknown = (error) => (error.status === 409 ? { closed: CHANGED } : Promise.reject(error));
  const { closed } = await read(itemPath(run, pending)).catch(unknown);
  return closed || (ended === hasEnded(run) ? "" : whyChanged(run));
}

const DIALOGS = {
  correct: (run) => atRest(run) && [run.version, () => correctCard(run)],
  cancel: (run) => !hasEnded(run) && [JSON.stringify(unsettled(run).map(({ id }) => id)), () => cancelCard(run)],
};

async function updateDialog({ run, boards }, name) {
  const wanted = !boards[name].isAnswered() && DIALOGS[name](run);
  await boards[name].update(run, new Map(wanted ? [wanted] : []), () => whyChanged(run));
}

// A plain link cannot send the token, so a click fetches the file and then saves it.
function fileLink(run, { name, media_type, size, digest }) {
  const [href, download] = [`runs/${run.id}/files/${digest}`, name || "file"];
  const onclick = async (event) => {
    event.preventDefault();
    try {
      const saved = URL.createObjectURL(await (await request(href)).blob());
      el("a", { href: saved, download }).click();
      setTimeout(() => URL.revokeObjectURL(saved), 60_000);
    } catch (error) {
      announce(run.id, error.message);
    }
  };
  return el("a", { href, onclick }, `${download} (${media_type}, ${size.toLocaleString()} bytes)`);
}

function drawFacts(run) {
  $("correct").disabled = !atRest(run);
  $("cancel").disabled = hasEnded(run);
  redraw($("title"), [run.id, run.status], () => [badge(run.status), el("code", {}, run.id)]);
  redraw($("files"), run.files, () => run.files.map((file) => fileLink(run, file)));
  const facts = [
    ["owner", run.owner], ["started", new Date(run.created).toLocaleString()], ["phase", run.phase],
    ["waits for", run.pending.length > 1 && `${run.pending.length} things`], ...Object.entries(run.labels),
  ].filter(([, text]) => text);
  redraw($("facts"), facts, () => [table(facts)]);
  redraw($("talk"), run.last_messages, () => run.last_messages.map(({ role, text }) => el("p", { className: role, dir: "auto" }, text)));
  $("idle").hidden = wantedCards(run).size > 0;
  $("idle").textContent = hasEnded(run) ? "This run has ended, and needs nothing."
    : run.status === "running" ? "This run is at work."
      : run.pending.length ? "This run waits for the customer’s answer." : run.reason;
}

async function load(mine) {
  const run = (mine.run = await read(`operator/runs/${mine.id}?calls=false`));
  await mine.boards.main.update(run, wantedCards(run), (key) => whyGone(run, key));
  if (mine.dialog) await updateDialog(mine, mine.dialog);
  if (mine !== view) return;
  drawFacts(run);
  if ($("run").hidden) {
    mine.boards.main.tidy();
    $("decisions").replaceChildren(mine.boards.main.node);
    [$("run").hidden, $("none").hidden] = [false, true];
    if (!mine.boards.main.focus()) $("title").focus();
  }
  drawTimeline(run).catch(complain);
}

// One at a time, or an older answer could be drawn over a newer.
function refreshRun(mine = view) {
  if (!mine) return null;
  return (mine.loading = mine.loading.catch(() => {}).then(() => load(mine)));
}

function openRun() {
  $("dialog").close();
  for (const [id, { boards }] of views) if (!Object.values(boards).some((each) => each.isBusy())) views.delete(id);
  const id = chosen();
  const boards = { main: board(), correct: board(), cancel: board() };
  view = id ? views.get(id) ?? { id, boards, loading: Promise.resolve() } : null;
  if (view) views.set(id, Object.assign(view, { dialog: null }));
  document.body.classList.toggle("chosen", Boolean(id));
  [$("run").hidden, $("none").hidden] = [true, false];
  $("none").textContent = id ? "Opening…" : "Choose a run.";
  $("decisions").replaceChildren();
  clearTimeline(id);
  if (id) scrollTo(0, 0);
  return refreshRun()?.catch((error) => id === chosen() && ($("none").textContent = error.message));
}

for (const name of Object.keys(DIALOGS)) {
  $(name).onclick = async () => {
    const mine = view;
    mine.boards[name].tidy();
    mine.dialog = name;
    await refreshRun(mine).catch(complain);
    if (mine !== view || mine.dialog !== name) return;
    mine.boards[name].tidy();
    $("asked").replaceChildren(mine.boards[name].node);
    $("dialog").showModal();
    mine.boards[name].focus();
  };
}
$("leave").onclick = () => $("dialog").close();
$("dialog").onclose = () => {
  if (view) view.dialog = null;
  $("asked").replaceChildren();
  rearm();
};
