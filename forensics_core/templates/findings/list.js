const $ = id => document.getElementById(id);
const cards = () => [...$("cards").children];
const nameOf = card => card.querySelector("h2").textContent;

// A card comes alive when it is first seen open, so that a thousand of them cost nothing.
const watcher = new IntersectionObserver(entries => {
  for (const { target, isIntersecting } of entries) if (isIntersecting) start(target);
}, { rootMargin: "200%" });
function unpack(card) {  // in a long report, what is inside a card waits outside the document
  const packed = card.querySelector(":scope > template");
  packed?.replaceWith(packed.content);
}
function start(card) {
  watcher.unobserve(card);
  if ("alive" in card.dataset) return;
  unpack(card);
  const viewer = card.querySelector(".viewer"), link = card.querySelector(".original");
  if (viewer) startViewer(card, viewer);
  else startPlayer(card, card.querySelector(".player"));
  startComparison(card);
  if (link && location.protocol === "file:") Object.assign(link, { href: link.dataset.href, hidden: false });
  card.dataset.alive = "";
}
function watch(card) {
  card.ontoggle = () => watch(card);
  if (card.open) unpack(card);
  if (!card.open) card.querySelector("video")?.pause();
  else if (!("alive" in card.dataset)) watcher.observe(card);
}
cards().forEach(watch);

$("cards").onclick = event => {
  const card = event.target.closest(".card");
  if (event.target.closest(".print-file")) printAlone(card);
  if (event.target.closest(".play-first")) {
    event.preventDefault();
    card.open = true;
    start(card);
    const stretch = card.querySelector("[data-end]");
    stretch.focus({ preventScroll: true });
    stretch.click();
  }
};

// Unicode takes most accents off their letters. These letters it leaves whole.
const PLAIN = { ø: "o", ł: "l", đ: "d", ð: "d", ħ: "h", ı: "i", ß: "ss", æ: "ae", œ: "oe", ς: "σ" };
const plain = text => [...text.normalize("NFKD").toLowerCase().replace(/\p{M}/gu, "")].map(letter => PLAIN[letter] ?? letter).join("");
function filter() {
  const words = plain($("find").value.trim()), tag = $("only").value, all = cards();
  for (const card of all) {
    const found = !words || plain(nameOf(card)).includes(words) || (words.length > 5 && card.dataset.digest.startsWith(words));
    card.hidden = !found || (tag !== "" && !card.dataset.tags.split(" ").includes(tag));
  }
  const shown = all.filter(card => !card.hidden).length;
  $("count").textContent = shown < all.length ? `Only ${shown} of ${all.length} files are shown.` : "";
}

// Compares two cards in the order that the reader chose. A file's own word outweighs any score.
const byName = new Intl.Collator(undefined, { numeric: true }).compare;
function compare(one, other) {
  const order = $("order").value;
  if (order === "name") return byName(nameOf(one), nameOf(other));
  const weight = ({ dataset }) => {
    const scores = JSON.parse(dataset.scores), tags = dataset.tags.split(" ");
    if (order) return scores[order] ?? -1;
    return 8 * tags.includes("by-provenance") + 4 * tags.includes("flagged") + Math.max(-1, ...Object.values(scores).map(score => score ?? -1));
  };
  return weight(other) - weight(one);
}
$("tools").onsubmit = event => event.preventDefault();
$("find").oninput = $("only").onchange = filter;
$("order").onchange = () => $("cards").append(...cards().sort(compare));

// A browser prints the title on every sheet, and on paper nothing can be opened.
let folded = [], alone = null;
function printAlone(card) {
  alone?.card.classList.remove("alone");
  alone = { card, title: alone?.title ?? document.title };
  card.classList.add("alone");
  document.title = nameOf(card);
  print();
}
function showAll() {
  alone?.card.classList.remove("alone");
  if (alone) document.title = alone.title;
  alone = null;
}
$("print").onclick = () => { showAll(); print(); };
onbeforeprint = () => {
  const printed = alone ? [alone.card] : cards().filter(card => !card.hidden);
  printed.forEach(unpack);
  const all = [...document.querySelectorAll("details:not([open], [hidden])")];
  folded.push(...all.filter(details => !details.closest(".card") || printed.includes(details.closest(".card"))));
  for (const details of folded) details.open = true;
  for (const card of printed) for (const picture of card.querySelectorAll("[loading]")) picture.loading = "eager";
};
onafterprint = () => {
  for (const details of folded.splice(0)) details.open = false;
  showAll();
};
