// The address of a photo at full size, which is in the page or in a script beside it.
function fullSize(source) {
  if (source.startsWith("data:")) return Promise.resolve(source);
  return new Promise((done, fail) => {
    const script = Object.assign(document.createElement("script"), { src: source, onerror: fail });
    script.onload = () => { done(script.picture); script.remove(); };
    document.head.append(script);
  });
}

function startViewer(card, viewer) {
  const find = selector => viewer.querySelector(selector), stage = find(".stage"), trouble = find(".trouble");
  const full = fullSize(viewer.dataset.full), made = {};
  const onlySmall = why => () => { trouble.textContent = `Only a small copy is shown: ${why}.`; };
  full.then(src => Object.assign(new Image(), {
    src,
    onload: () => document.getElementById(viewer.dataset.picture).setAttribute("href", src),
    onerror: onlySmall("this browser cannot decode the original"),
  }), onlySmall("the folder report_files is not beside this page"));

  async function choose(view) {
    for (const part of viewer.querySelectorAll("[data-view]")) part.toggleAttribute("hidden", part.dataset.view !== view);
    find(".computed").removeAttribute("href");
    if (!Object.hasOwn(VIEWS, view)) return;
    trouble.textContent = "Working…";
    try {
      const address = await (made[view] ??= full.then(photo => computed(view, photo)));
      if (find(".views :checked").value === view) find(".computed").setAttribute("href", address);
      trouble.textContent = "";
    } catch {
      trouble.textContent = "This view could not be made: the photo is too large for the browser, or report_files is missing.";
    }
  }
  find(".views").onchange = event => choose(event.target.value);
  find(".strength")?.addEventListener("input", event => stage.style.setProperty("--strength", event.target.value));

  const look = startZoom(viewer, stage);
  for (const button of card.querySelectorAll("[data-region]")) {
    button.onclick = () => { look(...button.dataset.region.split(" ").map(Number)); stage.scrollIntoView({ block: "nearest" }); };
  }
}

// Returns a function that brings a region into view.
function startZoom(viewer, stage) {
  const { width, height } = stage.viewBox.baseVal;
  let x = width / 2, y = height / 2, zoom = 1, printing = false;
  const fit = () => Math.min(stage.clientWidth / width, stage.clientHeight / height);  // screen pixels for one of the photo's
  const within = (value, low, high) => Math.min(Math.max(value, low), high);

  function draw() {
    if (!fit() || printing) return;  // the card is closed, or on paper
    zoom = within(zoom, Math.min(1, 1 / fit()), Math.max(4, 32 / fit()));
    const scale = zoom * fit(), reach = (side, screen) => Math.min(side, screen / scale) / 2;
    const across = reach(width, stage.clientWidth), down = reach(height, stage.clientHeight);
    [x, y] = [within(x, across, width - across), within(y, down, height - down)];
    stage.setAttribute("viewBox", [x - width / zoom / 2, y - height / zoom / 2, width / zoom, height / zoom].join(" "));
    stage.style.setProperty("--unit", 1 / scale);
    stage.classList.toggle("zoomed", zoom > 1);
    stage.classList.toggle("coarse", zoom > 1 && scale >= 3);
    viewer.querySelector("output").textContent = `${Math.round(100 * scale)}%`;
  }
  function magnify(factor, event) {
    const at = event ? new DOMPoint(event.clientX, event.clientY).matrixTransform(stage.getScreenCTM().inverse()) : { x, y };
    factor = Math.min(factor, Math.max(4, 32 / fit()) / zoom);
    [x, y, zoom] = [at.x + (x - at.x) / factor, at.y + (y - at.y) / factor, zoom * factor];
    draw();
  }
  function move(right, down) {
    [x, y] = [x + right / (zoom * fit()), y + down / (zoom * fit())];
    draw();
  }

  const steps = { in: () => magnify(1.5), out: () => magnify(1 / 1.5), fit: () => magnify(1 / zoom), pixels: () => magnify(1 / fit() / zoom) };
  const keys = {
    "+": steps.in, "=": steps.in, "-": steps.out, 0: steps.fit, 1: steps.pixels,
    ArrowLeft: () => move(-60, 0), ArrowRight: () => move(60, 0), ArrowUp: () => move(0, -60), ArrowDown: () => move(0, 60),
  };
  for (const button of viewer.querySelectorAll("[data-zoom]")) button.onclick = steps[button.dataset.zoom];
  stage.onkeydown = event => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  };
  stage.ondblclick = event => magnify(2, event);
  stage.addEventListener("wheel", event => {
    if (!event.ctrlKey && document.activeElement !== stage) return;  // the page must still scroll past it
    event.preventDefault();
    magnify(2 ** (-event.deltaY / 300), event);
  }, { passive: false });
  let held;
  stage.onpointerdown = event => { stage.setPointerCapture(event.pointerId); held = event; };
  stage.onpointermove = event => {
    if (!stage.hasPointerCapture(event.pointerId) || held.pointerId !== event.pointerId) return;
    move(held.clientX - event.clientX, held.clientY - event.clientY);
    held = event;
  };
  new ResizeObserver(draw).observe(viewer);

  // On paper a crop would pass for the whole photo.
  function forPrint(on) {
    printing = on;
    stage.setAttribute("viewBox", `0 0 ${width} ${height}`);
    stage.style.setProperty("--unit", Math.max(width, height) / 550);
    stage.classList.remove("zoomed", "coarse");
    draw();
  }
  addEventListener("beforeprint", () => forPrint(true));
  addEventListener("afterprint", () => forPrint(false));
  matchMedia("print").addEventListener("change", event => forPrint(event.matches));

  return (left, top, side) => {
    [x, y, zoom] = [left + side / 2, top + side / 2, Math.min(stage.clientWidth, stage.clientHeight) / side / fit()];
    draw();
  };
}
