// Usage: timing.cjs SELECTOR ADDRESS…
// Opens each address turn about, and prints for each the median milliseconds from the start of the
// navigation until an element that matches SELECTOR has been drawn, and the most MiB that the page's
// heap held then. An address may be a list, with commas,
// so that each round opens something that the server has not read yet.
const { launch } = require("./harness.cjs");

const ROUNDS = 9;

function watchFor(selector) {
  window.shown = new Promise((resolve) => {
    new MutationObserver(() => {
      if (document.querySelector(selector)) requestAnimationFrame(() => resolve(performance.now()));
    }).observe(document, { childList: true, subtree: true });
  });
}

async function main([selector, ...sides]) {
  const browser = await launch();
  const page = await browser.newPage();
  await page.addInitScript(watchFor, selector);
  const times = sides.map(() => []);
  const heaps = sides.map(() => 0);
  const devtools = await page.context().newCDPSession(page);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [side, list] of sides.entries()) {
      const addresses = list.split(",");
      await page.goto(addresses[round % addresses.length]);
      times[side].push(await page.evaluate(() => window.shown));
      await devtools.send("HeapProfiler.collectGarbage");
      const { usedSize } = await devtools.send("Runtime.getHeapUsage");
      heaps[side] = Math.max(heaps[side], usedSize / 2 ** 20);
      await page.goto("about:blank");
    }
  }
  const medians = times.map((all) => all.sort((a, b) => a - b)[ROUNDS >> 1]);
  console.log(JSON.stringify(medians.map((ms, side) => [ms, heaps[side]])));
  await browser.close();
}

main(process.argv.slice(2));
