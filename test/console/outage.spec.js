import { expect } from "@playwright/test";
import { health, look, rows, signInAsOperator, step, test } from "./page.js";

const { LONG_NAME, LOST_ADDRESS } = process.env;

const chart = (page, name) => page.getByRole("figure", { name });
const card = (page, name) => page.getByRole("listitem", { name, exact: true });
const follow = (page, name) => page.getByRole("link", { name, exact: true }).first().click();

/** Returns a chart's line from left to right, with "-" where it is drawn and " " where it is not. */
const lineOf = (page, name) =>
  chart(page, name)
    .locator("canvas")
    .evaluate((canvas) =>
      Array.from({ length: canvas.width }, (_, x) => {
        const column = canvas.getContext("2d").getImageData(x, 0, 1, canvas.height).data;
        return column.some((red, i) => i % 4 === 0 && column[i + 3] > 80 && column[i + 1] - red > 60) ? "-" : " ";
      })
        .join("")
        .trim(),
    );

/** Has each canvas remember the times of day that it last wrote. */
function keepTimeLabels() {
  const { prototype } = globalThis.CanvasRenderingContext2D;
  const { clearRect, fillText } = prototype;
  prototype.clearRect = function (...args) {
    this.canvas.times = [];
    clearRect.apply(this, args);
  };
  prototype.fillText = function (text, ...args) {
    if (/^\d\d:\d\d/.test(text)) this.canvas.times.push(text);
    fillText.call(this, text, ...args);
  };
}

test.use({ timezoneId: "Asia/Kathmandu" });

test("the cluster's page tells the truth from before init to after an outage", async ({ page }) => {
  const events = rows(page, "Recent events");
  await page.addInitScript(keepTimeLabels);
  // No figure may depend on the browser's clock.
  await page.clock.setSystemTime(Date.now() + 3 * 3600_000);

  await test.step("a node before init gives a hint", async () => {
    await signInAsOperator(page);
    await expect(health(page)).toContainText(/not in a cluster yet.*trestle init/);
    await look(page, "before-init");
    await step("init");
    await expect(health(page)).toContainText("The cluster is healthy: 4 nodes");
  });

  await test.step("a router-only node shows its true load", async () => {
    await expect(card(page, "router")).toContainText(/Requests[1-9][\d.]*\/s.*CPU\d.*Memory\d.*Uptime\d/);
    await expect(chart(page, "Requests")).toContainText(/writes [1-9]/);
  });

  await test.step("each span has several time labels, and outlasts a reload", async () => {
    for (const span of ["1 hour", "1 day", "5 minutes"]) {
      const answered = page.waitForResponse((response) => response.url().endsWith("/chart"));
      await follow(page, span);
      if (span === "1 day") await page.reload();
      await answered;
      await expect(page.getByRole("link", { name: span })).toHaveAttribute("aria-current", "true");
      const canvas = chart(page, "Requests").locator("canvas");
      await expect.poll(() => canvas.evaluate(({ times = [] }) => times.length)).toBeGreaterThan(1);
    }
  });

  await test.step("requests that hang show as waiting and then as errors", async () => {
    await step("kill-the-rest");
    await expect(chart(page, "Unanswered")).toContainText(/waiting [1-9]/);
    await expect(chart(page, "Errors")).toContainText(/(given up|failed) [1-9]/);
    await expect(chart(page, "Requests")).toContainText("writes 0/s");
  });

  await test.step("the outage and the router's end are events, which a long name leaves in view", async () => {
    await expect(events.filter({ hasText: "Lost the quorum of 3 ranges and the catalog" })).toHaveCount(1);
    await expect(events.filter({ hasText: /router\s*Does not answer/ })).toHaveCount(1);
    await expect(events.filter({ hasText: LONG_NAME }).first()).toBeVisible();
    const sheet = page.getByRole("table", { name: "Recent events" }).locator("..");
    expect(await sheet.evaluate((box) => box.scrollWidth - box.clientWidth)).toBe(0);
    await expect(page.getByRole("region", { name: "Notes" })).toContainText("Start those nodes again with their data");
    await look(page, "outage");
  });

  await test.step("a node that starts alone has the names, the events and the charts", async () => {
    await step("restart-alone");
    await page.reload();
    await expect(health(page)).toContainText("no word from the catalog");
    await expect(card(page, LONG_NAME)).toContainText(new RegExp(`down\\s*${LOST_ADDRESS}`));
    await expect(events.filter({ hasText: "Lost the quorum" })).toHaveCount(1);
    await follow(page, "Accounts");
    await follow(page, "Cluster");
    // Only what was stored can tell of a node that has gone.
    await follow(page, "router");
    await expect(page.getByRole("main")).toContainText(/router\s*gone/);
    await expect.poll(() => lineOf(page, "Memory")).toContain("-");
  });

  await test.step("a node that is back has a gap in its charts", async () => {
    await step("start-the-rest");
    await follow(page, "Nodes");
    await look(page, "nodes");
    await follow(page, LONG_NAME);
    await expect(page.getByRole("main")).toContainText(/Uptime\d+ s/);
    await expect.poll(() => lineOf(page, "Memory")).toMatch(/- +-/);
    await look(page, "node");
    await follow(page, "Events");
    await expect(rows(page, "Events").filter({ hasText: "Every range has a quorum again" })).toHaveCount(1);
    await expect(page.getByRole("columnheader").first()).toHaveText("Time (UTC+5:45)");
    await look(page, "events");
    await follow(page, "Quorum");
    await expect(rows(page, "Events")).toContainText(["a quorum again", "Lost the quorum"]);
    await expect(rows(page, "Events").filter({ hasText: "Started" })).toHaveCount(0);
  });
});
