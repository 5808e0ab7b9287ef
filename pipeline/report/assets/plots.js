// What all plots share. Users' text is never given to Bokeh, which would typeset some of it.

const [INK, GREY, FAINT, BAND] = ["#1f2328", "#6f7780", "#aab0b8", "#dfe2e6"];
const AXIS_WIDTH = 58;
const field = (name) => ({ field: name });
const source = (data = {}) => new Bokeh.ColumnDataSource({ data });

function colourOf({ kind, category }) {
  const group = kind === "data" ? "data" : category || "failure";
  return getComputedStyle(document.body).getPropertyValue(`--${group}`);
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
function extent(values, margin = 0.06) {
  const known = values.filter(Number.isFinite);
  if (!known.length) return { start: 0, end: 1 };
  const low = known.reduce((a, b) => Math.min(a, b));
  const high = known.reduce((a, b) => Math.max(a, b));
  const room = (high - low) * margin || Math.abs(high) * 0.01 || 1;
  return { start: low - room, end: high + room };
}

function quantile(values, share) {
  const sorted = values.filter(Number.isFinite).sort((a, b) => a - b);
  return sorted[Math.round(share * (sorted.length - 1))];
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

/** Plots are drawn once their places are in the page, and removed when the valve is left. */
class Canvas {
  waiting = [];
  drawn = [];

  place(plot, properties = {}) {
    const holder = element("div.plot", properties);
    holder.style.height = `${plot.height}px`;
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
    await this.drawn.at(-1);
    await new Promise((painted) => setTimeout(painted));
  }

  clear() {
    for (const drawn of this.drawn.splice(0)) drawn.then((views) => views.clear());
  }
}
