// The cards that name no pending item: signal, resume, correct and cancel. All but the last send
// the run's `version`, so that the server refuses them if the run has changed since.

function signalCard(run, pending) {
  const name = pending.id.replace("signal-", "");
  const data = form([{ name: "Its data, as JSON (optional)", kind: "json", value: "", nullable: true }]);
  const command = () => ({
    verb: "signal",
    body: { name, data: Object.values(data.changes() ?? {})[0], seen: run.version },
    headers: { "Idempotency-Key": `operator-${run.version}` }, // Two operators send it once.
  });
  return card(run.id, {
    title: `Waiting for the signal “${name}”`,
    tone: "calm",
    parts: [el("p", {}, "Another system should send this. Send it yourself only in that system’s place."), data.node],
    actions: [{ noun: "signal", label: () => `Send the signal “${name}”`, done: () => "The signal was sent.", command }],
  });
}

async function resumeCard(run) {
  const { version, budget } = await read(`operator/runs/${run.id}/forms`);
  const limits = form(budget);
  const command = () => {
    if (budget.length && !limits.changes()) throw new Error("Raise a limit first, or the run would pause again at once.");
    return { verb: "resume", body: { budget: limits.changes(), seen: version } };
  };
  const child = run.pause.match(new RegExp(`(?<=\\(run )${run.id}[-.\\d]+(?=\\) is paused)`, "g"))?.at(-1);
  return version === run.version && card(run.id, {
    title: run.status === "paused" ? "Paused" : "Part of this run is paused",
    parts: [child && forChild(child), subject(lead(run.pause)), lastWords(run), budget.length > 0 && el("fieldset", {}, el("legend", {}, "New totals"), limits.node)],
    actions: [{ noun: "request", label: () => `Resume the run${limits.phrase()}`, done: () => `Resumed${limits.phrase()}.`, command }],
  });
}

async function correctCard(run) {
  const { version, state } = await read(`operator/runs/${run.id}/forms`);
  const [values, reason] = [form(state), el("input", { maxLength: 10_000 })];
  const command = () => {
    if (!values.changes()) throw new Error("Change a field first.");
    return { verb: "correct", body: { state: values.changes(), reason: reason.value, seen: version } };
  };
  return version === run.version && card(run.id, {
    title: "Correct the state",
    parts: [el("p", {}, "An approval is then asked for anew, and the run moves on if the new values let it."), values.node, labelled("Reason, for the record", reason)],
    actions: [{ noun: "correction", label: () => `Save the state${values.phrase()}`, done: () => `Saved${values.phrase()}.`, command }],
  });
}

const unsettled = (run) => run.pending.filter(({ kind }) => kind === "outcome");

function cancelCard(run) {
  const [reason, calls] = [el("input", { maxLength: 10_000 }), unsettled(run).map(({ call }) => inOrder(`${call.name} ${call.arguments}`))];
  const warning = calls.length
    ? `${calls.join(", ")} may have taken effect, and cancelling does not undo it. The run stays in the inbox until you resolve that.`
    : run.status === "running" && "The run is at work. If a call is cut short, its outcome will be unknown, and the run stays in the inbox.";
  return card(run.id, {
    title: "Cancel this run?",
    tone: "grave",
    parts: [el("p", {}, "It ends now, and cannot be resumed."), warning && el("p", { className: "notice subject" }, warning), labelled("Reason, for the record", reason)],
    actions: [{
      noun: "cancellation",
      label: () => "Cancel the run for good",
      done: () => "The run was cancelled.",
      command: () => ({ verb: "cancel", body: { reason: reason.value } }),
    }],
  });
}
