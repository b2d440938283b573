const $ = id => document.getElementById(id), study = $("work").dataset.study;
const names = [...document.querySelectorAll("template")].map(item => item.id);
const choices = [...$("choices").children];
let rater, sitting, place;

function recall(key) { try { return JSON.parse(localStorage.getItem(`${study}:${key}`)); } catch { return null; } }
function keep(key, value) {
  try { localStorage.setItem(`${study}:${key}`, JSON.stringify(value)); } catch { $("warning").hidden = false; }
}
function shuffled() { return names.map(name => [Math.random(), name]).sort((a, b) => a[0] - b[0]).map(pair => pair[1]); }
function own() { return `rater:${rater.toLowerCase()}`; }

function begin(name) {
  rater = name;
  keep("current", name);
  $("welcome").hidden = !!name;
  $("work").hidden = !name;
  if (!name) return;
  resume();
  keep(own(), sitting);
}
function resume() {
  sitting = recall(own()) || { order: shuffled(), answers: {} };
  show(Object.keys(sitting.answers).length);
}
function show(next) {
  place = Math.max(next, 0);
  const item = sitting.order[place];
  $("progress").textContent = item ? `${rater}: ${place + 1} of ${names.length}` : "That was the last. Save your answers and send the file back.";
  $("stage").replaceChildren(item ? $(item).content.cloneNode(true) : "");
  $("choices").hidden = !item;
  for (const button of choices) button.setAttribute("aria-pressed", button.dataset.answer === sitting.answers[item]);
}
function answer(button) {
  if (!button || place >= names.length) return;
  sitting = recall(own()) || sitting;  // another tab may have gone on
  sitting.answers[sitting.order[place]] = button.dataset.answer;
  keep(own(), sitting);
  button.blur();
  show(place + 1);
}
function save() {
  sitting = recall(own()) || sitting;  // or an older tab would save fewer answers than were given
  const name = `"${rater.replace(/^[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
  const rows = Object.entries(sitting.answers).map(pair => [study, name, ...pair].join());
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff" + ["study,rater,item,answer", ...rows, ""].join("\r\n")], { type: "text/csv" }));
  const part = rows.length < names.length ? `-only-${rows.length}-of-${names.length}` : "";  // never a full file's name
  link.download = `ratings-${rater.replace(/[^\p{L}\p{N}]+/gu, "_")}${part}.csv`;
  link.click();
}

document.querySelector("form").onsubmit = event => { event.preventDefault(); begin($("rater").value.trim()); };
// The second click of a double click falls on a question that nobody has seen.
for (const button of choices) button.onclick = event => { if (event.detail < 2) answer(button); };
$("back").onclick = () => show(place - 1);
onstorage = event => { if (rater && event.key === `${study}:${own()}`) resume(); };  // another tab has answered
$("save").onclick = save;
$("leave").onclick = () => { $("rater").value = ""; begin(null); };
document.onkeydown = event => {
  if (!rater || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Backspace") show(place - 1);
  else answer(choices.find(button => button.dataset.key.toLowerCase() === event.key.toLowerCase()));
};
begin(recall("current"));
