// A face's corners and score, from rows of time, corners and score. It moves in a line, and is hidden while it is lost.
function seenAt(rows, time) {
  const index = rows.findLastIndex(row => row[0] <= time + 0.02), now = rows[index], next = rows[index + 1];
  if (!now || time - now[0] > (next ? 0.4 : 0.25)) return null;
  const share = next ? (time - now[0]) / (next[0] - now[0]) : 0;
  return [1, 2, 3, 4].map(i => now[i] + (next ? share * (next[i] - now[i]) : 0)).concat(now[5]);
}

function shape(name, attributes, ...children) {
  const element = document.createElementNS(document.querySelector("svg").namespaceURI, name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...children);
  return element;
}

function startPlayer(card, player) {
  const video = player.querySelector("video"), screen = player.querySelector("svg");
  const sliders = card.querySelectorAll(".timeline input");
  const people = [...card.querySelectorAll("[data-boxes]")].map(({ dataset }) => ({ ...dataset, rows: JSON.parse(dataset.boxes) }));

  function outline({ id, rows, threshold }) {
    const seen = seenAt(rows, video.currentTime);
    if (!seen) return [];
    const [x, y, right, bottom, score] = seen, high = score > threshold, box = { x, y, width: right - x, height: bottom - y };
    const label = score === null ? id : `${id}: ${score.toFixed(high && score < 0.505 ? 4 : 2)}${high ? " ⚑" : ""}`;
    const text = shape("text", { x, y: bottom, dy: "1.1em" }, label);
    return shape("g", { class: high ? "box high" : "box" }, shape("rect", box), shape("rect", box), text);
  }
  function draw() {
    if (!screen.clientWidth) return;  // the card is closed
    const { width, height } = screen.viewBox.baseVal;
    screen.style.setProperty("--unit", Math.max(width / screen.clientWidth, height / screen.clientHeight));
    player.querySelector(".outlines").replaceChildren(...people.flatMap(outline));
    for (const slider of sliders) slider.value = video.currentTime;
  }
  let end = Infinity;  // of the stretch that is being played
  function goTo(time) {
    end = Infinity;
    video.currentTime = Number(time) + 0.005;  // within that frame, and not at the end of the one before
    draw();
    video.scrollIntoView({ block: "nearest" });
  }

  function play(from, to) {
    goTo(from);
    end = Number(to);
    video.play().catch(() => {});  // `onerror` says why
  }

  video.onplay = function follow() {
    if (video.currentTime >= end) video.pause();
    draw();
    if (!video.paused) requestAnimationFrame(follow);
  };
  video.onpause = () => { if (video.paused) end = Infinity; };
  video.onseeked = draw;
  new ResizeObserver(draw).observe(player);
  video.onerror = () => {
    player.querySelector(".trouble").textContent = "It cannot be played: this browser lacks H.264, or report_files is not beside this page.";
  };
  video.src = video.dataset.src;
  for (const slider of sliders) {
    slider.oninput = () => goTo(slider.value);
    // A slider moves as soon as a finger lands on it. So on a touch screen it takes no pointer, and its timeline takes taps.
    const timeline = slider.parentElement, seek = ({ target, clientX }) => {
      const { left, width } = timeline.getBoundingClientRect();
      if (target !== slider) goTo(slider.max * (clientX - left) / width);
    };
    timeline.onclick = seek;
    timeline.onpointermove = event => { if (event.pointerType === "mouse" && event.buttons === 1) seek(event); };
  }
  for (const button of card.querySelectorAll("[data-time]")) {
    const { time, end } = button.dataset;
    button.onclick = () => (end ? play(time, end) : goTo(time));
  }
  for (const figure of card.querySelectorAll(".key-frames figure")) figure.querySelector("a").href = figure.querySelector("img").src;
}
