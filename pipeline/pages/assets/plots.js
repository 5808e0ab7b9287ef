// What all plots share. Users' text is never given to Bokeh, which would typeset some of it.

const [INK, GREY, FAINT, BAND] = ["#1f2328", "#6f7780", "#aab0b8", "#dfe2e6"];
const DASHED = { color: GREY, line_dash: "7 3", line_width: 1.3 };
const AXIS_WIDTH = 58;
const PAPER_WIDTH = 690; // pixels within the margins of an upright A4 or Letter page
const field = (name) => ({ field: name });
const source = (data = {}) => new Bokeh.ColumnDataSource({ data });

const significant = (value, digits) =>
  value.toLocaleString("en", { maximumSignificantDigits: digits, useGrouping: false });
const figure = (value, digits = 4) => (Number.isFinite(value) ? significant(value, digits) : "–");

function colourOf({ kind, category }) {
  const group = kind === "failure" ? category || "failure" : kind;
  return getComputedStyle(document.body).getPropertyValue(`--${group}`);
}

function decompressed(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

/** Undo the packing of every column of a series. */
function unpacked(series) {
  const column = ({ step, changes }) => {
    let total = 0;
    return changes.map((change) => (change === null ? NaN : (total += change) * step));
  };
  const packed = Object.entries(series).filter(([, one]) => one.changes);
  return Object.fromEntries(packed.map(([name, one]) => [name, column(one)]));
}

/** The range that holds the values, with a margin. */
function extent(values, margin = 0.06, least = 0) {
  const known = values.filter(Number.isFinite);
  if (!known.length) return { start: 0, end: 1 };
  const low = known.reduce((a, b) => Math.min(a, b));
  const high = known.reduce((a, b) => Math.max(a, b));
  const room = Math.max((high - low) * margin, least) || Math.abs(high) * 0.01 || 1;
  return { start: low - room, end: high + room };
}

function quantile(values, share) {
  const sorted = values.filter(Number.isFinite).sort((a, b) => a - b);
  return sorted[Math.round(share * (sorted.length - 1))];
}

/** Outline the area between two columns, in one piece for each unbroken run. */
function areas(time, lower, upper) {
  const [xs, ys] = [[], []];
  let from = 0;
  for (let at = 0; at <= time.length; at++) {
    if (Number.isFinite(lower[at] + upper[at])) continue;
    if (at > from) {
      xs.push([...time.slice(from, at), ...time.slice(from, at).reverse()]);
      ys.push([...lower.slice(from, at), ...upper.slice(from, at).reverse()]);
    }
    from = at + 1;
  }
  return { xs, ys };
}

function newPlot(settings) {
  const plot = Bokeh.Plotting.figure({
    sizing_mode: "stretch_width",
    tools: [],
    toolbar_location: null,
    background_fill_color: "#fff",
    border_fill_color: null,
    outline_line_color: "#d0d3d7",
    min_border_left: AXIS_WIDTH,
    ...settings,
  });
  for (const axis of [...plot.xaxes, ...plot.yaxes]) {
    axis.setv({
      axis_line_color: null,
      minor_tick_line_color: null,
      major_tick_line_color: FAINT,
      major_tick_in: 0,
      major_label_text_color: "#596069",
    });
    if (axis.formatter instanceof Bokeh.BasicTickFormatter) axis.formatter.use_scientific = false;
  }
  for (const grid of [...plot.xgrids, ...plot.ygrids]) grid.grid_line_color = "#eceef0";
  return plot;
}

/** Drag to zoom, Ctrl and the wheel to zoom, and a double click to go back. */
function zoomable(plot, dimensions, reset) {
  const wheel = new Bokeh.WheelZoomTool({ dimensions, modifiers: { ctrl: true } });
  plot.add_tools(new Bokeh.BoxZoomTool({ dimensions }), wheel);
  plot.toolbar.active_scroll = wheel;
  return { ondblclick: reset };
}

function asOnPaper(view) {
  const holder = view.el.parentElement;
  const resize = (width) => ((holder.style.width = width), view.after_resize(), view.repaint());
  resize(`${holder.closest(".grid") ? PAPER_WIDTH / 2 - 20 : PAPER_WIDTH}px`);
  const copy = view.export("png").canvas;
  resize("");
  return copy;
}

/** A browser prints without letting plots follow the paper's width, so each gives it a picture. */
function copyForPaper(view) {
  const holder = view.el.parentElement;
  if (!holder?.offsetParent) return;
  const copy = asOnPaper(view);
  copy.className = "on-paper";
  copy.removeAttribute("style");
  holder.querySelector(".on-paper")?.remove();
  holder.append(copy);
}

/** Plots are drawn once their places are in the page, and removed when the valve is left. */
class Canvas {
  waiting = [];
  drawn = [];
  views = [];

  constructor() {
    addEventListener("beforeprint", () => this.views.forEach(copyForPaper));
    addEventListener("afterprint", () => {
      for (const copy of document.querySelectorAll("canvas.on-paper")) copy.remove();
    });
  }

  place(plot, properties = {}) {
    const holder = element("div.plot", properties);
    holder.style.height = `${plot.height}px`;
    // A finger scrolls the page, so the zoom tools must not see it.
    const hide = (event) => event.pointerType === "touch" && event.stopPropagation();
    holder.addEventListener("pointerdown", hide, true);
    this.waiting.push([plot, holder]);
    return holder;
  }

  async draw() {
    const [plots, placed] = [new Bokeh.Document(), this.waiting.splice(0)];
    for (const [plot] of placed) plots.add_root(plot);
    this.drawn.push(
      Bokeh.embed.add_document_standalone(
        plots,
        document.body,
        placed.map(([, holder]) => holder),
      ),
    );
    const drawn = this.drawn.at(-1);
    const roots = (await drawn).roots.filter((view) => view.model instanceof Bokeh.Plot);
    for (const view of roots) view.canvas_view.events_el.style.touchAction = "auto";
    if (this.drawn.includes(drawn)) this.views.push(...roots);
    await new Promise((painted) => setTimeout(painted));
  }

  clear() {
    this.views = [];
    for (const drawn of this.drawn.splice(0)) drawn.then((views) => views.clear());
  }
}

const canvas = new Canvas();
