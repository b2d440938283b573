const $ = id => document.getElementById(id);
const cards = [...$("cards").children];
const text = (card, selector) => card.querySelector(selector)?.textContent ?? "";

// A card comes alive when it is first seen open, so that a thousand of them cost nothing.
const watcher = new IntersectionObserver(entries => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting) continue;
    watcher.unobserve(target);
    const card = target.closest(".card"), viewer = card.querySelector(".viewer"), link = card.querySelector(".original");
    if (viewer) startViewer(card, viewer);
    else startPlayer(card, card.querySelector(".player"));
    if (link && location.protocol === "file:") Object.assign(link, { href: link.dataset.href, hidden: false });
    card.dataset.alive = "";
  }
}, { rootMargin: "200%" });
function unpack(card) {  // in a long report, what is inside a card waits outside the document
  const packed = card.querySelector(":scope > template");
  packed?.replaceWith(packed.content);
}
function watch(card) {
  if (card.open) unpack(card);
  if (!card.open) card.querySelector("video")?.pause();
  else if (!("alive" in card.dataset)) watcher.observe(card);
}
for (const card of cards) {
  card.ontoggle = () => watch(card);
  if (card.open) watch(card);
}

$("tools").onsubmit = event => event.preventDefault();
$("find").oninput = $("only").onchange = () => {
  const words = $("find").value.trim().toLowerCase(), tag = $("only").value;
  for (const card of cards) {
    const found = text(card, "h2").toLowerCase().includes(words) || (words.length > 5 && card.dataset.digest.startsWith(words));
    card.hidden = !found || (tag !== "" && !card.dataset.tags.split(" ").includes(tag));
  }
  const shown = cards.filter(card => !card.hidden).length;
  $("count").textContent = shown < cards.length ? `Only ${shown} of ${cards.length} files are shown.` : "";
};
$("order").onchange = ({ target: { value } }) => {
  const key = card => (value === "name" ? text(card, "h2") : JSON.parse(card.dataset.scores)[value] ?? -1);
  const compare = value === "name" ? new Intl.Collator(undefined, { numeric: true }).compare : (a, b) => b - a;
  const keyed = cards.map(card => [key(card), card]).sort((a, b) => compare(a[0], b[0]));
  for (const [, card] of keyed) $("cards").append(card);
};

// On paper nothing can be opened.
let folded = [];
$("print").onclick = () => print();
onbeforeprint = () => {
  for (const card of cards) if (!card.hidden) unpack(card);
  folded = [...document.querySelectorAll("details:not([open], [hidden])")];
  for (const details of folded) details.open = true;
  for (const picture of document.querySelectorAll(".card:not([hidden]) [loading]")) picture.loading = "eager";
};
onafterprint = () => { for (const details of folded) details.open = false; };
