import { expect } from "@playwright/test";
import { fill, health, look, press, rows, signInAsOperator, step, test } from "./page.js";

const { HOT_KEY } = process.env;

test("a range can be found and opened, and keeps its heat through a split", async ({ page }) => {
  const ranges = rows(page, "Ranges");
  const hottest = rows(page, "Hottest partitions").filter({ hasText: HOT_KEY });
  const tab = (name) => page.getByRole("navigation", { name: "Cluster" }).getByRole("link", { name }).click();
  await signInAsOperator(page);

  await test.step("the ranges come in pages, sorted and searched", async () => {
    await expect(ranges).toHaveCount(8);
    await page.getByRole("link", { name: "All 61 ranges" }).click();
    await expect(ranges).toHaveCount(50);
    await expect(ranges.nth(2)).toContainText("slot 4");
    await press(page, "Next");
    await page.reload();
    await expect(ranges).toHaveCount(11);
    await press(page, "Range");
    await press(page, "Range");
    await expect(ranges.first().getByRole("rowheader")).toHaveText("60");

    await fill(page, "Table or range", "stock");
    await press(page, "Find");
    await expect(page.getByRole("alert")).toHaveText('This node knows of no table with "stock" in its name.');
    await expect(ranges).toHaveCount(0);
    await fill(page, "Table or range", "visits");
    await press(page, "Find");
    await expect(page.getByRole("status")).toHaveText("16 ranges");
    await expect(ranges.filter({ hasText: "testaccount/Visits" })).toHaveCount(16);
  });

  await test.step("the empty PartitionKey can be looked up", async () => {
    await page.getByLabel("The empty key").check();
    await press(page, "Find");
    await expect(page.getByRole("status")).toHaveText("1 range");
    await page.reload();
    await expect(page.getByRole("status")).toHaveText("1 range");
    await page.getByLabel("The empty key").uncheck();
    await press(page, "Find");
    await expect(page.getByRole("status")).toHaveText("16 ranges");
  });

  await test.step("a long hot key can be read, and is in the range that a search finds", async () => {
    await fill(page, "PartitionKey", HOT_KEY);
    await page.keyboard.press("Enter");
    await expect(ranges).toHaveCount(1);
    await ranges.getByRole("link").click();
    await expect(health(page)).toHaveText(/^Range \d+$/);
    await expect(rows(page, "Tables")).toHaveText(["testaccount/Visits"]);
    await expect(hottest).toHaveCount(1);
    await tab("Overview");
    await expect(health(page)).toContainText("healthy");
    const [key, sheet] = [await hottest.getByText(HOT_KEY).boundingBox(), await hottest.locator("xpath=../../..").boundingBox()];
    expect(key.x + key.width).toBeLessThan(sheet.x + sheet.width);
    expect(key.height).toBeGreaterThan(30);
  });

  await test.step("while its range splits, the partition stays in the list and the load is a dash", async () => {
    await hottest.getByRole("link").click();
    await expect(page.getByRole("main")).toContainText(/Load[1-9]/);
    await step("grow");
    await expect(page.getByRole("main")).toContainText("Load–");
    await tab("Overview");
    await expect(health(page)).toContainText("healthy");
    expect(await hottest.count()).toBe(1);
  });

  await test.step("the page warns as the command does", async () => {
    await expect(page.getByRole("region", { name: "Notes" })).toContainText(
      `Too large to split: PartitionKey "${HOT_KEY}" of testaccount/Visits, in range `,
    );
    await look(page, "too-large");
    await tab("Ranges");
    await page.getByLabel("Trouble first").check();
    await expect(ranges.first()).toContainText("too large to split");
    await look(page, "ranges");
    await ranges.first().getByRole("link").click();
    await expect(page.getByRole("main")).toContainText(/Starts atslot \d+.*Ends at/);
    await expect(rows(page, "Replicas")).toHaveText([/n0\s*leader/]);
    await look(page, "range");
  });

  await test.step("among hundreds of nodes, only those that hold the ranges in sight have a column", async () => {
    await page.route("**/ranges", async (route) => {
      const json = await (await route.fetch()).json();
      json.holders.push(...Array.from({ length: 499 }, (_, i) => ({ id: `idle${i}`, label: `idle${i}` })));
      await route.fulfill({ json });
    });
    await tab("Ranges");
    await expect(ranges).toHaveCount(50);
    await expect(page.getByRole("columnheader").getByRole("link")).toHaveText(["n0"]);
    await page.unrouteAll({ behavior: "wait" });
  });
});
