import { readFile } from "node:fs/promises";
import { expect } from "@playwright/test";
import { clipboard, dialog, fill, look, openTable, press, property, rows, tableClient, test } from "./page.js";

const entities = (page) => rows(page, "Entities");

async function runFilter(page, filter) {
  await fill(page, "Filter", filter);
  await page.keyboard.press("Enter");
}

test("the grid shows types, exact numbers, and what is empty or missing", async ({ page }) => {
  const answerLate = async (route) => {
    await expect(page.getByText("Reading…")).toBeVisible();
    await route.continue();
  };
  await page.route("**/tables", answerLate, { times: 1 });
  await page.goto("");
  await expect(page.getByRole("row", { name: /Orders/ })).toContainText("KiB");
  await look(page, "tables");
  await page.getByRole("link", { name: "Orders" }).click();
  await expect(page.getByRole("columnheader")).toContainText(["StatusString", "TotalDecimal", "SerialInt64", "Refmixed"]);
  await expect(entities(page).first().getByRole("cell")).toContainText([
    "acme",
    "order-000",
    "12.50",
    "9007199254740993",
    "4100Int32",
    "empty",
  ]);
  await expect(entities(page).nth(2).getByRole("img", { name: "missing" })).toBeVisible();
  await look(page, "grid");
});

test("paging shows each entity once, in order, and keeps only one page", async ({ page }) => {
  const [total, pageSize] = [Number(process.env.READINGS), 100];
  const pages = Math.ceil(total / pageSize);
  const expectPage = async (number) => {
    const first = (number - 1) * pageSize;
    const keys = Array.from({ length: Math.min(pageSize, total - first) }, (_, i) => String(first + i).padStart(5, "0"));
    await expect(entities(page).locator("td:nth-child(3)")).toHaveText(keys);
    await expect(page.getByRole("navigation", { name: "Pages" }).getByText(`Page ${number}`, { exact: true })).toBeVisible();
  };
  await openTable(page, "Readings");
  await expectPage(1);
  const elements = await page.locator("*").count();
  await page.getByRole("button", { name: "Next" }).focus();
  for (let number = 2; number <= pages; number++) {
    await page.keyboard.press("Enter");
    await expectPage(number);
  }
  await expect(page.getByRole("button", { name: "Next" })).toBeDisabled();
  for (const number of [pages - 1, pages - 2]) {
    await press(page, "Previous");
    await expectPage(number);
  }
  await expect(page.locator("*")).toHaveCount(elements);
  await press(page, "Count all");
  await expect(page.getByText(`${total.toLocaleString("en-US")} in all`)).toBeVisible();
});

test("a filter points at its error, shows its plan, and is a link", async ({ page }) => {
  await openTable(page, "Orders");
  await runFilter(page, "Note eq '😀' and Total is 3");
  await expect(page.locator("mark")).toHaveText("is");
  await look(page, "filter");
  await runFilter(page, "PartitionKey eq 'acme' and Status eq 'open' and Note ne '#?&%+'");
  await expect(page.getByRole("status")).toContainText(/Plan: scan within one partition · 50 rows read in 1 range · [\d.]+ m?s/);
  const found = await entities(page).count();
  await press(page, "Copy link");
  const link = await clipboard(page);
  await page.goto("about:blank");
  await page.goto(link);
  await expect(page.getByLabel("Filter")).toHaveValue(/Note ne '#\?&%\+'$/);
  await expect(entities(page)).toHaveCount(found);

  await press(page, "Export");
  await page.getByLabel("Format").selectOption("CSV");
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Download")]);
  const lines = (await readFile(await download.path(), "utf8")).trimEnd().split("\n");
  expect(lines).toHaveLength(found + 1);
  expect(lines[1]).toContain("9007199254740994,Int64");
});

test("a table is made and filled by keyboard alone, and markup stays text", async ({ page }) => {
  const markup = "<img src=x onerror=alert(1)>";
  const keys = async (...steps) => {
    for (const step of steps)
      await (/^(Tab|Enter|Escape)$/.test(step) ? page.keyboard.press(step) : page.keyboard.insertText(step));
  };
  const activate = async (name) => {
    const button = page.getByRole("button", { name });
    for (let i = 0; i < 30 && !(await button.evaluate((element) => element.matches(":focus"))); i++) await keys("Tab");
    await keys("Enter");
  };
  await page.goto("");
  await activate("New table");
  await expect(page.getByLabel("Name", { exact: true })).toBeFocused();
  await keys("Markup", "Enter");
  await expect(page.getByText("This table has no entities yet.")).toBeVisible();
  await activate("Add entity");
  await expect(page.getByLabel("PartitionKey")).toBeFocused();
  await keys(markup, "Tab", `"><script>`, "Tab", "Enter");
  await expect(page.getByLabel("Name")).toBeFocused();
  await keys(markup, "Tab", "Tab", `${markup}&amp;`);
  await activate("Save");
  await expect(page.getByRole("alert")).toContainText(markup);
  await fill(page, "Name", "__proto__");
  await keys("Enter");
  await expect(entities(page).getByRole("cell")).toContainText([markup, `"><script>`, `${markup}&amp;`]);
  await expect(page.locator("main img, main script")).toHaveCount(0);

  await activate(/^Edit/);
  await expect(page.getByLabel("Value")).toHaveValue(`${markup}&amp;`);
  await keys("Escape");
  await expect(page.getByRole("button", { name: /^Edit/ })).toBeFocused();
});

test("an edit changes only what was touched, and a conflict shows both versions", async ({ page }) => {
  const other = tableClient("Edits");
  const keys = { partitionKey: "p", rowKey: "r" };
  await other.createTable();
  await other.createEntity({ ...keys, Lines: "a\r\nb", Status: "open", Count: 1, Old: true });
  await openTable(page, "Edits");
  await fill(page, "Select", "Status");
  await press(page, "Run");
  await expect(page.getByRole("columnheader", { name: "Lines" })).toBeHidden();
  await press(page, "Edit p r");
  await fill(property(page, "Status"), "Value", "mine");
  await press(property(page, "Old"), "Remove");
  await press(page, "Add property");
  await fill(property(page, "New property"), "Name", "Big");
  await property(page, "Big").getByLabel("Type").selectOption("Int64");
  await fill(property(page, "Big"), "Value", "9223372036854775807");
  await look(page, "editor");

  await other.updateEntity({ ...keys, Status: "theirs", Count: 2 }, "Merge");
  await press(page, "Save");
  await expect(
    dialog(page, "Someone else")
      .getByRole("row", { name: /Status/ })
      .getByRole("cell"),
  ).toContainText(["open", "mine", "theirs"]);
  await look(page, "conflict");
  await press(page, "Apply my changes to theirs");
  await expect(entities(page)).toContainText("mine");
  const saved = await other.getEntity("p", "r");
  expect(saved).toMatchObject({ Lines: "a\r\nb", Status: "mine", Count: 2, Big: 9223372036854775807n });
  expect(saved).not.toHaveProperty("Old");

  await press(page, "Edit p r");
  await press(page, "Delete");
  await press(dialog(page, "Delete this entity?"), "Cancel");
  await other.updateEntity({ ...keys, Count: 3 }, "Merge");
  await press(page, "Delete");
  await press(page, "Delete entity");
  await press(page, "Delete it anyway");
  await expect(page.getByText("This table has no entities yet.")).toBeVisible();
});

test("indexes, expiry, signatures and deleting a table", async ({ page }) => {
  const other = tableClient("Managed");
  await other.createTable();
  await other.createEntity({ partitionKey: "p", rowKey: "r", Status: "open" });
  await openTable(page, "Managed");
  await press(page, "Make a SAS");
  await press(page, "Sign");
  await press(page, "Copy SAS");
  const read = await fetch(`${other.url}/Managed()?${await clipboard(page)}`, { headers: { Accept: "application/json" } });
  expect((await read.json()).value).toHaveLength(1);
  const sas = await clipboard(page);
  await press(page, "Copy URL");
  await expect.poll(() => clipboard(page)).toBe(`${other.url}/Managed?${sas}`);
  await press(page, "Copy connection string");
  await expect.poll(() => clipboard(page)).toBe(`TableEndpoint=${other.url};SharedAccessSignature=${sas}`);
  await press(page, "Close");

  await press(page, "Settings");
  await fill(page, "Properties to index", "Status, Placed");
  await press(page, "Create index");
  await expect(page.getByRole("listitem")).toContainText("ready");
  await page.getByLabel("Expire", { exact: true }).selectOption("After the last write");
  await press(page, "Set expiry");
  await press(page, "Change expiry");
  await expect(page.getByText("Entities expire 30 days after their last write.")).toBeVisible();
  await look(page, "settings");
  await press(page, "Close");
  await runFilter(page, "Status eq 'open'");
  await expect(page.getByRole("status")).toContainText("index on Status,Placed");

  await press(page, "Settings");
  await press(page, "Drop the index on Status,Placed");
  await press(page, "Drop index");
  await expect(page.getByRole("listitem")).toHaveCount(0);
  for (const state of ["toBeDisabled", "toBeEnabled"]) {
    await page.getByLabel("Refuse to delete").click();
    await expect(page.getByRole("button", { name: "Delete table" }))[state]();
  }
  await press(page, "Delete table");
  await press(dialog(page, "Delete the table Managed?"), "Delete table");
  await expect(page.getByRole("link", { name: "Orders" })).toBeVisible();
  await expect(page.getByRole("link", { name: "Managed" })).toBeHidden();

  await look(page, "deleted");
  await press(page, "Undelete Managed");
  await fill(page, "Name", "Undeleted");
  await press(dialog(page, "Undelete Managed"), "Undelete");
  await expect(page).toHaveURL(/Undeleted/);
});
