import static java.util.stream.Collectors.toList;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;

import com.azure.core.http.policy.FixedDelayOptions;
import com.azure.core.http.policy.RetryOptions;
import com.azure.data.tables.TableAsyncClient;
import com.azure.data.tables.TableClient;
import com.azure.data.tables.TableClientBuilder;
import com.azure.data.tables.TableServiceClient;
import com.azure.data.tables.TableServiceClientBuilder;
import com.azure.data.tables.models.ListEntitiesOptions;
import com.azure.data.tables.models.ListTablesOptions;
import com.azure.data.tables.models.TableAccessPolicy;
import com.azure.data.tables.models.TableEntity;
import com.azure.data.tables.models.TableEntityUpdateMode;
import com.azure.data.tables.models.TableItem;
import com.azure.data.tables.models.TableServiceCorsRule;
import com.azure.data.tables.models.TableServiceException;
import com.azure.data.tables.models.TableServiceProperties;
import com.azure.data.tables.models.TableSignedIdentifier;
import com.azure.data.tables.models.TableTransactionAction;
import com.azure.data.tables.models.TableTransactionActionType;
import com.azure.data.tables.models.TableTransactionFailedException;
import com.azure.data.tables.sas.TableAccountSasPermission;
import com.azure.data.tables.sas.TableAccountSasResourceType;
import com.azure.data.tables.sas.TableAccountSasService;
import com.azure.data.tables.sas.TableAccountSasSignatureValues;
import com.azure.data.tables.sas.TableSasPermission;
import com.azure.data.tables.sas.TableSasSignatureValues;
import java.time.Duration;
import java.time.OffsetDateTime;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.junit.After;
import org.junit.Before;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;
import org.junit.internal.TextListener;
import org.junit.runner.JUnitCore;

/** Tests with azure-data-tables. suites_test.go names its server in the environment. */
public class SdkTest {
  private static final String CONNECTION = System.getenv("TRESTLE_CONNECTION_STRING");
  private static final OffsetDateTime EXPIRY = OffsetDateTime.parse("2999-01-02T00:00Z");
  private static final RetryOptions ONCE =
      new RetryOptions(new FixedDelayOptions(0, Duration.ZERO));

  private final TableServiceClient service =
      new TableServiceClientBuilder().connectionString(CONNECTION).retryOptions(ONCE).buildClient();
  private TableClient table;

  /** Runs the tests straight from this file, with no build. */
  public static void main(String[] args) {
    JUnitCore junit = new JUnitCore();
    junit.addListener(new TextListener(System.out));
    System.exit(junit.run(SdkTest.class).wasSuccessful() ? 0 : 1);
  }

  @Before
  public void createTable() {
    table = service.createTable("Main");
  }

  @After
  public void deleteTable() {
    service.deleteTable("Main");
  }

  private static TableEntity at(String key) {
    String[] parts = key.split("/");
    return new TableEntity(parts[0], parts[1]);
  }

  private static List<String> keysOf(Iterable<TableEntity> entities) {
    List<String> keys = new ArrayList<>();
    entities.forEach(e -> keys.add(e.getPartitionKey() + "/" + e.getRowKey()));
    return keys;
  }

  private static TableClientBuilder builder() {
    return new TableClientBuilder().tableName("Main").retryOptions(ONCE);
  }

  private static TableClient guest(String token) {
    return builder().endpoint(System.getenv("TRESTLE_ENDPOINT")).sasToken(token).buildClient();
  }

  private static void refused(int status, String code, ThrowingRunnable call) {
    TableServiceException refusal = assertThrows(TableServiceException.class, call);
    assertEquals(status, refusal.getResponse().getStatusCode());
    assertEquals(code, refusal.getValue().getErrorCode().toString());
  }

  private void fill(String... keys) {
    List.of(keys).forEach(key -> table.createEntity(at(key)));
  }

  private List<String> matches(String filter) {
    return keysOf(table.listEntities(new ListEntitiesOptions().setFilter(filter), null, null));
  }

  @Test
  public void tables() {
    List.of("ListC", "ListA", "ListB", "ListA").forEach(service::createTableIfNotExists);
    refused(409, "TableAlreadyExists", () -> service.createTable("LISTA"));
    ListTablesOptions options = new ListTablesOptions().setFilter("TableName lt 'M'").setTop(2);
    assertEquals(
        List.of("ListA", "ListB", "ListC"),
        service.listTables(options, null, null).stream().map(TableItem::getName).collect(toList()));
    service.deleteTable("listb");
    refused(404, "TableNotFound", () -> service.getTableClient("ListB").createEntity(at("p/r")));
  }

  @Test
  public void types() {
    Map<String, Object> values = Map.of(
        "Text", "o'clock é語😀",
        "Flag", true,
        "Int32", -7,
        "Int64", Long.MAX_VALUE,
        "Whole", 5.0,
        "Huge", 1e300,
        "At", OffsetDateTime.parse("2024-05-17T09:30:00.1234567Z"),
        "Guid", UUID.fromString("c9da6455-213d-42c9-9a79-3e9149a57833"));
    byte[] binary = {0, -1};
    table.upsertEntity(at("o'clock/é 語+%").setProperties(values).addProperty("Binary", binary));
    TableEntity got = table.getEntity("o'clock", "é 語+%");
    values.forEach((name, value) -> assertEquals(name, value, got.getProperty(name)));
    assertArrayEquals(binary, (byte[]) got.getProperty("Binary"));
    assertEquals(keysOf(List.of(got)), matches("Int64 eq 9223372036854775807L and Whole eq 5.0"));
    assertEquals(keysOf(List.of(got)), matches("RowKey eq 'é 語+%' and Binary eq X'00ff'"));
  }

  @Test
  public void etags() {
    table.createEntity(at("p/r").addProperty("A", 1));
    refused(409, "EntityAlreadyExists", () -> fill("p/r"));
    TableEntity first = table.getEntity("p", "r").addProperty("B", 2);
    table.updateEntityWithResponse(first, TableEntityUpdateMode.MERGE, true, null, null);
    String stale = "UpdateConditionNotSatisfied";
    for (TableEntityUpdateMode mode : TableEntityUpdateMode.values()) {
      refused(412, stale, () -> table.updateEntityWithResponse(first, mode, true, null, null));
    }
    refused(412, stale, () -> table.deleteEntityWithResponse(first, true, null, null));
    assertEquals(List.of("p/r"), matches("A eq 1 and B eq 2"));

    table.updateEntity(at("p/r").addProperty("C", 3), TableEntityUpdateMode.REPLACE);
    assertEquals(List.of("p/r"), matches("C eq 3 and not (A eq 1)"));
    table.deleteEntityWithResponse(table.getEntity("p", "r"), true, null, null);
    refused(404, "ResourceNotFound", () -> table.getEntity("p", "r"));
  }

  private static TableTransactionAction action(TableTransactionActionType type, String key) {
    return new TableTransactionAction(type, at(key).addProperty("Text", "é語😀"));
  }

  @Test
  public void batches() {
    fill("p/gone", "p/merged", "p/replaced");
    List<TableTransactionAction> actions = List.of(
        action(TableTransactionActionType.UPDATE_MERGE, "p/merged"),
        action(TableTransactionActionType.CREATE, "p/new"),
        action(TableTransactionActionType.UPSERT_MERGE, "p/o'clock é"),
        action(TableTransactionActionType.UPSERT_REPLACE, "p/replaced"),
        action(TableTransactionActionType.DELETE, "p/gone"));
    assertEquals(5, table.submitTransaction(actions).getTransactionActionResponses().size());
    List<String> want = List.of("p/merged", "p/new", "p/o'clock é", "p/replaced");
    assertEquals(want, matches("Text eq 'é語😀'"));

    List<TableTransactionAction> clashing = List.of(
        action(TableTransactionActionType.CREATE, "p/never"),
        action(TableTransactionActionType.CREATE, "p/new"));
    TableTransactionFailedException failure = assertThrows(
        TableTransactionFailedException.class, () -> table.submitTransaction(clashing));
    assertEquals(Integer.valueOf(1), failure.getFailedTransactionActionIndex());
    assertEquals("EntityAlreadyExists", failure.getValue().getErrorCode().toString());
    assertEquals(want, keysOf(table.listEntities()));
  }

  @Test
  public void paging() {
    fill("a/1", "a/é", "b/1", "語/1", "語/2");
    ListEntitiesOptions options = new ListEntitiesOptions().setTop(2);
    assertEquals(
        List.of(List.of("a/1", "a/é"), List.of("b/1", "語/1"), List.of("語/2")),
        table.listEntities(options, null, null).streamByPage()
            .map(page -> keysOf(page.getValue())).collect(toList()));
    TableAsyncClient async = builder().connectionString(CONNECTION).buildAsyncClient();
    assertEquals(keysOf(table.listEntities()), keysOf(async.listEntities(options).toIterable()));
  }

  @Test
  public void tableSas() {
    fill("a/1", "b/1", "c/1");
    TableClient guest = guest(table.generateSas(
        new TableSasSignatureValues(EXPIRY, TableSasPermission.parse("rau"))
            .setStartPartitionKey("b").setStartRowKey("1")
            .setEndPartitionKey("b").setEndRowKey("9")));
    guest.upsertEntity(at("b/2"));
    guest.submitTransaction(List.of(action(TableTransactionActionType.CREATE, "b/3")));
    refused(403, "AuthorizationFailure", () -> guest.upsertEntity(at("c/2")));
    refused(403, "AuthorizationPermissionMismatch", () -> guest.deleteEntity("b", "1"));
    assertEquals(List.of("b/1", "b/2", "b/3"), keysOf(guest.listEntities()));
  }

  @Test
  public void accountSas() {
    fill("p/r");
    TableClient guest = guest(service.generateAccountSas(new TableAccountSasSignatureValues(
        EXPIRY,
        TableAccountSasPermission.parse("r"),
        TableAccountSasService.parse("t"),
        TableAccountSasResourceType.parse("o"))));
    assertEquals(List.of("p/r"), keysOf(guest.listEntities()));
    refused(403, "AuthorizationResourceTypeMismatch", guest::deleteTable);

    String printed = System.getenv("TRESTLE_SAS_CONNECTION_STRING");
    assertEquals(
        List.of("p/r"), keysOf(builder().connectionString(printed).buildClient().listEntities()));
  }

  @Test
  public void accessPolicies() {
    fill("p/r");
    table.setAccessPolicies(List.of(new TableSignedIdentifier("readers")
        .setAccessPolicy(new TableAccessPolicy().setExpiresOn(EXPIRY).setPermissions("r"))));
    TableAccessPolicy stored = table.getAccessPolicies().getIdentifiers().get(0).getAccessPolicy();
    assertEquals(List.of(EXPIRY, "r"), List.of(stored.getExpiresOn(), stored.getPermissions()));
    TableClient guest = guest(table.generateSas(new TableSasSignatureValues("readers")));
    assertEquals(List.of("p/r"), keysOf(guest.listEntities()));
    table.setAccessPolicies(List.of());
    refused(403, "AuthenticationFailed", () -> guest.getEntity("p", "r"));
  }

  @Test
  public void serviceProperties() {
    service.setProperties(new TableServiceProperties().setCorsRules(List.of(
        new TableServiceCorsRule().setAllowedOrigins("http://app.test").setAllowedMethods("GET,PUT")
            .setAllowedHeaders("*").setExposedHeaders("*").setMaxAgeInSeconds(60))));
    TableServiceProperties stored = service.getProperties();
    assertEquals("GET,PUT", stored.getCorsRules().get(0).getAllowedMethods());
    service.setProperties(stored);
    assertEquals("live", service.getStatistics().getGeoReplication().getStatus().toString());
  }
}
