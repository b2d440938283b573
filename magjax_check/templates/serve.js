const { limit, tooLarge } = $("drop").dataset;
const LITTER = /^(\._|(\.ds_store|__macosx|(eh)?thumbs\.db|desktop\.ini)(:|$))/i;
const STATES = { sending: "Sending…", waiting: "Waiting", checking: "Checking…", done: "Done", failed: "Not checked", "passed over": "Passed over" };
const unsent = [];  // each has a `file`, and the `name`, `role` and `state` of a file that the server has
const rows = new Map(), shown = new Map();  // the list's rows and the cards, by a file's number
let known = { edition: 0, name: "", title: "", files: [] }, trouble = "", sending = false, fetching = false, tickets = 0;

function say(element, text) {  // a screen reader repeats whatever is set anew
  if (element.textContent !== text) element.textContent = text;
}

function complain(text) {
  if ($("problems").lastChild?.textContent === text) return;
  keepingPlace(() => $("problems").append(Object.assign(document.createElement("li"), { textContent: text })));
}

// Makes a change, and scrolls so that the card that is being read stays where it is.
function keepingPlace(change) {
  const topOf = element => element.getBoundingClientRect().top;
  const inView = card => !card.hidden && topOf(card) < innerHeight && card.getBoundingClientRect().bottom > 0;
  const reading = scrollY > 0 && $("case").getBoundingClientRect().bottom < innerHeight / 2;
  const seen = reading ? [...shown].filter(([, card]) => inView(card)) : [];
  const places = seen.map(([number, card]) => ({ number, top: topOf(card), open: card.open })).sort((a, b) => b.open - a.open || a.top - b.top);
  change();
  const place = places.find(({ number }) => shown.has(number));
  if (place) scrollBy(0, topOf(shown.get(place.number)) - place.top);
}

async function send(path, options) {
  const answer = await fetch(path, options).catch(() => { throw new Error("It could not be sent."); });
  if (!answer.ok) throw new Error(await answer.text());
  return answer;
}

// `files` holds pairs of a name, with its folders, and a file.
async function take(files, role) {
  for (const [name, file] of files) {
    if (file.size > Number(limit)) complain(`${name}: ${tooLarge}`);
    else unsent.push({ number: --tickets, name, file, role, state: "sending", stop: new AbortController() });
  }
  show();
  if (sending) return;
  sending = true;
  while (unsent.length) {
    const [next] = unsent, query = new URLSearchParams({ name: next.name, role: next.role, modified: next.file.lastModified });
    try {
      const answer = await send(`files?${query}`, { method: "POST", body: next.file, signal: next.stop.signal });
      const { number } = await answer.json();
      if (!next.unwanted) await ask();
      if (next.unwanted) await send(`files/${number}`, { method: "DELETE" });
    } catch (error) {
      if (!next.unwanted) complain(`${next.name}: ${error.message}`);
    }
    unsent.shift();
    show();
  }
  sending = false;
}

// Returns whether something in a folder is taken. As in the command, what is hidden is not.
function isWanted(path) {
  const parts = path.split("/"), index = parts.findIndex((part, i) => i > 0 && (LITTER.test(part) || part.startsWith(".")));
  if (index > 0 && !LITTER.test(parts[index])) complain(`${parts.slice(0, index + 1).join("/")} is hidden, and was left out. Drop it by itself to have it checked.`);
  return index < 0;
}

async function walk(entry, folder = "") {
  const path = folder + entry.name, found = [];
  try {
    if (entry.isFile) return [[path, await new Promise((done, fail) => entry.file(done, fail))]];
    const reader = entry.createReader(), children = [];
    for (let batch; (batch = await new Promise((done, fail) => reader.readEntries(done, fail))).length;) children.push(...batch);  // 100 at a time
    children.sort((a, b) => byName(a.name, b.name));
    for (const child of children) if (isWanted(`${path}/${child.name}`)) found.push(await walk(child, `${path}/`));
    if (!folder && !found.flat().length) complain(`${path} holds no files.`);
  } catch {
    complain(`${path} could not be read.`);
  }
  return found.flat();
}

async function remove(files) {
  for (const file of files.filter(file => file.file)) {
    file.unwanted = true;
    // A small file may have arrived already, so it is removed once its number is known.
    if (file !== unsent[0]) unsent.splice(unsent.indexOf(file), 1);
    else if (file.file.size > 10 ** 8) file.stop.abort();
  }
  for (const { number, name } of files.filter(file => !file.file)) {
    await send(`files/${number}`, { method: "DELETE" }).catch(error => complain(`${name} was not removed. ${error.message}`));
  }
  await ask();
  show();
}

// Asks the server for the state of the case, and returns whether it has changed.
async function ask() {
  const before = [known, trouble];
  try {
    const answer = await fetch(`status?known=${known.edition}`);
    trouble = answer.ok ? "" : await answer.text();
    const now = answer.status === 200 ? await answer.json() : known;
    if (now.edition > known.edition) known = now;  // answers may overtake each other
  } catch {
    trouble = "magjax-check has stopped.";
  }
  return known !== before[0] || trouble !== before[1];
}

function show() {
  const files = [...known.files, ...unsent.filter(file => !file.unwanted)];
  keepingPlace(() => {
    const cardsDue = new Set(known.files.filter(file => file.card).map(file => file.number));
    for (const [number, card] of shown) if (!cardsDue.has(number)) { card.remove(); shown.delete(number); }
    showList(files);
    showGroups(files);
    showState(files);
    filter();
  });
  fetchCards();
}

function showList(files) {
  const numbers = new Set(files.map(file => file.number));
  for (const [number, row] of rows) if (!numbers.has(number)) { row.remove(); rows.delete(number); }
  let last = null;
  for (const file of files) {
    if (!rows.has(file.number)) {
      const row = $("row").content.firstChild.cloneNode(true);
      row.querySelector(".name").textContent = file.name;
      row.querySelector(".name").onclick = event => { event.preventDefault(); reveal(shown.get(file.number)); };
      row.querySelector("button").ariaLabel = `Remove ${file.name}`;
      // The second click of a double click would land on the next row.
      row.querySelector("button").onclick = event => event.detail < 2 && remove([file]);
      if (last) last.after(row);
      else $("list").prepend(row);
      rows.set(file.number, row);
    }
    const row = last = rows.get(file.number), card = shown.get(file.number);
    const verdict = card && ["done", "failed"].includes(file.state) ? card.querySelector(".badge").textContent : "";
    const role = { original: "Original", credentials: "Credentials" }[file.role];
    say(row.querySelector(".state"), verdict || (!role ? STATES[file.state] : file.state === "done" ? role : `${role}: ${file.state === "failed" ? "not used" : STATES[file.state].toLowerCase()}`));
    say(row.querySelector(".why"), file.error ?? "");
    row.querySelector(".state").classList.toggle("flagged", Boolean(verdict && card.querySelector(".badge").matches(".flagged")));
    if (card) row.querySelector(".name").href = `#f${file.number}`;
    else row.querySelector(".name").removeAttribute("href");
  }
}

function reveal(card) {
  if (!card) return;
  if (card.hidden) { $("find").value = $("only").value = ""; filter(); }
  card.open = true;
  unpack(card);
  card.scrollIntoView();
  card.querySelector("summary").focus({ preventScroll: true });
}

// A folder, a ZIP or a PDF that was dropped by mistake goes with one click.
const groupOf = file => (file.name.includes("/") ? `${file.role === "original" ? "the originals" : "all"} in ${file.name.split("/")[0]}` : "");
function showGroups(files) {
  const groups = [...new Set(files.map(groupOf))].filter(Boolean);
  if (groups.join("/") === [...$("groups").children].map(button => button.value).join("/")) return;
  $("groups").replaceChildren(...groups.map(group => Object.assign(document.createElement("button"), {
    value: group,
    textContent: `Remove ${group}`,
    onclick: event => event.detail < 2 && remove([...known.files, ...unsent].filter(file => !file.unwanted && groupOf(file) === group)),
  })));
}

function showState(files) {
  const isOpen = file => ["sending", "waiting", "checking"].includes(file.state) || (file.card && shown.get(file.number)?.dataset.edition !== file.card);
  const open = files.filter(isOpen), current = files.find(file => file.state === "checking");
  const doing = current ? `Checking ${current.name}` : unsent.length ? `Receiving ${unsent[0].name}` : "Working";
  const done = files.length - open.length, flagged = cards().filter(card => card.dataset.tags.startsWith("flagged")).length;
  say($("status"), trouble || (open.length ? `${doing}. ${done} of ${files.length} done.` : `All done: ${files.length}.`));
  const failed = files.filter(file => file.state === "failed" && !file.card).length;  // their rows may be scrolled out of sight
  say($("total"), [shown.size && `${flagged} of ${shown.size} flagged.`, failed && `${failed} could not be read.`].filter(Boolean).join(" "));
  say($("toast"), $("status").textContent);
  Object.assign(document.querySelector("progress"), { max: files.length || 1, value: done });
  $("toast").hidden = !open.length && !trouble;
  $("case").hidden = !files.length && !known.name && !trouble;
  if (files.length) $("cases").hidden = true;
  $("tools").hidden = shown.size < 2 && !$("find").value && !$("only").value;
  $("results").hidden = !shown.size || trouble || unsent.length > 0;  // the server cannot name files that it has not got
  $("name").placeholder = known.title;
  if (document.activeElement !== $("name")) $("name").value = known.name;
  if (!alone) document.title = known.title || document.querySelector("h1").textContent;
}

// Fetches each card that is new or has changed, and touches no other.
async function fetchCards() {
  if (fetching) return;
  fetching = true;
  try {
    for (let file; (file = known.files.find(each => each.card && shown.get(each.number)?.dataset.edition !== each.card));) {
      const holder = document.createElement("template");
      holder.innerHTML = await (await send(`files/${file.number}`)).text();
      const card = document.adoptNode(holder.content.firstElementChild), old = shown.get(file.number);
      if (!known.files.some(each => each.number === file.number && each.card)) continue;
      card.dataset.edition = file.card;
      card.open = old ? old.open : known.files.filter(each => each.role === "file").length + unsent.length <= 3;
      const video = old?.querySelector("video"), [time, playing] = [video?.currentTime, video && !video.paused];
      keepingPlace(() => {
        if (old) old.replaceWith(card);
        else $("cards").insertBefore(card, cards().find(other => compare(card, other) < 0) ?? null);
        shown.set(file.number, card);
        watch(card);
      });
      if (time) {  // a comparison has come while the video was being watched
        start(card);
        Object.assign(card.querySelector("video"), { currentTime: time, autoplay: playing });
      }
      show();
    }
  } catch {
    // The file was removed meanwhile, or the server has stopped. The next status says which.
  }
  fetching = false;
}

const roleAt = event => (event.target.closest?.("#drop-originals") ? "original" : "file");
let draggingOurOwn = false;  // a picture of the report
document.ondragstart = () => { draggingOurOwn = true; };
document.ondragend = () => { draggingOurOwn = false; };
document.ondragover = event => { event.preventDefault(); if (!draggingOurOwn) document.body.dataset.dragging = roleAt(event); };
document.ondragleave = () => delete document.body.dataset.dragging;
document.ondrop = async event => {
  event.preventDefault();
  delete document.body.dataset.dragging;
  if (draggingOurOwn) return;
  // The items are gone once this handler waits.
  const items = [...event.dataTransfer.items].filter(item => item.kind === "file").map(item => [item.webkitGetAsEntry(), item.getAsFile()]);
  if (!items.length) complain("That was a link or text. Save the file first, and drop that.");
  for (const [entry, file] of items) take(entry?.isDirectory ? await walk(entry) : [[file.name, file]], roleAt(event));
};
document.onpaste = event => take([...event.clipboardData.files].map(file => [file.name, file]), "file");
for (const button of document.querySelectorAll("[data-choose]")) button.onclick = () => $(button.dataset.choose).click();
for (const input of document.querySelectorAll("[data-role]")) {
  input.onchange = () => {
    const files = [...input.files].map(file => [file.webkitRelativePath || file.name, file]);
    take(files.filter(([name]) => isWanted(name)).sort(([a], [b]) => byName(a, b)), input.dataset.role);
    input.value = "";
  };
}
$("naming").onsubmit = event => { event.preventDefault(); $("name").blur(); };
$("name").onchange = () => {
  known.name = $("name").value;
  send(`name?${new URLSearchParams({ name: known.name })}`, { method: "POST", keepalive: true }).catch(error => complain(`The name was not saved. ${error.message}`));
};
$("delete").onclick = () => {
  if (!confirm("Delete this case for good, with its copies of your files and all findings?")) return;
  unsent.splice(0).forEach(file => file.stop.abort());
  send("./", { method: "DELETE" }).then(() => location.replace("/"), error => complain(`The case was not deleted. ${error.message}`));
};
onbeforeunload = event => { if (unsent.length) event.preventDefault(); };
(async function poll() { if (await ask()) show(); else fetchCards(); setTimeout(poll, 300); })();
