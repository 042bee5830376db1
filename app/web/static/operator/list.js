// The list of runs, and its filters, which are kept in the address.
const PAGE = 25;
const IDLE_MS = 10_000;
const NEEDS = { approval: "approval", review: "review", outcome: "unknown outcome", paused: "paused" };
let list = null; // The filters in force, the `links` on screen by id, and the `latest` answer.
let touched = 0; // When the operator last did anything.
for (const type of ["pointermove", "pointerdown", "keydown", "wheel"]) addEventListener(type, () => (touched = Date.now()));

function age(created) {
  const minutes = Math.max(Date.now() - new Date(created), 0) / 60_000;
  if (minutes < 60) return minutes < 1 ? "just now" : `${Math.floor(minutes)} min`;
  return minutes < 2880 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / 1440)} days`;
}

// Every row has the same height, so a change to one moves no other.
function drawRow(link, run, gone = false) {
  const tags = gone ? [badge("settled")] : run.kinds.length ? run.kinds.map((kind) => badge(kind, NEEDS[kind])) : [badge(run.status)];
  Object.assign(link, { run, className: gone ? "gone" : "" });
  redraw(link, [run, gone, age(run.created)], () => [
    el("p", { className: "head" }, tags, el("code", {}, run.id.slice(0, 8)), el("time", { dateTime: run.created }, age(run.created))),
    el("p", { className: "words" }, [run.request, run.latest].filter(Boolean).map((text) => el("bdi", {}, text))),
    el("p", { className: "soft" }, inOrder(run.needs) || [run.phase, run.owner].filter(Boolean).join(" · ")),
  ]);
}

function addRow(run) {
  const link = el("a", { href: `#${run.id}` });
  link.addEventListener("click", () => link.hash === location.hash && openRun());
  drawRow(link, run);
  list.links.set(run.id, link);
  $("runs").append(el("li", {}, link));
}

const markChosen = () => list.links.forEach((link, id) => (link.ariaCurrent = String(id === chosen())));
const isTidy = () => String([...list.links.keys()]) === String(list.latest.runs.map(({ id }) => id));

function tidyList() {
  if (!list.latest || isTidy()) return;
  list.links.clear();
  $("runs").replaceChildren();
  list.latest.runs.forEach(addRow);
  $("update").disabled = true;
  markChosen();
}

// Whether the list may be re-sorted. Never on a touch screen, where no hover shows that a tap is coming.
const isUnattended = () => Date.now() - touched > IDLE_MS && matchMedia("(hover: hover)").matches
  && !$("list").matches(":hover") && !$("list").querySelector(":focus-visible");

function drawList(page) {
  const [fresh, last] = [new Map(page.runs.map((run) => [run.id, run])), page.runs.at(-1)];
  list.latest = page;
  if (!list.links.size || isUnattended()) tidyList();
  for (const [id, link] of list.links) {
    const inRange = !page.more || new Date(link.run.created) < new Date(last.created);
    drawRow(link, fresh.get(id) ?? link.run, list.inbox && !fresh.has(id) && inRange);
  }
  // The other lists have the newest first, so there a new row waits for an update.
  if (list.inbox || list.grown) page.runs.filter(({ id }) => !list.links.has(id)).forEach(addRow);
  list.grown = false;
  markChosen();
  const count = list.inbox ? `${page.total.toLocaleString()} ${page.total === 1 ? "needs" : "need"} a person`
    : list.q ? `${page.runs.length}${page.more ? "+" : ""} found` : page.runs.length ? "Newest first" : "No runs";
  $("count").textContent = page.complete === false ? `${count}, still reading runs…` : count;
  $("update").disabled = isTidy();
  $("more").hidden = !(page.next || (page.more && list.limit < list.most));
  $("who").textContent = `Deciding as ${page.operator}`;
  $("out").hidden = !kept("token");
}

async function refreshList({ urgent = true } = {}) {
  const mine = list;
  // A search looks through every run, so it is repeated less often.
  if (!urgent && mine.q && mine.latest?.complete && Date.now() - mine.asked < IDLE_MS) return;
  const [turn, { q, status, after, limit }] = [++mine.turns, mine];
  const query = new URLSearchParams(Object.entries({ q, status, after, limit }).filter(([, value]) => value));
  mine.asked = Date.now();
  const page = await read(`operator/${mine.inbox ? "inbox" : "runs"}?${query}`);
  if (mine === list && turn === mine.turns) drawList(page);
}

function openList() {
  const given = new URLSearchParams(location.search);
  const [q, after] = [given.get("q") ?? "", given.get("after")];
  const known = [...$("show").options].some(({ value }) => value === given.get("show"));
  const show = known ? given.get("show") : "inbox";
  const inbox = show === "inbox" && !q;
  const status = ["inbox", "all"].includes(show) ? "" : show;
  list = { address: location.search, q, after, status, inbox, limit: PAGE, most: inbox ? 1000 : 200, links: new Map(), turns: 0 };
  $("show").value = inbox ? "inbox" : status || "all";
  if ($("q").value.trim() !== q) $("q").value = q;
  $("runs").replaceChildren();
  $("count").textContent = "Looking…";
  $("more").hidden = $("update").disabled = true;
  refreshList().catch(complain);
}

function filter(changes, how = "pushState") {
  const given = { ...Object.fromEntries(new URLSearchParams(location.search)), after: "", ...changes };
  const search = String(new URLSearchParams(Object.entries(given).filter(([, value]) => value)));
  history[how](null, "", `${location.pathname}${search && `?${search}`}${location.hash}`);
  openList();
}

let typing = 0;
const search = () => $("q").value.trim() !== list.q && filter({ q: $("q").value.trim() }, list.q ? "replaceState" : "pushState");
$("q").oninput = () => (clearTimeout(typing), (typing = setTimeout(search, 300)));
$("q").addEventListener("keydown", ({ key }) => key === "Enter" && search());
$("show").onchange = () => filter($("show").value === "inbox" ? { show: "", q: "" } : { show: $("show").value });
$("update").onclick = tidyList;
$("more").onclick = () => {
  if (list.latest.next) return filter({ after: list.latest.next });
  Object.assign(list, { limit: Math.min(2 * list.limit, list.most), grown: true });
  return refreshList().catch(complain);
};
