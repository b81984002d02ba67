"""Tests with azure-data-tables. suites_test.go starts the server, and names it in the environment."""

import math
import os
import unittest
from contextlib import contextmanager
from datetime import datetime, timezone
from uuid import UUID

from azure.core import MatchConditions
from azure.core.credentials import AzureSasCredential
from azure.core.exceptions import HttpResponseError
from azure.data.tables import (
    AccountSasPermissions,
    EdmType,
    EntityProperty,
    ResourceTypes,
    TableAccessPolicy,
    TableCorsRule,
    TableServiceClient,
    TableTransactionError,
    UpdateMode,
    generate_account_sas,
    generate_table_sas,
)

CONNECTION = os.environ["TRESTLE_CONNECTION_STRING"]
EXPIRY = datetime(2999, 1, 2, tzinfo=timezone.utc)


def at(key, **properties):
    partition_key, row_key = key.split("/")
    return {"PartitionKey": partition_key, "RowKey": row_key, **properties}


def keys_of(entities):
    return [f"{entity['PartitionKey']}/{entity['RowKey']}" for entity in entities]


def unchanged_since(metadata):
    return {"etag": metadata["etag"], "match_condition": MatchConditions.IfNotModified}


class ByAddress(unittest.TestCase):
    host = "127.0.0.1"
    merge_method = "PATCH"

    def setUp(self):
        connection = CONNECTION.replace("127.0.0.1", self.host)
        self.service = self.enterContext(TableServiceClient.from_connection_string(connection, retry_total=0))
        self.table = self.service.create_table("Main")
        self.addCleanup(self.service.delete_table, "Main")

    def fill(self, *keys):
        for key in keys:
            self.table.create_entity(at(key))

    def guest(self, token):
        endpoint = os.environ["TRESTLE_ENDPOINT"].replace("127.0.0.1", self.host)
        return self.enterContext(TableServiceClient(endpoint, credential=AzureSasCredential(token), retry_total=0))

    @contextmanager
    def refused(self, status, code):
        with self.assertRaises(HttpResponseError) as caught:
            yield
        response = caught.exception.response
        self.assertEqual((response.status_code, response.headers["x-ms-error-code"]), (status, code))

    def test_printed_sas_connection_string(self):
        self.fill("p/r")
        connection = os.environ["TRESTLE_SAS_CONNECTION_STRING"].replace("127.0.0.1", self.host)
        guest = self.enterContext(TableServiceClient.from_connection_string(connection, retry_total=0))
        self.assertEqual(keys_of(guest.get_table_client("Main").list_entities()), ["p/r"])

    def test_tables(self):
        for name in ["ListC", "ListA", "ListB", "ListA"]:
            self.service.create_table_if_not_exists(name)
            self.addCleanup(self.service.delete_table, name)
        with self.refused(409, "TableAlreadyExists"):
            self.service.create_table("LISTA")
        pages = self.service.query_tables("TableName lt @end", parameters={"end": "M"}, results_per_page=2).by_page()
        self.assertEqual([[table.name for table in page] for page in pages], [["ListA", "ListB"], ["ListC"]])
        self.service.delete_table("listb")
        self.assertEqual([table.name for table in self.service.list_tables()], ["ListA", "ListC", "Main"])
        with self.refused(404, "TableNotFound"):
            self.service.get_table_client("ListB").create_entity(at("p/r"))

    def test_errors_that_the_sdk_knows_by_their_words(self):
        for name in ["no-hyphens", "ab"]:
            with self.assertRaisesRegex(ValueError, "table names must be alphanumeric"):
                self.service.create_table(name)
            with self.assertRaisesRegex(ValueError, "table names must be alphanumeric"):
                self.service.get_table_client(name).get_entity("p", "r")
        with self.assertRaisesRegex(ValueError, "RowKey must be present"):
            self.table.create_entity({"PartitionKey": "p"})
        with self.assertRaisesRegex(ValueError, "Too many access policies"):
            self.table.set_table_access_policy({str(i): None for i in range(6)})

    def test_types(self):
        values = {
            "Text": "o'clock é語😀",
            "Flag": True,
            "Int32": -7,
            "Whole": 5.0,
            "Huge": 1e300,
            "At": datetime(2024, 5, 17, 9, 30, 0, 123456, timezone.utc),
            "Binary": b"\x00\xff",
            "Guid": UUID("c9da6455-213d-42c9-9a79-3e9149a57833"),
        }
        entity = at("o'clock/é 語+%", Int64=EntityProperty(2**63 - 1, EdmType.INT64), Endless=-math.inf, **values)
        self.fill("p/bare")
        self.table.create_entity({**entity, "Absent": None, "NaN": math.nan})
        got = self.table.get_entity("o'clock", "é 語+%")
        self.assertTrue(math.isnan(got.pop("NaN")))
        self.assertEqual(got, entity)
        for name, value in values.items():
            self.assertIsInstance(got[name], type(value), name)
        for name, value in {**values, "Int64": 2**63 - 1}.items():
            found = self.table.query_entities(f"{name} eq @value", parameters={"value": value})
            self.assertEqual(keys_of(found), keys_of([entity]), name)

    def test_etags(self):
        first = self.table.create_entity(at("p/r", A=1))
        with self.refused(409, "EntityAlreadyExists"):
            self.table.create_entity(at("p/r"))
        methods = []
        second = self.table.update_entity(
            at("p/r", B=2),
            UpdateMode.MERGE,
            raw_response_hook=lambda exchange: methods.append(exchange.http_request.method),
            **unchanged_since(first),
        )
        self.assertEqual(methods, [self.merge_method])
        for mode in UpdateMode:
            with self.refused(412, "UpdateConditionNotSatisfied"):
                self.table.update_entity(at("p/r", C=3), mode, **unchanged_since(first))
        with self.refused(412, "UpdateConditionNotSatisfied"):
            self.table.delete_entity("p", "r", **unchanged_since(first))
        merged = self.table.get_entity("p", "r")
        self.assertEqual((merged, merged.metadata["etag"]), (at("p/r", A=1, B=2), second["etag"]))

        third = self.table.update_entity(at("p/r", C=3), UpdateMode.REPLACE, **unchanged_since(second))
        self.assertEqual(self.table.get_entity("p", "r"), at("p/r", C=3))
        self.table.delete_entity("p", "r", **unchanged_since(third))
        with self.refused(404, "ResourceNotFound"):
            self.table.get_entity("p", "r")

    def test_batches(self):
        self.fill("p/gone")
        version = self.table.create_entity(at("p/merged", A=1))
        self.table.create_entity(at("p/replaced", A=1))
        answers = self.table.submit_transaction([
            ("update", at("p/merged", B=2), {"mode": UpdateMode.MERGE, **unchanged_since(version)}),
            ("create", at("p/new", B="é語😀")),
            ("upsert", at("p/o'clock é", B=3), {"mode": UpdateMode.MERGE}),
            ("upsert", at("p/replaced", B=4), {"mode": UpdateMode.REPLACE}),
            ("delete", at("p/gone")),
        ])
        want = [at("p/merged", A=1, B=2), at("p/new", B="é語😀"), at("p/o'clock é", B=3), at("p/replaced", B=4)]
        stored = list(self.table.list_entities())
        self.assertEqual(stored, want)
        self.assertEqual(answers, [{"etag": entity.metadata["etag"]} for entity in stored] + [{}])

        for operation, code in [
            (("update", at("p/merged"), unchanged_since(version)), "UpdateConditionNotSatisfied"),
            (("create", at("p/é語", **{"2é": 1})), "PropertyNameInvalid"),
            (("delete", at("p/never")), "InvalidDuplicateRow"),
        ]:
            with self.assertRaises(TableTransactionError) as caught:
                self.table.submit_transaction([("create", at("p/never")), operation])
            self.assertEqual((caught.exception.index, caught.exception.error_code), (1, code))
        self.assertEqual(list(self.table.list_entities()), want)

    def test_a_batch_that_is_too_large(self):
        with self.refused(413, "RequestBodyTooLarge"):
            self.table.submit_transaction([("create", at(f"p/{i}", Blob=bytes(60_000))) for i in range(100)])

    def test_paging(self):
        entities = [at(f"{partition}/語{i:02}", N=i) for partition in "abcdefghijé" for i in range(100)]
        for start in range(0, len(entities), 100):
            self.table.submit_transaction([("create", entity) for entity in entities[start:start + 100]])
        pages = self.table.list_entities().by_page()
        self.assertEqual([list(page) for page in pages], [entities[:1000], entities[1000:]])

        query = self.table.query_entities("N eq 7", select=["PartitionKey", "Absent"], results_per_page=9)
        pages = query.by_page()
        self.assertEqual(len(list(next(pages))), 9)
        rest = [list(page) for page in query.by_page(continuation_token=pages.continuation_token)]
        self.assertEqual(rest, [[{"PartitionKey": "j", "Absent": None}, {"PartitionKey": "é", "Absent": None}]])

    def test_table_sas(self):
        self.fill("a/1", "b/1", "c/1")
        token = generate_table_sas(
            self.service.credential, "Main", permission="rau", expiry=EXPIRY, start_pk="b", end_pk="b"
        )
        table = self.guest(token).get_table_client("Main")
        table.upsert_entity(at("b/2"))
        table.submit_transaction([("upsert", at("b/3"))])
        with self.refused(403, "AuthorizationFailure"):
            table.upsert_entity(at("c/2"))
        with self.refused(403, "AuthorizationPermissionMismatch"):
            table.delete_entity("b", "1")
        self.assertEqual(keys_of(table.list_entities()), ["b/1", "b/2", "b/3"])

    def test_account_sas(self):
        self.fill("p/r")
        resources, permissions = ResourceTypes(service=True, object=True), AccountSasPermissions(read=True, list=True)
        guest = self.guest(generate_account_sas(self.service.credential, resources, permissions, EXPIRY))
        self.assertEqual([table.name for table in guest.list_tables()], ["Main"])
        self.assertEqual(keys_of(guest.get_table_client("Main").list_entities()), ["p/r"])
        with self.refused(403, "AuthorizationResourceTypeMismatch"):
            guest.delete_table("Main")

    def test_access_policies(self):
        self.fill("p/r")
        self.table.set_table_access_policy({"readers": TableAccessPolicy(expiry=EXPIRY, permission="r"), "bare": None})
        stored = self.table.get_table_access_policy()
        self.assertEqual((stored["readers"].expiry, stored["readers"].permission, stored["bare"]), (EXPIRY, "r", None))
        token = generate_table_sas(self.service.credential, "Main", policy_id="readers")
        table = self.guest(token).get_table_client("Main")
        self.assertEqual(keys_of(table.list_entities()), ["p/r"])
        self.table.set_table_access_policy({})
        with self.refused(403, "AuthenticationFailed"):
            table.get_entity("p", "r")

    def test_service_properties(self):
        origins = [f"http://{self.host}"]
        self.service.set_service_properties(cors=[TableCorsRule(origins, ["GET", "PUT"], max_age_in_seconds=60)])
        [rule] = self.service.get_service_properties()["cors"]
        self.assertEqual((rule.allowed_origins, rule.allowed_methods), (origins, ["GET", "PUT"]))
        self.assertEqual(rule.max_age_in_seconds, 60)


class TakenForCosmosDB(ByAddress):
    """The SDK takes localhost on any port but 10002 for Cosmos DB's emulator, and sends its merges as POST."""

    host = "localhost"
    merge_method = "POST"


if __name__ == "__main__":
    unittest.main()
