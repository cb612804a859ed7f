// Usage: open_page.cjs PAGE LABEL [SCREENSHOT_PREFIX]
// Opens the page of a run or an eval offline, clicks the first row that has LABEL, and prints what it finds as JSON.
const { execFileSync } = require("node:child_process");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

async function main([file, label, screenshots]) {
  const executablePath = execFileSync("which", [process.env.CHROMIUM || "chromium"])
    .toString()
    .trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  try {
    const page = await browser.newPage({ offline: true, viewport: { width: 1280, height: 900 } });
    page.setDefaultTimeout(200_000);
    const found = { requests: 0, errors: [], backgrounds: [] };
    page.on("request", () => found.requests++);
    page.on("console", (message) => found.errors.push(message.text()));
    await page.goto(pathToFileURL(file).href);

    const shownTexts = () =>
      page.$$eval("details[open] :is(pre, dd)", (blocks) =>
        blocks.filter((block) => block.checkVisibility()).map((block) => block.textContent),
      );
    found.before_click = await shownTexts();
    const row = await page.evaluateHandle(
      (label) =>
        [...document.querySelectorAll(".label, .case > summary")].find((row) => row.textContent.includes(label)),
      label,
    );
    await row.click();
    found.after_click = await shownTexts();

    found.title = await page.title();
    found.heading = await page.textContent("h1");
    found.rows = await page.locator("details").count();
    found.foreign = await page.locator("script, img, body style").count();
    for (const colorScheme of ["light", "dark"]) {
      await page.emulateMedia({ colorScheme });
      found.backgrounds.push(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
      if (screenshots) await page.screenshot({ path: `${screenshots}-${colorScheme}.png` });
    }
    console.log(JSON.stringify(found));
  } finally {
    await browser.close();
  }
}

main(process.argv.slice(2));
