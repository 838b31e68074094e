"use strict";
{
  const find = (selector) => document.querySelector(selector);
  const all = (selector) => [...document.querySelectorAll(selector)];
  const { models, lead } = JSON.parse(find("#stops").textContent);
  const slider = find("#threshold");
  const picker = find("#model");
  const prices = [find("#cost-fp"), find("#cost-fn")];
  const hasOwnPrices = () => prices.every((price) => price.value === price.defaultValue);

  const cost = (model, stop) => {
    if (prices.some((price) => !price.validity.valid)) return "enter costs of 0 or more";
    const [falseAlarm, miss] = prices.map((price) => price.valueAsNumber);
    const [falseAlarms, misses] = model.errors[stop];
    let total = falseAlarm * falseAlarms + miss * misses;
    // Costs that differ by row are known only under the report's own rule.
    const isOwnRule = stop === model.home && hasOwnPrices();
    if (Number.isNaN(total) && isOwnRule) total = model.homeCost ?? NaN;
    if (Number.isNaN(total)) return "enter both costs";
    const digits = total >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
    return total.toLocaleString("en", digits);
  };

  const show = () => {
    const model = models[picker.selectedIndex];
    const stop = slider.valueAsNumber;
    const text = model.text[stop];
    for (const place of all("[data-show]")) place.textContent = text[place.dataset.show];
    for (const chart of all("[data-chart]")) {
      const marker = chart.querySelector(".marker");
      const mark = model.marks[chart.dataset.chart]?.[stop];
      marker.hidden = !mark;
      const [left, top, height] = mark ?? [0, 0, 0];
      marker.classList.toggle("line", height > 0);
      Object.assign(marker.style, { left: `${left}%`, top: `${top}%`, height: height ? `${height}%` : "" });
    }
    find("#cost").textContent = cost(model, stop);
    find("#adopt").hidden = stop === model.home;
    find("#restore").disabled = stop === model.home && hasOwnPrices();
    all(".offer").forEach((offer, index) => (offer.hidden = index !== picker.selectedIndex));
    slider.setAttribute(
      "aria-valuetext",
      `${text.threshold}: ${text.alerts} alerts, precision ${text.precision}, recall ${text.recall}`,
    );
  };

  const restore = () => {
    const model = models[picker.selectedIndex];
    slider.max = model.text.length - 1;
    slider.value = model.home;
    find("#chosen")?.replaceChildren(picker.selectedOptions[0].textContent);
    show();
  };

  for (const input of [slider, ...prices]) input.addEventListener("input", show);
  picker.addEventListener("change", restore);
  find("#restore").addEventListener("click", () => {
    for (const price of prices) price.value = price.defaultValue;
    restore();
    slider.focus();
  });
  for (const form of all("form")) form.addEventListener("submit", (event) => event.preventDefault());
  for (const part of all("form, #cost-row")) part.hidden = false;
  picker.selectedIndex = lead;
  restore();
}
