// Usage: picture.cjs EXAMPLE FILE
// Runs the release example, and photographs its page while the agents are at work.
const fs = require("node:fs");
const { World, follow, launch, sees } = require("./harness.cjs");

async function main([example, file]) {
  const [world, browser] = [new World(), await launch()];
  try {
    fs.cpSync(example, world.folder, { recursive: true });
    const page = await world.ui(browser);
    await page.setViewportSize({ width: 1280, height: 780 });
    world.start("run", ".", "-m", "script:offline.yaml");
    await follow(page, "Is version 2.4 ready to ship?");
    await page.getByRole("treeitem", { name: "run_tests" }).click();
    await sees(page.getByRole("complementary"), "test http");
    // The temporary folder's name says nothing to a reader.
    await page.locator(".facts > :last-child").evaluate((fact) => fact.style.setProperty("display", "none"));
    await page.mouse.move(0, 0);
    await page.screenshot({ path: file });
  } finally {
    await world.close();
    await browser.close();
  }
}

main(process.argv.slice(2));
