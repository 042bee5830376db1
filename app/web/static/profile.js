// The form writes an ordinary message, so a form and a chat start the same run.
function profileMessage() {
  const form = Object.fromEntries([...new FormData($("profile"))].map(([k, v]) => [k, v.trim()]));
  return [
    `A gift for ${form.who.replace(/^My\b/, "my")}${form.age && `, aged ${form.age}`}.`,
    `Interests: ${form.likes}.`,
    form.occasion && `Occasion: ${form.occasion}.`,
    `Budget: ${form.budget}.`,
  ].filter(Boolean).join(" ");
}

function checkProfile() {
  const names = { who: "who it is for", likes: "an interest", budget: "a budget", age: "a valid age" };
  const missing = [...$("profile").querySelectorAll("input:invalid")].map((input) => names[input.name]);
  $("find").disabled = missing.length > 0;
  $("missing").textContent = missing.length ? `Still needed: ${missing.join(", ")}.` : "";
}
