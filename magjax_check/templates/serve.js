const $ = id => document.getElementById(id);
const { limit, tooLarge } = $("drop").dataset;
const unsent = [], refused = [];
let known = { edition: 0, files: [], unused: [] }, stopped = false;

async function take(files) {
  const idle = !unsent.length;
  for (const file of files) {
    if (file.size > Number(limit)) refused.push(`${file.name}: ${tooLarge}`);
    else unsent.push(file);
  }
  show();
  while (idle && unsent.length) {
    const [file] = unsent;
    try {
      const answer = await fetch(`files?name=${encodeURIComponent(file.name)}`, { method: "POST", body: file });
      if (!answer.ok) refused.push(`${file.name}: ${await answer.text()}`);
    } catch {
      refused.push(`${file.name}: It could not be sent. If it is a folder, drop the files in it.`);
    }
    await ask();
    unsent.shift();
    show();
  }
}

async function ask() {
  try {
    const now = await (await fetch("status")).json();
    if (now.edition > known.edition) $("report").contentWindow.location.replace(`out/report.html?${now.edition}`);
    if (now.edition >= known.edition) known = now;  // answers may overtake each other
    stopped = false;
  } catch {
    stopped = true;
  }
}

function show() {
  const { files, edition, unused } = known, count = files.length + unsent.length;
  const finished = files.filter(file => !["waiting", "checking"].includes(file.state)).length;
  const busy = unsent.length || files.some(file => !["done", "failed"].includes(file.state));
  const current = files.find(file => file.state === "checking");
  const doing = current ? `Checking ${current.name}` : unsent.length ? `Receiving ${unsent[0].name}` : "Waiting";
  say($("status"), stopped ? "magjax-check has stopped." : busy ? `${doing}. ${finished} of ${count} done.` : `All done: ${count}.`);
  Object.assign(document.querySelector("progress"), { max: count || 1, value: finished });
  $("working").hidden = !count && !stopped;
  $("report").hidden = !edition;
  $("results").hidden = !edition || stopped || unsent.length > 0;  // the server cannot name files that it has not got
  const problems = [...refused, ...files.filter(file => file.error).map(file => file.error),
    ...unused.map(name => `${name} holds Content Credentials. Drop the picture of the same name too.`)];
  while ($("problems").children.length < problems.length) $("problems").append(document.createElement("li"));
  [...$("problems").children].forEach((item, index) => (index < problems.length ? say(item, problems[index]) : item.remove()));
}

function say(element, text) {  // a screen reader repeats whatever is set anew
  if (element.textContent !== text) element.textContent = text;
}

function listen(page) {
  const dragging = on => document.body.classList.toggle("dragging", on);
  page.ondragover = event => { event.preventDefault(); dragging(true); };
  page.ondragleave = () => dragging(false);
  page.ondrop = event => {
    event.preventDefault();
    dragging(false);
    if (!event.dataTransfer.files.length) refused.push("That was a link or text. Save the file first, and drop that.");
    take([...event.dataTransfer.files]);
  };
  page.onpaste = event => take([...event.clipboardData.files]);
}

listen(document);
$("report").onload = () => listen($("report").contentDocument);
$("choose").onclick = () => $("files").click();
$("files").onchange = () => { take([...$("files").files]); $("files").value = ""; };
onbeforeunload = event => { if (unsent.length) event.preventDefault(); };
(async function watch() { await ask(); show(); setTimeout(watch, 500); })();
