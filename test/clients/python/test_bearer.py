"""Tests bearer tokens with azure-data-tables. bearer_suites_test.go starts the server and its issuer."""

import os
import time
import unittest
from urllib.request import urlopen

from azure.core.credentials import AccessToken
from azure.core.exceptions import HttpResponseError
from azure.data.tables import TableClient

SCOPES = ("https://storage.azure.com/.default",)


class Credential:
    """Gets a token for each of the queries in turn, and then keeps to the last."""

    def __init__(self, *queries):
        self.queries, self.asked = queries, []

    def get_token(self, *scopes, tenant_id=None, **_):
        query = self.queries[min(len(self.asked), len(self.queries) - 1)]
        self.asked.append((scopes, tenant_id))
        with urlopen(f"{os.environ['TOKEN_URL']}?{query}") as response:
            return AccessToken(response.read().decode(), int(time.time()) + 3600)


class BearerTokens(unittest.TestCase):
    def table(self, name, credential):
        client = TableClient(os.environ["TRESTLE_ENDPOINT"], name, credential=credential, retry_total=0)
        return self.enterContext(client)

    def test_a_token_with_a_role_writes_and_reads(self):
        credential = Credential("")
        table = self.table("Orders", credential)
        table.create_table()
        table.submit_transaction([("create", {"PartitionKey": "a", "RowKey": "1", "Total": 7})])
        self.assertEqual(table.get_entity("a", "1")["Total"], 7)
        self.assertEqual(credential.asked, [(SCOPES, None)])

    def test_the_challenge_leads_to_a_new_token_for_the_issuers_tenant(self):
        credential = Credential("lifetime=-1h", "")
        self.table("Renewed", credential).create_table()
        self.assertEqual(credential.asked[1], (SCOPES, "00000000-0000-0000-0000-000000000000"))

    def test_refusals_have_azures_statuses(self):
        for query, want in {
            "lifetime=-1h": (401, "InvalidAuthenticationInfo"),
            "subject=ann": (403, "AuthorizationPermissionMismatch"),
        }.items():
            with self.assertRaises(HttpResponseError) as caught:
                self.table("Orders", Credential(query)).get_entity("a", "1")
            self.assertEqual((caught.exception.status_code, caught.exception.error_code), want)


if __name__ == "__main__":
    unittest.main()
