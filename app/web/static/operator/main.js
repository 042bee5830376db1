// The operator's page asks again every second, and redraws only what has changed.
const read = async (path) => (await request(path, { signIn: [401, 403], seconds: 30 })).json();
const badge = (kind, text = kind.replace("_", " ")) => el("span", { className: `status ${kind}` }, text);

function redraw(node, data, make) {
  const key = JSON.stringify(data);
  if (node.drawn !== key) node.replaceChildren(...make());
  node.drawn = key;
}

const faults = new Map(); // The latest failure of each job, or null.
async function keepDoing(job) {
  for (;;) {
    await sleep(1);
    if (document.hidden) continue;
    faults.set(job, await Promise.resolve(job()).then(() => null, (error) => error));
    complain([...faults.values()].find(Boolean));
  }
}

onpopstate = () => list.address !== location.search && openList();
onhashchange = () => {
  const from = view?.id;
  openRun();
  markChosen();
  if (chosen()) return;
  tidyList();
  list.links.get(from)?.focus();
};
addEventListener("decided", () => Promise.all([refreshRun(), refreshList()]).catch(complain));
$("out").onclick = () => {
  kept("token", "");
  location.replace(location.pathname); // Nothing that was on the page stays.
};
openList();
openRun();
keepDoing(() => refreshList({ urgent: false }));
keepDoing(refreshRun);
