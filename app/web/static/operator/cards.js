// A card asks one thing, and takes one answer. A board holds a run's cards.

const isInView = (node) => node.checkVisibility()
  && node.getBoundingClientRect().top >= 0 && node.getBoundingClientRect().bottom <= innerHeight;

// For the answer to a click, if its place on the card is out of view.
function announce(runId, text, fades) {
  const note = el("p", { className: "panel" }, el("span", {}, el("a", { href: `#${runId}` }, runId.slice(0, 8)), ` ${text}`));
  const dismiss = () => rearm(note.remove()); // It may have covered a button.
  note.append(el("button", { className: "link", onclick: dismiss }, "Dismiss"));
  $("announced").append(note);
  // If it went by itself, a click meant for Dismiss could land on the button beneath it.
  if (fades) setTimeout(() => coversAButton($("announced")) || note.remove(), 10_000);
  return note;
}

// Waits until the run has applied the command, and throws if it never will.
async function give(runId, { verb, body, headers }, whileStored) {
  const path = `runs/${runId}/${verb}?wait=2&conversation_from=-1`;
  const response = await request(path, { body, headers, seconds: 30 });
  const answer = await response.json();
  if (response.status === 202 && answer.command) {
    whileStored();
    await taken(answer).catch((error) => Promise.reject(Object.assign(error, { status: error.status ?? 409 })));
  }
  return answer;
}

// An action has a `label` for its button, a `noun`, the `command` to give, and words for when it is
// `done`. All but the noun are functions, since they depend on what has been typed.
// `whyOutdated` is given the latest run, and answers "" while what the card shows is still true.
function card(runId, { title, tone = "", parts, actions = [], whyOutdated = () => "" }) {
  const [result, extra] = [el("p", { className: "result" }), el("p", { className: "soft" })];
  const heading = el("h2", { tabIndex: -1 }, title);
  const onward = el("button", { className: "link", hidden: true }, "Show what it needs now");
  const buttons = actions.map((action, place) => el("button", {
    className: `deciding ${place ? "quiet" : ""}`, ariaDisabled: "true", onclick: (event) => press(action, event),
  }));
  const node = el("section", { className: `panel decision ${tone}`, ariaLabel: title },
    heading, parts, el("div", { className: "buttons" }, buttons),
    el("div", { className: "answer" }, el("div", { role: "alert" }, result, extra), onward));
  const self = { node, heading, onward, close, whyOutdated, closed: "", sending: false, answered: false, typed: false };
  const relabel = () => buttons.forEach((button, place) => (button.textContent = actions[place].label()));
  node.addEventListener("input", () => relabel((self.typed = true)));
  relabel();
  let announced = null;
  let refused = false; // The result says why the run would not take an answer.

  function say(text, mood = "warn") {
    Object.assign(result, { textContent: text, className: `result ${mood}` });
    const over = self.sending || self.answered || Boolean(self.closed);
    node.classList.toggle("over", over);
    for (const input of node.querySelectorAll("input, textarea")) input.readOnly = over;
    for (const input of node.querySelectorAll("select, [type=checkbox]")) input.disabled = over;
  }

  function close(why) {
    self.closed = why;
    if (!(self.sending || self.answered)) say(refused ? result.textContent : `${why}.`);
  }

  async function press(action, event) {
    if (self.sending || self.answered) {
      extra.textContent = "Your further click did nothing: this takes one answer.";
    } else if (self.closed) {
      say(`${self.closed}; your ${action.noun} was not recorded.`);
    } else if (!isSteady(event.currentTarget, event)) {
      say("This button had just appeared or moved, so your click did not count. Read the card, and press again.");
    } else {
      await send(action);
      dispatchEvent(new Event("decided"));
    }
    announced?.remove();
    if (!isInView(result)) announced = announce(runId, `${result.textContent} ${extra.textContent}`, self.answered);
  }

  async function send({ noun, command, done }) {
    let given;
    [self.sending, refused, extra.textContent] = [true, false, ""];
    say("Sending…", "busy");
    try {
      given = await command();
      const answer = await give(runId, given, () => say(`Your ${noun} is stored, and not yet confirmed…`, "busy"));
      Object.assign(self, { sending: false, answered: true, typed: false });
      say(`${done()} ${answer.warning ?? ""}`.trim(), answer.warning ? "warn" : "good");
    } catch (error) {
      [self.sending, refused] = [false, error.status === 409];
      const unsure = given && !(error.status < 500);
      const cause = error.status ? error.message : "The server did not answer.";
      if (unsure) say(`${cause} Your ${noun} may have been recorded. ${self.closed && `${self.closed}.`}`);
      else say(/not recorded|^Nothing/.test(error.message) ? error.message : `Not recorded. ${error.message}`);
    }
  }

  return self;
}

function board() {
  const node = el("div", { className: "board" });
  let cards = []; // Each has the `key` of what it asks.
  const isOpen = (each) => !each.closed && !each.answered;
  const isBusy = (each) => each.sending || each.typed;

  // Drops the cards that are over. Those with text that was not sent go below the open ones.
  function tidy() {
    cards = [...cards.filter(isOpen), ...cards.filter((each) => !isOpen(each) && isBusy(each))];
    node.replaceChildren(...cards.map((each) => each.node));
  }

  function focus() {
    const first = cards.find(isOpen);
    first?.heading.focus();
    rearm();
    return Boolean(first);
  }

  // `wanted` maps each key to a function that makes its card. For a key that it lacks, `whyGone`
  // gives the reason, or "" if the card is still valid.
  async function update(run, wanted, whyGone) {
    for (const each of cards.filter(isOpen)) {
      const why = await (wanted.has(each.key) ? each.whyOutdated(run) : whyGone(each.key));
      if (why) each.close(why);
    }
    for (const [key, make] of wanted) {
      const made = !cards.some((each) => each.key === key && !each.closed) && (await make());
      if (!made) continue;
      made.onward.onclick = () => focus(tidy());
      cards.push(Object.assign(made, { key }));
      node.append(made.node);
    }
    for (const each of cards) each.onward.hidden = isOpen(each) || each.sending || !cards.some(isOpen);
  }

  return { node, update, tidy, focus, isBusy: () => cards.some(isBusy), isAnswered: () => cards.some((each) => each.answered) };
}
