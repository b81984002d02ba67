package rpc_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
	"google.golang.org/grpc/metadata"

	"trestle/client"
	"trestle/proto/tablepb"
	"trestle/server"
	"trestle/server/servertest"
	"trestle/test/must"
)

// Azure's SDK signs these tokens, so that the test does not share the server's reading of the rules.
var devCredential, _ = aztables.NewSharedKeyCredential(tablepb.DevAccount, tablepb.DevKey)

func accountSAS(t *testing.T, resourceTypes, permissions string) string {
	t.Helper()
	values := aztables.AccountSASSignatureValues{Services: "t", ResourceTypes: resourceTypes, Permissions: permissions, ExpiryTime: time.Now().UTC().Add(time.Hour)}
	token, err := values.Sign(devCredential)
	must.OK(t, err)
	return token.Encode()
}

func tableSAS(t *testing.T, v aztables.SASSignatureValues) string {
	t.Helper()
	if v.TableName = table; v.ExpiryTime.IsZero() {
		v.ExpiryTime = time.Now().UTC().Add(time.Hour)
	}
	token, err := v.Sign(devCredential)
	must.OK(t, err)
	// The SDK signs the key range, but leaves it out of the token.
	bounds := url.Values{"spk": {v.StartPartitionKey}, "srk": {v.StartRowKey}, "epk": {v.EndPartitionKey}, "erk": {v.EndRowKey}}
	return token + "&" + bounds.Encode()
}

func holderOf(t *testing.T, s *servertest.Server, token string, options ...client.Option) *client.Client {
	t.Helper()
	scheme, _, _ := strings.Cut(s.REST, ":")
	return connect(t, "TableEndpoint="+s.REST+";GrpcEndpoint="+scheme+"://"+s.GRPC+";SharedAccessSignature="+token, options...)
}

func TestASASAllowsOnlyWhatItNames(t *testing.T) {
	s, ctx := servertest.Start(t, 1), t.Context()
	owner := connect(t, s.ConnectionString)
	must.OK(t, owner.CreateTable(ctx, table))
	must.OK(t, owner.CreateTable(ctx, "others"))
	for token, allowed := range map[string]string{
		tableSAS(t, aztables.SASSignatureValues{Permissions: "r"}):    "get query count sum many explain describe",
		tableSAS(t, aztables.SASSignatureValues{Permissions: "a"}):    "insert",
		tableSAS(t, aztables.SASSignatureValues{Permissions: "raud"}): "get query count sum many explain describe insert upsert delete partition patch add change test peek",
		tableSAS(t, aztables.SASSignatureValues{Permissions: "u"}):    "change",
		tableSAS(t, aztables.SASSignatureValues{Permissions: "aud"}):  "insert upsert delete partition patch change",
		accountSAS(t, "o", "r"):         "get query count sum many explain describe elsewhere",
		accountSAS(t, "sc", "l"):        "list",
		accountSAS(t, "c", "c"):         "create",
		accountSAS(t, "co", "d"):        "delete partition drop truncate",
		accountSAS(t, "sco", "rwdlacu"): "get query count sum many explain describe elsewhere insert upsert delete partition list create drop truncate patch add change test peek audited log",
		accountSAS(t, "s", "r"):         "audited",
	} {
		c := holderOf(t, s, token)
		things := c.Table(table)
		for name, err := range map[string]error{
			"get":              must.ErrorOf(things.Get(ctx, "p", "r")),
			"query":            must.ErrorOf(things.QueryPage(ctx, client.Query{})),
			"insert":           must.ErrorOf(things.Insert(ctx, client.Entity{})),
			"upsert":           must.ErrorOf(things.InsertOrMerge(ctx, client.Entity{})),
			"delete":           things.Delete(ctx, "p", "r", client.AnyETag),
			"patch":            must.ErrorOf(things.Batch(ctx, client.Patch("p", "n").Set("N", 1))),
			"add":              must.ErrorOf(things.Batch(ctx, client.Patch("p", "n").Add("N", 1))),
			"change":           must.ErrorOf(things.Batch(ctx, client.Patch("p", "n").IfMatch(client.AnyETag))),
			"test":             must.ErrorOf(things.Batch(ctx, client.Delete("p", "r", client.AnyETag).If("true"))),
			"peek":             must.ErrorOf(things.Batch(ctx, client.Patch("p", "n").ReturnOld())),
			"elsewhere":        must.ErrorOf(c.Table("others").QueryPage(ctx, client.Query{})),
			"list":             must.ErrorOf(c.ListTablesPage(ctx, client.TableQuery{})),
			"create":           c.CreateTable(ctx, table),
			"drop":             c.DeleteTable(ctx, "absent"),
			"sum":              must.ErrorOf(things.Where().Aggregate(ctx)),
			"many":             must.ErrorOf(things.GetMany(ctx, []client.Key{{}})),
			"count":            must.ErrorOf(things.Count(ctx, client.Query{})),
			"explain":          must.ErrorOf(things.Where().Explain(ctx)),
			"describe":         must.ErrorOf(things.Describe(ctx)),
			"partition":        things.DeletePartition(ctx, "p"),
			"truncate":         things.Truncate(ctx),
			"index":            things.CreateIndex(ctx, "N", nil),
			"unindex":          things.DropIndex(ctx, "N"),
			"expiry":           things.SetExpiry(ctx, client.Expiry{TimeToLive: time.Hour}),
			"history":          things.SetHistory(ctx, time.Hour),
			"protect":          things.SetProtection(ctx, true),
			"policies":         must.ErrorOf(things.AccessPolicies(ctx)),
			"set policy":       things.SetAccessPolicy(ctx, client.AccessPolicy{ID: "p"}),
			"end policy":       things.DeleteAccessPolicy(ctx, "p"),
			"audited":          must.ErrorOf(c.Logging(ctx)),
			"log":              c.SetLogging(ctx, client.Logging{}),
			"rename":           c.RenameTable(ctx, "absent", "other"),
			"revive":           must.ErrorOf(c.UndeleteTable(ctx, "absent", client.UndeleteOptions{})),
			"purge":            must.ErrorOf(c.PurgeTable(ctx, "absent", 0)),
			"purging drop":     must.ErrorOf(c.DeleteTableWith(ctx, "absent", client.DeleteOptions{Purge: true})),
			"purging truncate": must.ErrorOf(things.TruncateWith(ctx, client.DeleteOptions{Purge: true})),
			"see deleted": func() error {
				for _, err := range c.ListDeletedTables(ctx, "") {
					return err
				}
				return nil
			}(),
		} {
			reached := err == nil || errors.Is(err, client.ErrEntityNotFound) || errors.Is(err, client.ErrEntityExists) ||
				errors.Is(err, client.ErrTableExists) || errors.Is(err, client.ErrTableNotFound)
			if want := strings.Contains(allowed, name); reached != want || !want && !errors.Is(err, client.ErrForbidden) {
				t.Errorf("with a SAS for %q, %s gave %v", allowed, name, err)
			}
		}
	}
}

func TestNothingLeavesTheKeyRangeOfASAS(t *testing.T) {
	s, ctx := servertest.Start(t, 4), t.Context()
	owner := connect(t, s.ConnectionString)
	must.OK(t, owner.CreateTable(ctx, table))
	for key := range strings.FieldsSeq("a/1 a/2 b/1 b/2 c/1 d/1 d/2 e/1") {
		must.OK(t, must.ErrorOf(owner.Table(table).Insert(ctx, client.Entity{PartitionKey: key[:1], RowKey: key[2:]})))
	}
	token := tableSAS(t, aztables.SASSignatureValues{Permissions: "raud", StartPartitionKey: "b", StartRowKey: "2", EndPartitionKey: "d", EndRowKey: "1"})
	things := holderOf(t, s, token).Table(table)

	// The owner's tokens point at every row, inside the range and out, just as forged ones could.
	pageToken := ""
	for i, want := range []string{"b/2 c/1 d/1", "b/2 c/1 d/1", "b/2 c/1 d/1", "b/2 c/1 d/1", "c/1 d/1", "d/1", "", ""} {
		if got := keysFound(t, things, client.Query{Token: pageToken, PageSize: 1}); got != want {
			t.Errorf("from row %d the SAS sees %q, want %q", i, got, want)
		}
		page, err := owner.Table(table).QueryPage(ctx, client.Query{Token: pageToken, PageSize: 1})
		must.OK(t, err)
		pageToken = page.Next
	}
	if got := keysFound(t, things, client.Query{Filter: "PartitionKey eq 'a' or PartitionKey ge 'd'"}); got != "d/1" {
		t.Errorf("a filter that reaches outside finds %q", got)
	}
	if _, err := things.Get(ctx, "b", "1"); !errors.Is(err, client.ErrForbidden) {
		t.Errorf("a get outside gave %v", err)
	}
	_, err := things.Batch(ctx, client.Delete("d", "1", client.AnyETag), client.Delete("d", "2", client.AnyETag))
	if refusal, ok := errors.AsType[*client.Error](err); !ok || refusal.Operation != 1 || !errors.Is(err, client.ErrForbidden) {
		t.Errorf("a batch that reaches outside gave %v", err)
	}
	if count, err := things.Count(ctx, client.Query{}); count != 3 || err != nil {
		t.Errorf("the count is %d, with %v", count, err)
	}
	if all, err := things.Where().Aggregate(ctx, client.Max("PartitionKey")); err != nil || all.Count != 3 || all.Results[0] != "d" {
		t.Errorf("the aggregate is %v, with %v", all, err)
	}
	if _, err := things.GetMany(ctx, []client.Key{{PartitionKey: "c", RowKey: "1"}, {PartitionKey: "d", RowKey: "2"}}); !errors.Is(err, client.ErrForbidden) {
		t.Errorf("a get of many that reaches outside gave %v", err)
	}
	must.OK(t, owner.Table(table).CreateIndex(ctx, "RowKey", nil))
	if got := keysFound(t, things, client.Query{OrderBy: "RowKey desc", PageSize: 1}); got != "b/2 d/1 c/1" {
		t.Errorf("an ordered query finds %q", got)
	}
	if _, err := things.Where().Explain(ctx); !errors.Is(err, client.ErrForbidden) {
		t.Errorf("explaining gave %v", err)
	}
	for partition, want := range map[string]error{"a": client.ErrForbidden, "b": client.ErrForbidden, "c": nil, "d": client.ErrForbidden, "e": client.ErrForbidden} {
		if err := things.DeletePartition(ctx, partition); !errors.Is(err, want) {
			t.Errorf("deleting the partition %s gave %v", partition, err)
		}
	}
	wholeEnds := holderOf(t, s, tableSAS(t, aztables.SASSignatureValues{Permissions: "d", StartPartitionKey: "a", EndPartitionKey: "a"})).Table(table)
	must.OK(t, wholeEnds.DeletePartition(ctx, "a"))
	if err := wholeEnds.DeletePartition(ctx, "aa"); !errors.Is(err, client.ErrForbidden) {
		t.Errorf("deleting the next partition gave %v", err)
	}
	if got := keysFound(t, owner.Table(table), client.Query{}); got != "b/1 b/2 d/1 d/2 e/1" {
		t.Errorf("the deletes left %q", got)
	}
	widened := holderOf(t, s, strings.Replace(token, "epk=d", "epk=z", 1)).Table(table)
	if _, err := widened.Get(ctx, "e", "1"); !errors.Is(err, client.ErrUnauthenticated) {
		t.Errorf("a token with an edited range gave %v", err)
	}
}

func TestAPatchLocatesItsPartitionWithoutTheRightToRead(t *testing.T) {
	s, ctx := servertest.Start(t, 4), t.Context()
	owner := connect(t, s.ConnectionString)
	must.OK(t, owner.CreateTable(ctx, table))
	things := holderOf(t, s, tableSAS(t, aztables.SASSignatureValues{Permissions: "au", StartPartitionKey: "b", EndPartitionKey: "y"})).Table(table)
	for _, partition := range strings.Split("abcdefghijklmnopqrstuvwxyzb", "") {
		_, err := things.Batch(ctx, client.Patch(partition, "").Set("N", 1))
		if outside := partition == "a" || partition == "z"; outside != errors.Is(err, client.ErrForbidden) || !outside && err != nil {
			t.Errorf("a patch of %s gave %v", partition, err)
		}
	}
	must.Equal(t, keysFound(t, owner.Table(table), client.Query{Filter: "N eq 1 and (PartitionKey lt 'c' or PartitionKey gt 'x')"}), "b/ y/")
}

func TestOnlyPartitionsInTheKeyRangeOfASASAreLocated(t *testing.T) {
	_, conn := start(t)
	token := tableSAS(t, aztables.SASSignatureValues{Permissions: "r", StartPartitionKey: "b", StartRowKey: "2", EndPartitionKey: "d", EndRowKey: "1"})
	md := metadata.Pairs(tablepb.AccountHeader, tablepb.DevAccount, tablepb.SASHeader, token)
	for partition, allowed := range map[string]bool{"": false, "az": false, "b": true, "c": true, "d": true, "d0": false} {
		got := call(t.Context(), conn, md, tablepb.TableService_Locate_FullMethodName, &tablepb.LocateRequest{Table: table, PartitionKey: partition})
		if allowed && got != "OK" || !allowed && got != "PermissionDenied AuthorizationFailure" {
			t.Errorf("locating %q gave %s", partition, got)
		}
	}
}

func TestASASIsHeldToItsTimeAddressAndProtocol(t *testing.T) {
	issuer := httptest.NewTLSServer(nil) // For its certificate, which names 127.0.0.1.
	issuer.Close()
	roots := x509.NewCertPool()
	roots.AddCert(issuer.Certificate())
	trusting := client.WithTLS(&tls.Config{RootCAs: roots})
	plain, secure := servertest.Start(t, 1), servertest.StartWith(t, 1, server.Config{TLS: &tls.Config{Certificates: issuer.TLS.Certificates}})

	// No table is made, so a token that passes finds that there is none.
	passes := client.ErrTableNotFound
	for name, test := range map[string]struct {
		values        aztables.SASSignatureValues
		plain, secure error
	}{
		"expired":       {aztables.SASSignatureValues{ExpiryTime: time.Now().UTC().Add(-time.Minute)}, client.ErrUnauthenticated, client.ErrUnauthenticated},
		"https only":    {aztables.SASSignatureValues{Protocol: aztables.SASProtocolHTTPS}, client.ErrForbidden, passes},
		"this address":  {aztables.SASSignatureValues{IPRange: aztables.IPRange{Start: net.IPv4(127, 0, 0, 1)}}, passes, passes},
		"other address": {aztables.SASSignatureValues{IPRange: aztables.IPRange{Start: net.IPv4(127, 0, 0, 2)}}, client.ErrForbidden, client.ErrForbidden},
	} {
		test.values.Permissions = "r"
		token := tableSAS(t, test.values)
		for c, want := range map[*client.Client]error{holderOf(t, plain, token): test.plain, holderOf(t, secure, token, trusting): test.secure} {
			if _, err := c.Table(table).Get(t.Context(), "p", "r"); !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", name, err, want)
			}
		}
	}
}
