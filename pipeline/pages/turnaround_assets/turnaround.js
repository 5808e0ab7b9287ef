// Draws each valve's condition as on its own page. A list may hold hundreds, so only pictures stay.

function picture(drawn, className = "") {
  return element("img", { src: drawn.toDataURL(), className, alt: "" });
}

async function drawCondition(place, condition) {
  const timeline = wholeTimeline(condition.span, DAY, { view: 0 });
  fill(place, conditionPlots(condition, timeline, canvas));
  timeline.begin();
  await canvas.draw();
  for (const view of canvas.views) {
    const holder = view.el.parentElement;
    const shown = picture(view.export("png").canvas);
    const narrow = holder.offsetWidth < 0.9 * PAPER_WIDTH;
    holder.append(shown, ...(narrow ? [picture(asOnPaper(view), "on-paper")] : []));
    holder.style.height = "";
    holder.onpointermove = holder.onpointerup = null;
  }
  canvas.clear();
}

async function drawAll(packs) {
  const places = document.querySelectorAll(".condition");
  for (const [at, pack] of packs.entries()) {
    fill(byId("progress"), `Wait before printing: drawing valve ${at + 1} of ${packs.length}.`);
    const condition = await decompressed(pack);
    if (condition.courses.length) await drawCondition(places[at], condition);
  }
  byId("progress").remove();
}

drawAll(JSON.parse(byId("data").textContent));
