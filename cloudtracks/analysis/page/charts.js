"use strict";
// Each plot's element is followed by what Bokeh needs to draw it.
async function drawPlots() {
  for (const place of document.querySelectorAll(".plot")) {
    const item = JSON.parse(place.nextElementSibling.textContent);
    const [view] = await Bokeh.embed.embed_item(item, place);
    if (place.id === "map") startMap(view.model);
  }
  document.body.dataset.drawn = "";
}

// A chart's numbers are kept as gzip in base 64.
async function download({ currentTarget: { dataset } }) {
  const packed = Uint8Array.from(atob(dataset.numbers), (letter) => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const file = new Blob([await new Response(stream).blob()], { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: dataset.name }).click();
}

document.querySelectorAll("[data-numbers]").forEach((button) => button.addEventListener("click", download));
drawPlots();
