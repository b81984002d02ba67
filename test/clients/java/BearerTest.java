import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;

import com.azure.core.credential.AccessToken;
import com.azure.core.credential.TokenCredential;
import com.azure.data.tables.TableClient;
import com.azure.data.tables.TableClientBuilder;
import com.azure.data.tables.models.TableEntity;
import com.azure.data.tables.models.TableServiceException;
import com.azure.data.tables.models.TableTransactionAction;
import com.azure.data.tables.models.TableTransactionActionType;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.Proxy;
import java.net.URL;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.time.OffsetDateTime;
import java.util.List;
import org.junit.BeforeClass;
import org.junit.Test;
import org.junit.internal.TextListener;
import org.junit.runner.JUnitCore;
import reactor.core.publisher.Mono;

/** Tests bearer tokens. bearer_suites_test.go starts the server and its issuer. */
public class BearerTest {
  /** Runs the tests straight from this file, with no build. */
  public static void main(String[] args) {
    JUnitCore junit = new JUnitCore();
    junit.addListener(new TextListener(System.out));
    System.exit(junit.run(BearerTest.class).wasSuccessful() ? 0 : 1);
  }

  /** Makes the server's certificate the only one that is trusted. */
  @BeforeClass
  public static void trustServer() throws Exception {
    KeyStore store = KeyStore.getInstance("JKS");
    store.load(null, null);
    Path path = Files.createTempFile("trusted", ".jks");
    path.toFile().deleteOnExit();
    try (InputStream pem = Files.newInputStream(Path.of(System.getenv("CERTIFICATE")));
        OutputStream out = Files.newOutputStream(path)) {
      store.setCertificateEntry(
          "trestle", CertificateFactory.getInstance("X.509").generateCertificate(pem));
      store.store(out, new char[0]);
    }
    System.setProperty("javax.net.ssl.trustStore", path.toString());
  }

  private static TableClient table(String query) {
    TokenCredential credential = request -> Mono.fromCallable(() -> {
      assertEquals(List.of("https://storage.azure.com/.default"), request.getScopes());
      URL url = new URL(System.getenv("TOKEN_URL") + "?" + query);
      try (InputStream token = url.openConnection(Proxy.NO_PROXY).getInputStream()) {
        return new AccessToken(new String(token.readAllBytes()), OffsetDateTime.now().plusHours(1));
      }
    });
    return new TableClientBuilder().endpoint(System.getenv("TRESTLE_ENDPOINT"))
        .tableName("Orders").credential(credential).buildClient();
  }

  private static int statusOf(String query) {
    return assertThrows(TableServiceException.class, () -> table(query).getEntity("a", "1"))
        .getResponse().getStatusCode();
  }

  @Test
  public void tokenWithRoleWritesAndReads() {
    TableClient table = table("");
    table.createTable();
    table.submitTransaction(List.of(new TableTransactionAction(
        TableTransactionActionType.CREATE, new TableEntity("a", "1").addProperty("Total", 7))));
    assertEquals(7, table.getEntity("a", "1").getProperty("Total"));
  }

  @Test
  public void refusalsHaveAzuresStatuses() {
    assertEquals(401, statusOf("lifetime=-1h"));
    assertEquals(403, statusOf("subject=ann"));
  }
}
