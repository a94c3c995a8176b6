"use strict";
const slider = document.getElementById("threshold");
const stops = JSON.parse(document.getElementById("stops").textContent);
const each = (selector, visit) => document.querySelectorAll(selector).forEach(visit);

function show() {
  const stop = stops[slider.valueAsNumber];
  slider.setAttribute("aria-valuetext", stop.cut);
  document.getElementById("cut").textContent = stop.cut;
  document.getElementById("decision").textContent = stop.decision;
  each("#slider dd", (reading, i) => (reading.textContent = stop.readings[i]));
  each("#slider [data-shade]", (cell, i) => ([cell.textContent, cell.dataset.shade] = stop.cells[i]));
  each(".marker", (marker, i) => {
    const [x, y] = stop.markers[i] ?? [0, 0];
    marker.setAttribute("cx", `${x}%`);
    marker.setAttribute("cy", `${y}%`);
    marker.setAttribute("visibility", stop.markers[i] ? "visible" : "hidden");
  });
}

slider.addEventListener("input", show);
slider.disabled = false;
show();
