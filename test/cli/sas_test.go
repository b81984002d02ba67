package cli_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"trestle/client"
	"trestle/test/harness"
	"trestle/test/internal/note"
	"trestle/test/must"
)

func TestSASAllowsWhatWasAskedAndNoMore(t *testing.T) {
	t.Parallel()
	dev := harness.StartDev(t, "--in-memory")
	sh := dev.Shell(t)
	note.Write(t, dev.ConnectionString(), nil)
	sign := func(args ...string) string {
		return sh.Run(append([]string{"sas", "-o", "connection-string"}, args...)...)
	}
	insert := func(connection, partitionKey string) error {
		_, err := connect(t, connection).Table("notes").InsertOrMerge(t.Context(), client.Entity{PartitionKey: partitionKey, RowKey: "new"})
		return err
	}

	reader := sign("table", "notes")
	note.Want(t, reader)
	if strings.Contains(reader, "AccountName") {
		t.Fatal("with an AccountName, Azure's Go SDK would send the signature to Azure")
	}
	azure, err := aztables.NewClientWithNoCredential(dev.REST()+"/notes?"+sh.Run("sas", "table", "notes"), nil)
	must.OK(t, err)
	_, err = azure.GetEntity(t.Context(), "p", "r", nil)
	must.OK(t, err)
	const odd = "a b&c=+;é"
	ranged := sign("table", "notes", "--permissions", "ua", "--start-pk", odd, "--end-pk", odd, "--ip", "127.0.0.1-127.0.0.9", "--start", "-1h")
	must.OK(t, insert(ranged, odd))
	whole := sign("account", "--permissions", "clau", "--expiry", "2100-01-01")
	must.OK(t, connect(t, whole).CreateTable(t.Context(), "more"))
	must.OK(t, insert(whole, "any"))
	for what, err := range map[string]error{
		"a write by a reader":  insert(reader, "p"),
		"a key out of range":   insert(ranged, "p"),
		"a deletion":           connect(t, whole).DeleteTable(t.Context(), "more"),
		"plain text":           insert(sign("account", "--permissions", "au", "--https-only"), "p"),
		"another address":      insert(sign("account", "--permissions", "au", "--ip", "192.0.2.1"), "p"),
		"a use before its day": insert(sign("account", "--permissions", "au", "--start", "1h", "--expiry", "2h"), "p"),
	} {
		if !errors.Is(err, client.ErrForbidden) && !errors.Is(err, client.ErrUnauthenticated) {
			t.Errorf("%s got %v", what, err)
		}
	}

	response, err := http.Get(sh.Run("sas", "table", "notes", "-o", "url") + "&$format=application/json")
	must.OK(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Errorf("the URL answers %s", response.Status)
	}
}

func TestSASThatCouldNeverWorkIsRefused(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"table notes --permissions rxd":             `letters from "raud"`,
		"table no":                                  "3",
		"table notes --expiry 2001-01-01":           "in the future",
		"table notes --expiry soon":                 "--expiry must be",
		"table notes --start-rk a":                  "needs its PartitionKey",
		"table notes --start-pk b --end-pk a":       "ends before it starts",
		"table notes --end-pk=":                     "--end-pk is empty",
		"account --ip 10.0.0.0/8":                   "must be an IP address",
		"account --ip 10.0.0.9-10.0.0.1":            "ends before it starts",
		"account --expiry 0001-01-01":               "--expiry must be",
		"account AccountName=a;AccountKey=c2VjcmV0": `AccountKey=..."`,
		"account --resource-types=":                 "resource types",
		"account --grpc-endpoints":                  "goes with --output connection-string",
		"account -o xml":                            "--output must be",
		"account --connection-string=Account=x":     "not a known setting",
	} {
		harness.NewShell(t).Refuses(want, append([]string{"sas"}, strings.Fields(args)...)...)
	}
}

func TestSASSaysWhenItLeavesOutAGrpcEndpointThatIsNeeded(t *testing.T) {
	t.Parallel()
	const account = "AccountName=shop;AccountKey=c2VjcmV0;TableEndpoint=http://127.0.0.1:1/shop"
	sign := []string{"sas", "account", "-o", "connection-string"}
	for grpc, needed := range map[string]bool{"": false, "http://127.0.0.1:12,http://127.0.0.1:2": false, "http://127.0.0.1:3": true} {
		r := harness.NewShell(t, "TRESTLE_CONNECTION_STRING="+account+";GrpcEndpoint="+grpc).Exits(0, sign...)
		if strings.Contains(r.Stdout, "GrpcEndpoint") || strings.Contains(r.Stderr, "--grpc-endpoints") != needed {
			t.Errorf("with GrpcEndpoint=%s it ended with %v", grpc, r)
		}
	}
	harness.NewShell(t, "TRESTLE_CONNECTION_STRING="+account).Refuses("needs a connection string that has them", append(sign, "--grpc-endpoints")...)
}
