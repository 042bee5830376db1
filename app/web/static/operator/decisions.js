// The cards for approvals, reviews and unknown outcomes.
const itemPath = (run, id) => `operator/runs/${run.id}/pending/${encodeURIComponent(id)}`;
const lead = (text) => el("p", { className: "lead" }, inOrder(text));
const subject = (...parts) => el("div", { className: "subject" }, parts);
const forChild = (id) => el("p", { className: "soft" }, "For the child run ", el("a", { href: `#${id}` }, id));

// A card keeps the words that it was made with, since they are part of what is decided on.
function lastWords(run) {
  const { role, text } = run.last_messages.findLast((each) => each.role !== "assistant") ?? {};
  const whose = role === "parent" ? "Its parent run asked: " : "The customer wrote: ";
  return text && el("p", { className: "said" }, el("span", { className: "soft" }, whose), el("bdi", {}, text));
}

async function decisionCard(run, pending) {
  const item = await read(itemPath(run, pending.id));
  if (item.closed) return null;
  const make = pending.approver === "owner" ? consent : { approval, review, outcome }[pending.kind];
  const made = make(run, pending, item);
  return card(run.id, { ...made, parts: [item.run !== run.id && forChild(item.run), ...made.parts] });
}

const stateOf = ({ state }) => state.length > 0 && folded("The run’s state", table(valuesOf(state)));

function rejection(pending, label, done) {
  const reason = el("input", { maxLength: 10_000 });
  const command = () => ({ verb: "reject", body: { pending: pending.id, reason: reason.value } });
  return [labelled("Reason, if you reject it", reason), { noun: "rejection", label: () => label, done: () => done, command }];
}

function consent(run, pending, item) {
  const whose = el("p", { className: "soft" }, "Only the customer can confirm or decline this.");
  return { title: "Waiting for the customer’s consent", tone: "calm", parts: [subject(lead(pending.description), table(valuesOf(item.arguments))), whose] };
}

function approval(run, pending, item) {
  const [tool, changed] = [inOrder(pending.call.name), form(item.arguments)];
  const [reason, reject] = rejection(pending, "Reject: do not run it", `Rejected. ${tool} was not run.`);
  return {
    title: "Approval needed",
    parts: [
      subject(lead(pending.description), table([["tool", tool], ...valuesOf(item.arguments)])),
      item.consented && el("p", {}, "The customer has consented to this. If you correct it, they are asked again."),
      lastWords(run),
      item.arguments.length > 0 && folded("Correct the arguments", changed.node),
      stateOf(item),
      reason,
    ],
    actions: [{
      noun: "approval",
      label: () => `Approve: run ${tool}${changed.phrase()}`,
      done: () => `Approved${changed.phrase()}.`,
      command: () => ({ verb: "approve", body: { pending: pending.id, arguments: changed.changes() } }),
    }, reject],
  };
}

function review(run, pending, item) {
  const [reason, reject] = rejection(pending, "Reject: send it back", "Rejected. The work was sent back.");
  return {
    title: "Review needed",
    parts: [subject(lead(pending.description)), lastWords(run), stateOf(item), reason],
    actions: [{
      noun: "approval",
      label: () => "Approve: accept the work",
      done: () => "Approved. The work was accepted.",
      command: () => ({ verb: "approve", body: { pending: pending.id } }),
    }, reject],
  };
}

// Says, as the form is filled in, what the run would do after "It happened".
function forecaster(path, state) {
  const node = el("p", { className: "forecast", role: "status" });
  let [warnedOf, timer] = [null, 0];
  async function look() {
    const [changes, phrase] = [state.changes(), state.phrase()];
    const { goes_on, stays, text } = await (await request(`${path}/forecast`, { body: { state: changes } })).json();
    const fine = goes_on && !stays;
    if (phrase === state.phrase()) {
      Object.assign(node, { textContent: `If you record that it happened${phrase}: ${text}`, className: `forecast ${fine ? "" : "warn"}` });
      warnedOf = fine ? null : JSON.stringify(changes);
    }
    return fine;
  }
  const show = () => look().catch((error) => Object.assign(node, { textContent: error.message, className: "forecast warn" }));
  state.node.addEventListener("input", () => (clearTimeout(timer), (timer = setTimeout(show, 250))));
  show();
  // Throws if there is a warning that the operator has not had the time to see.
  async function check() {
    // If no forecast can be had, the command itself says what is wrong.
    if (warnedOf === JSON.stringify(state.changes()) || (await look().catch(() => true))) return;
    throw new Error("Read the warning above. To record it all the same, press again.");
  }
  return { node, check };
}

function outcome(run, pending, item) {
  const ended = item.ended || ENDED.includes(run.status);
  const state = form(item.ended && item.run.includes("-") ? [] : item.state); // An ended child's state cannot be changed.
  const [result, forecast] = [el("input", { maxLength: 10_000 }), forecaster(itemPath(run, pending.id), state)];
  const action = (label, done, command) => ({ noun: "answer", label, done, command });
  const resolve = (outcome, more) => ({ verb: "resolve", body: { pending: pending.id, outcome, seen: item.revision, ...more } });
  const happened = action(
    () => `It happened: record that${state.phrase()}`,
    () => `Recorded as having happened${state.phrase()}.`,
    () => forecast.check().then(() => resolve("happened", { result: result.value, state: state.changes() })));
  const again = action(() => "It did not: run it again", () => "It was set to run again, under the same key.", () => resolve("retry"));
  const leave = action(() => "It did not: record that", () => "Recorded as not having happened. It was not run again.", () => resolve("not_happened"));
  const lookedUp = pending.description.split("Whether it took effect is unknown. ")[1];

  // Unlike an approval, an outcome keeps its id when the state changes or the customer writes.
  let checked = run.position;
  async function whyOutdated({ position }) {
    if (position === checked) return "";
    const now = await read(itemPath(run, pending.id));
    checked = position;
    return now.revision > item.revision ? "The state has changed, or the customer has written, since this was shown" : "";
  }

  return {
    title: "Did this call take effect?",
    tone: "grave",
    parts: [
      el("p", {}, ended && `The ${item.run === run.id ? "" : "child "}run has ended. `, "Look its key up in the other system."),
      subject(table([
        ["tool", pending.call.name], ...valuesOf(item.arguments),
        ["error", pending.error ?? pending.description], ["idempotency key", pending.idempotency_key ?? "unknown"],
      ])),
      lookedUp && el("p", { className: "notice said" }, inOrder(lookedUp)),
      el("fieldset", {}, el("legend", {}, "If it happened, set what the call would have set"), state.node),
      !ended && folded("Add a result", labelled("Its result, for the model", result)),
      forecast.node,
    ],
    actions: item.can_retry && !ended ? [happened, again, leave] : [happened, leave],
    whyOutdated,
  };
}
