// A run's result: gift cards, or any other workflow's output.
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

function card(gift) {
  const href = webAddress(gift.purchaseUrl);
  const link = { className: "button", href, target: "_blank", rel: "noopener noreferrer" };
  return el("li", { className: "card" },
    picture(gift),
    el("div", { className: "about" },
      el("p", { className: "soft shop" }, gift.shop.replaceAll("_", " ")),
      el("h2", { dir: "auto" }, gift.title),
      el("p", { className: "why", dir: "auto" }, gift.shortDescription),
      el("p", { className: "price" }, money(gift.price, gift.currency)),
      el("p", { className: "soft" }, gift.delivery),
      href && el("a", { ...link, ariaLabel: `${gift.callToAction}: ${gift.title}` }, gift.callToAction)));
}

function result({ output, partial }) {
  if (!config.gifts) {
    const text = typeof output === "string" ? output : JSON.stringify(output, null, 2);
    return el("pre", { className: "assistant" }, text);
  }
  const { gifts, sample } = output ?? partial;
  const caveat = "Partial results: these fit your request, but have not had their final check.";
  return el("section", { className: "results", ariaLabel: "Gifts" },
    partial && el("p", { className: "soft" }, caveat, sample && " They are sample data."),
    el("ul", { className: "cards" }, gifts.map(card)));
}
