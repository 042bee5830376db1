// The card on which the user confirms or declines. A click counts only for what they were shown:
// it names the card's own id, and a card that has just appeared, or has replaced another, needs a second look.
const LOOK_SECONDS = 0.8; // A double click, or one that was already on its way, falls within this.
let shownConsent = null; // The last card, until the user has answered or written.

function consentCard(run) {
  const { id, text } = run.consent;
  const changed = el("p", { className: "notice", role: "alert" }, words.consent_changed);
  const me = (shownConsent = { run: run.id, id, unread: shownConsent?.run === run.id && (shownConsent.id !== id || shownConsent.unread) });
  changed.hidden = !me.unread;
  const button = (label, verb, className) => el("button", { className, onclick: () => answer(verb) }, label);
  const card = el("section", { className: "consent panel", ariaLabel: words.consent },
    el("h2", {}, words.consent),
    el("p", { dir: "auto" }, text),
    connection.decide
      ? el("div", { className: "row" }, button(words.confirm, "approve", ""), button(words.decline, "reject", "quiet"))
      : el("p", { className: "soft" }, words.consent_in_host),
    changed);

  async function pause() {
    card.classList.add("new");
    await sleep(LOOK_SECONDS);
    card.classList.remove("new");
    draw();
  }

  async function answer(verb) {
    if (me.unread) {
      me.unread = false;
      changed.textContent = words.consent_again;
      pause();
      return draw();
    }
    const mine = conversation;
    [busy, shownConsent] = [true, null];
    warn(null);
    draw();
    try {
      await connection.decide(run, verb, id);
    } catch (error) {
      if (mine !== conversation) return;
      shownConsent ??= me;
      warn(error.status === 409 ? { message: words.consent_late, polite: true } : error);
    }
    if (mine !== conversation) return;
    busy = false;
    draw();
  }

  pause();
  return card;
}

// The consent to which a typed "yes" may be the answer, or "".
function seenConsent(run) {
  const read = shownConsent && !shownConsent.unread && !document.querySelector(".consent.new");
  return read && shownConsent.id === run?.consent?.id ? shownConsent.id : "";
}
