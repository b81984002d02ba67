package cli_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"trestle/test/harness"
	"trestle/test/internal/note"
	"trestle/test/must"
)

func startOneNode(t *testing.T) *harness.Cluster {
	return harness.StartCluster(t, harness.Options{Nodes: 1, InitFlags: []string{"--replicas=1", "--ranges=1"}})
}

// mayDo says what Azure's SDK can do to the note with a connection string, or else the code that refuses a read.
func mayDo(t *testing.T, connection string) string {
	table := note.Table(t, connection, nil)
	_, err := table.GetEntity(t.Context(), "p", "r", nil)
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return refusal.ErrorCode
	}
	must.OK(t, err)
	if _, err := table.UpsertEntity(t.Context(), []byte(note.JSON), nil); err != nil {
		return "read"
	}
	return "write"
}

const refusedKey = "AuthenticationFailed"

func words(text string) string { return strings.Join(strings.Fields(text), " ") }

type listedKey struct {
	Name, Key string
	Expires   time.Time
	LastUsed  time.Time `json:"last_used"`
}

func TestNamedKeysAndGrants(t *testing.T) {
	t.Parallel()
	dev := harness.StartDev(t, "--in-memory")
	o := dev.Shell(t).With("TRESTLE_JOIN=" + dev.Address(0))
	o.Run("cluster", "token")
	o.Run("account", "create", "shop")
	writer := o.Run("key", "create", "shop", "app", "--role=writer", "--table=notes", "--table=Carts")
	note.Write(t, writer, nil)
	reader := o.Run("key", "create", "shop", "reports", "--role=reader", "--expires=90d", "--grpc-endpoints")
	note.Want(t, reader)
	reader, _, _ = strings.Cut(reader, "GrpcEndpoint")
	chosen := must.TempFile(t, harness.NewKey())
	elsewhere := o.Run("key", "create", "shop", "other", "--role=owner", "--table=Other", "--key-file", chosen)
	must.Equal(t, []string{mayDo(t, writer), mayDo(t, reader), mayDo(t, elsewhere)}, []string{"write", "read", "AuthorizationPermissionMismatch"})

	for want, command := range map[string]string{
		"is in use":                      "key create shop app --role=reader",
		"must be reader, writer or":      "key create shop new --role=admin",
		"has passed":                     "key create shop new --role=reader --expires=2001-01-01",
		"--expires is empty":             "key create shop new --role=reader --expires=",
		"can't be a table's name":        "key create shop new --role=reader --table=",
		"already, as its key other":      "key create shop new --role=reader --key-file=" + chosen,
		"has that key already, as":       "account rotate shop --key=1 --yes --key-file=" + chosen,
		`no account "absent"`:            "key list absent",
		`there is no key "ap"`:           "key revoke shop ap",
		"account rotate shop --key 2":    "key revoke shop 2",
		"either one ACCOUNT":             "grant list shop --cluster",
		"either --subject or --group":    "grant create shop --role=reader",
		"must be monitor, auditor":       "grant create --cluster --group=g --role=owner",
		"can't be for some tables":       "grant create --cluster --group=g --role=admin --table=notes",
		"there is no grant to the group": "grant revoke shop --group=g",
	} {
		o.Refuses(want, strings.Fields(command)...)
	}
	o.Refuses("give one ACCOUNT", "key", "list", "")

	var keys []listedKey
	must.Await(t, "the last uses are stored", func() bool {
		keys = harness.JSON[[]listedKey](o, "key", "list", "shop")
		return !keys[2].LastUsed.IsZero() && !keys[4].LastUsed.IsZero()
	})
	must.Equal(t, keys[:2], []listedKey{{Name: "1"}, {Name: "2"}})
	must.Equal(t, time.Until(keys[4].Expires).Round(time.Hour), 90*24*time.Hour)
	must.Contain(t, words(o.Run("key", "list", "shop")), "2 owner (all) never - app writer notes,Carts never 2")
	o.Run("key", "revoke", "shop", "app")
	must.Equal(t, []string{mayDo(t, writer), mayDo(t, reader)}, []string{refusedKey, "read"})

	o.Run("grant", "create", "shop", "--subject=ann", "--role=reader")
	o.Run("grant", "create", "shop", "--subject=ann", "--role=writer", "--table=notes")
	o.Run("grant", "create", "--cluster", "--group=ann", "--role=auditor")
	must.Equal(t, words(o.Run("grant", "list", "--cluster")), "SUBJECT GROUP ROLE EXPIRES - ann auditor never")
	o.Refuses("no grant of the role owner", "grant", "revoke", "shop", "--subject=ann", "--role=owner")
	o.Run("grant", "revoke", "shop", "--subject=ann", "--role=reader")
	must.Equal(t, words(o.Run("grant", "list", "shop")), "SUBJECT GROUP ROLE EXPIRES TABLES ann - writer never notes")
	o.Run("grant", "revoke", "shop", "--subject=ann")
	must.Equal(t, o.Run("grant", "list", "shop", "--json"), "[]")

	// The development server's own secret must not stand in for a credential that was given.
	withCredential(o, "watch", "monitor").Refuses("needs the role auditor or admin", "key", "list", "shop")
}

// withCredential keeps the cluster secret in its variable, over which the credential must prevail.
func withCredential(o harness.Shell, name, role string) harness.Shell {
	return o.With("TRESTLE_CREDENTIAL=" + o.Run("operator", "create", name, "--role", role))
}

func consoleStatus(t *testing.T, n *harness.Node, token string) int {
	req := must.Get(http.NewRequestWithContext(t.Context(), http.MethodPost, n.Admin("/api/session"), strings.NewReader("{}")))
	req.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	resp, err := http.DefaultClient.Do(req)
	must.OK(t, err)
	defer resp.Body.Close()
	return resp.StatusCode
}

func TestOperatorsCredentials(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.Options{InitFlags: []string{"--ranges=1"}})
	o := c.Shell()
	admin := withCredential(o, "root", "admin")
	credential := admin.Run("operator", "create", "watch", "--role=monitor")
	file, monitor := must.TempFile(t, credential+"\n"), o.With("TRESTLE_CREDENTIAL="+credential)
	monitor.Run("account", "list")
	monitor.Run("account", "limit", c.Nodes[0].Account, "0", "--cluster-secret-file", must.TempFile(t, c.Secret))
	o.Refuses("needs the role admin, which operator/watch does not have", "account", "create", "shop", "--credential-file", file)
	monitor.Refuses("needs the role admin", "operator", "create", "more", "--role=admin")
	o.Refuses("is an operator's credential", "account", "list", "--cluster-secret-file", file)
	o.Refuses("is not what", "account", "list", "--credential-file", must.TempFile(t, credential[:len(credential)-1]))
	o.Refuses("open trestle-operator.watch....", "account", "list", "--credential-file", credential)
	must.Contain(t, words(o.Run("operator", "list")), "root admin never", "watch monitor never")

	harness.NewShell(t).Refuses("secret", "cluster", "token", "--join", c.Nodes[0].Address(0))
	token := admin.Run("cluster", "token")
	must.Equal(t, consoleStatus(t, c.Nodes[1], token), http.StatusOK)
	must.Equal(t, consoleStatus(t, c.Nodes[1], strings.Replace(monitor.Run("cluster", "token"), "watch", "root", 1)), http.StatusUnauthorized)
	admin.Run("operator", "revoke", "root")
	must.Equal(t, consoleStatus(t, c.Nodes[1], token), http.StatusUnauthorized)
	admin.Refuses("does not know the credential", "account", "list")

	c.Nodes[1].Kill()
	c.Nodes[2].Kill()
	must.Contain(t, monitor.Try("cluster", "status").Stdout, c.Nodes[2].Address(0), "down")
}

func TestNamedKeysAndGrantsInBackups(t *testing.T) {
	t.Parallel()
	o, dir, identity := startOneNode(t).Shell(), t.TempDir(), must.Get(age.GenerateX25519Identity())
	recipient, identityFile := identity.Recipient().String(), must.TempFile(t, identity.String())
	note.Write(t, o.Run("account", "create", "shop"), nil)
	secret := "a secret of thirty-six plain letters"
	app := o.Run("key", "create", "shop", "app", "--role=reader", "--key-file", must.TempFile(t, base64.StdEncoding.EncodeToString([]byte(secret))))
	o.Run("grant", "create", "shop", "--group=staff", "--role=writer")
	keyless, keyed := withCredential(o, "plain", "backup"), withCredential(o, "keyed", "backup-with-keys")
	restore := func(place string, flags ...string) string {
		return o.Exits(0, append([]string{"restore", filepath.Join(dir, place), "--account=shop", "--identity", identityFile}, flags...)...).Stderr
	}
	restoreAnew := func(place string, flags ...string) string {
		o.Run("account", "delete", "shop", "--yes", "--purge")
		return restore(place, flags...)
	}

	keyless.Refuses("leave them out with --no-keys", "backup", dir+"/locked", "--encrypt-to", recipient)
	must.Contain(t, keyless.Run("backup", dir+"/locked", "--encrypt-to", recipient, "--no-keys"), "encrypted, without account keys")
	must.Contain(t, keyless.Run("backup", dir+"/locked", "--encrypt-to", recipient, "--no-keys"), "No entity has changed")
	keyless.Refuses("A restore needs the role admin", "restore", dir+"/locked", "--identity", identityFile, "--account=shop", "--table=notes", "--as=other")
	keyed.Run("backup", dir+"/keyed", "--encrypt-keys-to", recipient)
	var manifest struct {
		Backup struct{ Accounts []struct{ Record []byte } }
	}
	must.OK(t, json.Unmarshal([]byte(must.ReadFile(t, dir, "keyed", "manifest.json")), &manifest))
	if records := fmt.Sprintf("%s", manifest.Backup.Accounts); !strings.Contains(records, "staff") || strings.Contains(records, secret) {
		t.Errorf("the manifest has %q", records)
	}

	follow := func(line string) []*harness.Process {
		both := []*harness.Process{
			keyless.Start("backup", dir+"/followed", "--follow"), keyed.Start("backup", dir+"/followed-keys", "--follow", "--encrypt-to", recipient),
		}
		for _, follower := range both {
			follower.WaitForLog(line)
		}
		return both
	}
	followers := follow("Backed up")
	// That place's follower has no keys, so those of this backup go with its later accounts.
	keyed.Run("backup", dir+"/followed", "--encrypt-keys-to", recipient)
	o.Run("key", "revoke", "shop", "app")
	o.Run("grant", "revoke", "shop", "--group=staff")
	successor := o.Run("key", "create", "shop", "app", "--role=writer")
	writeAndStop := func(followers []*harness.Process) {
		must.Equal(t, mayDo(t, successor), "write")
		for _, follower := range followers {
			follower.StopCleanly()
		}
	}
	// The first stop stores the catalog, and the second a moment that is surely after it.
	writeAndStop(followers)
	writeAndStop(follow("goes on from"))
	follower := keyless.Start("backup", dir+"/ended", "--follow")
	follower.WaitForLog("Backed up")
	o.Run("operator", "revoke", "plain")
	must.Equal(t, follower.Wait(), 1)
	must.Contain(t, follower.Log(), `"plain" has been revoked`)

	o.Run("account", "delete", "shop", "--yes", "--purge")
	must.Contain(t, restore("keyed"), "has 1 named key and 1 grant from the backup")
	must.Equal(t, mayDo(t, app), "read")
	o.Run("key", "revoke", "shop", "app")
	o.Run("grant", "revoke", "shop", "--group=staff")
	o.With("TRESTLE_CONNECTION_STRING="+o.Run("account", "keys", "shop", "--connection-string")).Run("table", "delete", "notes", "--yes", "--purge")
	must.Contain(t, restore("keyed"), "gets none of the backup's named keys and grants")
	must.Equal(t, []string{mayDo(t, app), o.Run("grant", "list", "shop", "--json")}, []string{refusedKey, "[]"})

	must.Contain(t, restoreAnew("keyed", "--new-keys"), "lacks its named keys app", "0 named keys and 1 grant")
	must.Contain(t, restoreAnew("locked"), "lacks its named keys app")
	must.Equal(t, len(harness.JSON[[]listedKey](o, "key", "list", "shop")), 2)
	must.Contain(t, restoreAnew("followed"), "lacks its named keys app")
	must.Equal(t, mayDo(t, app), refusedKey)
	restoreAnew("followed-keys")
	must.Equal(t, []string{mayDo(t, app), mayDo(t, successor), o.Run("grant", "list", "shop", "--json")}, []string{refusedKey, "write", "[]"})
}

func TestAStandbyHasNamedKeysButItsOwnOperators(t *testing.T) {
	t.Parallel()
	east, west := startOneNode(t), startOneNode(t)
	primary, standby := withCredential(east.Shell(), "east", "admin"), withCredential(west.Shell(), "west", "admin")
	note.Write(t, primary.Run("account", "create", "shop"), nil)
	keyOnStandby := func(name string) string {
		return strings.ReplaceAll(primary.Run("key", "create", "shop", name, "--role=reader"), east.Nodes[0].Address(0), west.Nodes[0].Address(0))
	}
	early := keyOnStandby("early")
	standby.Run("account", "delete", west.Nodes[0].Account, "--yes")
	standby.Run("standby", "follow", "--link-file", must.TempFile(t, primary.Run("standby", "link")))
	awaitStandby(t, west, "following")
	must.Equal(t, mayDo(t, early), "read")

	late := keyOnStandby("late")
	primary.Run("grant", "create", "shop", "--subject=ann", "--role=reader")
	primary.Run("key", "revoke", "shop", "early")
	must.Await(t, "the revocation arrives", func() bool { return mayDo(t, early) == refusedKey })
	must.Equal(t, mayDo(t, late), "read")
	must.Contain(t, standby.Run("grant", "list", "shop"), "ann")
	standby.Refuses("read-only", "key", "revoke", "shop", "late")
	standby.Run("operator", "create", "watch", "--role=monitor")
	operators := harness.JSON[[]listedKey](standby, "operator", "list")
	must.Equal(t, []string{operators[0].Name, operators[len(operators)-1].Name}, []string{"watch", "west"})
	trail := primary.Run("audit", "--json")
	if copies := strings.Count(trail, "read_for_standby"); strings.Count(trail, "create_link") != 1 || copies == 0 || strings.Count(trail, "link/") != copies {
		t.Errorf("the primary's trail must have the link's copy, and none of its other calls:\n%s", trail)
	}
}
