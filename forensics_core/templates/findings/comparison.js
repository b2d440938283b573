// The slider and the blink between a file and each of its matches.
function startComparison(card) {
  const calm = matchMedia("(prefers-reduced-motion: reduce)");
  for (const pair of card.querySelectorAll(".pair")) {
    const [wipe, slider, blink, marking, marks] = [".wipe", ".split", ".blink", ".marking", ".marks"].map(name => pair.querySelector(name));
    let timer = null;
    const show = percent => pair.style.setProperty("--split", `${(slider.value = percent)}%`);
    const swap = () => show(slider.value === "0" ? 100 : 0);
    function stop() {
      clearInterval(timer);
      timer = null;
      blink.textContent = "Blink";
    }
    // For a reader who has asked for less motion, each press swaps the pictures once.
    blink.onclick = () => {
      if (timer) return stop();
      swap();
      if (calm.matches) return;
      timer = setInterval(() => (card.open && card.isConnected && !calm.matches ? swap() : stop()), 600);
      blink.textContent = "Stop";
    };
    slider.oninput = () => { stop(); show(slider.value); };
    marking.onchange = () => { marks.hidden = !marking.checked; };
    // A finger that only lands on the picture may be about to scroll.
    wipe.onpointerdown = wipe.onpointermove = event => {
      if (event.buttons !== 1 || (event.pointerType === "touch" && event.type === "pointerdown")) return;
      const { left, width } = wipe.getBoundingClientRect();
      stop();
      show(Math.min(Math.max(100 * (event.clientX - left) / width, 0), 100));
    };
  }
}
