// A run's result: gift cards, or any other workflow's output.
const { words } = config;

function webAddress(text) {
  return /^https?:\/\//i.test(text) && URL.canParse(text) ? text : "";
}

function money(amount, currency) {
  return new Intl.NumberFormat(undefined, { style: "currency", currency }).format(amount);
}

// The placeholder lies under the image, which is shown only once it has loaded.
function picture(gift) {
  const src = webAddress(gift.imageUrl);
  const image = src && el("img", { alt: "", referrerPolicy: "no-referrer", src });
  if (image) {
    image.onload = () => image.classList.add("loaded");
    image.onerror = () => image.remove();
  }
  return el("div", { className: "picture" }, $("placeholder").content.cloneNode(true), image);
}

function buyLink(gift, run) {
  const href = webAddress(gift.purchaseUrl);
  const text = words.buy || gift.callToAction;
  const count = ({ button }) => void (button < 2 && connection.clicked?.(run, gift)); // Left or middle.
  const link = { className: "button", href, target: "_blank", rel: "noopener noreferrer" };
  return href && el("a", { ...link, ariaLabel: `${text}: ${gift.title}`, onclick: count, onauxclick: count }, text);
}

function feedback(gift, type) {
  const text = `${words[type]}: ${gift.title}`;
  const onclick = () => say({ action: { type, card: gift.id }, text });
  return el("button", { className: "quiet", ariaLabel: text, onclick }, words[type]);
}

function card(gift, run) {
  // A name that the owner gave stays as it is. One from a file's name is tidied.
  const shop = config.shop ? el("p", { className: "soft" }, gift.shop)
    : el("p", { className: "soft shop" }, gift.shop.replaceAll("_", " "));
  return el("li", { className: "card" },
    picture(gift),
    el("div", { className: "about" },
      shop,
      el("h2", { dir: "auto" }, gift.title),
      el("p", { className: "why", dir: "auto" }, gift.shortDescription),
      el("p", { className: "price" }, money(gift.price, gift.currency)),
      el("p", { className: "soft" }, gift.delivery),
      buyLink(gift, run),
      el("div", { className: "feedback" }, feedback(gift, "more_like"), feedback(gift, "not_this"))));
}

// A turn such as an answer to a question has a message, and no cards.
function hasResult({ output, partial }) {
  return config.gifts ? Boolean((output ?? partial)?.gifts.length) : output !== null;
}

function result(run) {
  const { output, partial } = run;
  if (!config.gifts) {
    const text = typeof output === "string" ? output : JSON.stringify(output, null, 2);
    return el("pre", { className: "assistant" }, text);
  }
  const { gifts, sample } = output ?? partial;
  return el("section", { className: "results", ariaLabel: words.gifts },
    partial && el("p", { className: "soft" }, words.partial, sample && ` ${words.sample}`),
    el("ul", { className: "cards" }, gifts.map((gift) => card(gift, run))));
}
