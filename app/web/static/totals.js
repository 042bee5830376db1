// The owner's totals.
const COLUMNS = { conversations: "Conversations", messages: "Messages", cards: "Cards", clicks: "Clicks", cost: "Cost" };
const MOST_UNMET = 100;
const dollars = (amount) => amount.toLocaleString(undefined, {
  style: "currency", currency: "USD", maximumFractionDigits: amount < 1 ? 4 : 2,
});
const figure = (name, value) => (name === "cost" ? dollars(value) : value.toLocaleString());

function fill(table, heads, rows) {
  const row = (tag, cells) => el("tr", {}, cells.map((cell) => el(tag, {}, cell)));
  const lines = [row("th", heads), ...rows.map((cells) => row("td", cells))];
  table.replaceChildren(...(rows.length ? lines : [row("td", ["Nothing yet."])]));
}

function draw({ cap, days }) {
  $("sums").replaceChildren(...Object.entries(COLUMNS).map(([name, head]) =>
    el("div", { className: "panel" },
      el("dt", { className: "soft" }, head),
      el("dd", {}, figure(name, days.reduce((sum, day) => sum + day[name], 0))))));

  const reached = cap !== null && days[0].cost >= cap;
  $("cap").className = reached ? "notice" : "soft";
  $("cap").textContent = `Today the model has cost ${dollars(days[0].cost)}`
    + (cap === null ? ", with no cap." : `, of a cap of ${dollars(cap)}.`)
    + (reached ? " Shoppers are asked to come back tomorrow." : "");

  const unmet = new Map();
  for (const [wish, count] of days.flatMap((day) => Object.entries(day.unmet))) {
    unmet.set(wish, (unmet.get(wish) ?? 0) + count);
  }
  const commonest = [...unmet].sort((a, b) => b[1] - a[1]).slice(0, MOST_UNMET);
  fill($("unmet"), ["Request", "Times"], commonest.map(([wish, count]) => [wish, count.toLocaleString()]));

  const active = days.filter((day) => day.messages || day.clicks);
  fill($("days"), ["Day", ...Object.values(COLUMNS)],
    active.map((day) => [day.day, ...Object.keys(COLUMNS).map((name) => figure(name, day[name]))]));
  $("main").hidden = false;
}

async function load() {
  const days = $("period").value;
  try {
    const report = await (await request(`operator/totals?days=${days}`, { signIn: [401, 403] })).json();
    if (days === $("period").value) draw(report);
    complain(null);
  } catch (error) {
    complain(error);
  }
}

$("period").onchange = load;
for (; ; await sleep(15)) await load();
