// The run's diagram and timeline: the one piece of markup from the server, which has escaped all
// that is text in it.
const FIRST_ROWS = 100;
const trace = $("trace").attachShadow({ mode: "open" }); // It has styles of its own.
trace.adoptedStyleSheets = [new CSSStyleSheet()];
let traced = {}; // How many `rows` of which run, and the `key` of what was last drawn.

function clearTimeline(id) {
  traced = { id, rows: FIRST_ROWS };
  trace.replaceChildren();
  $("earlier").hidden = true;
}

async function drawTimeline(run) {
  // A run's position stands still while its children work.
  const [mine, key] = [traced, `${run.position} ${traced.rows} ${run.children_at_work && Date.now()}`];
  if (mine.id !== run.id || mine.key === key || mine.drawing) return;
  mine.drawing = true;
  const { html, style, earlier } = await read(`operator/runs/${run.id}/trace?last=${mine.rows}`).finally(() => (mine.drawing = false));
  if (mine !== traced) return;
  const folds = () => [...trace.querySelectorAll("details")];
  const opened = folds().map(({ open }) => open);
  trace.adoptedStyleSheets[0].replaceSync(style);
  trace.innerHTML = html;
  $("earlier").hidden = !earlier;
  folds().forEach((fold, place) => (fold.open = opened[place] ?? fold.open));
  mine.key = key;
}

trace.addEventListener("click", (event) => {
  const step = event.target.closest("a")?.hash;
  if (!step) return;
  event.preventDefault(); // The address's hash names the run.
  trace.getElementById(step.slice(1))?.scrollIntoView();
});
$("earlier").onclick = () => (traced.rows *= 4);
