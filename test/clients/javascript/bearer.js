// Tests bearer tokens with @azure/data-tables. bearer_suites_test.go starts the server and its issuer.
import assert from "node:assert/strict";
import { test } from "node:test";
import { TableClient } from "@azure/data-tables";

const { TRESTLE_ENDPOINT: endpoint, TOKEN_URL: tokenURL } = process.env;
const scope = "https://storage.azure.com/.default";

/** Its credential gets a token for each of the queries in turn, and then keeps to the last. */
function tableFor(name, ...queries) {
  const asked = [];
  const getToken = async (scopes, options) => {
    const query = queries[Math.min(asked.length, queries.length - 1)];
    asked.push([String(scopes), options?.tenantId]);
    return { token: await (await fetch(`${tokenURL}?${query}`)).text(), expiresOnTimestamp: Date.now() + 3_600_000 };
  };
  return { asked, table: new TableClient(endpoint, name, { getToken }, { retryOptions: { maxRetries: 0 } }) };
}

test("a token with a role writes and reads", async () => {
  const { table, asked } = tableFor("Orders", "");
  await table.createTable();
  await table.submitTransaction([["create", { partitionKey: "a", rowKey: "1", total: 7 }]]);
  assert.equal((await table.getEntity("a", "1")).total, 7);
  assert.deepEqual(asked, [[scope, undefined]]);
});

test("the challenge leads to a new token, for the issuer's tenant", async () => {
  const { table, asked } = tableFor("Renewed", "lifetime=-1h", "");
  await table.createTable();
  assert.deepEqual(asked[1], [scope, "00000000-0000-0000-0000-000000000000"]);
});

test("refusals have Azure's statuses", async () => {
  await assert.rejects(tableFor("Orders", "lifetime=-1h").table.getEntity("a", "1"), {
    statusCode: 401,
    message: /InvalidAuthenticationInfo/,
  });
  await assert.rejects(tableFor("Orders", "subject=ann").table.getEntity("a", "1"), {
    statusCode: 403,
    message: /AuthorizationPermissionMismatch/,
  });
});
