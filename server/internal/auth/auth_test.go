package auth

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/test/must"
)

// directory has the account "shop", with the table "Orders". The account "busy" cannot be looked up.
type directory struct{}

func (directory) Account(_ context.Context, name string) (*clusterpb.Account, error) {
	switch name {
	case "shop":
		return &clusterpb.Account{Name: name, Keys: [][]byte{[]byte("first"), []byte("second")}}, nil
	case "busy":
		return nil, errcode.New(errcode.ServerBusy, "Busy.")
	}
	return nil, errcode.New(errcode.AuthenticationFailed, "No such account.")
}

func (directory) CachedTable(_ context.Context, _, name string) (*clusterpb.Table, error) {
	if !strings.EqualFold(name, "Orders") {
		return nil, errcode.New(errcode.TableNotFound, "No such table.")
	}
	future := new(int64(entity.MaxTicks))
	return &clusterpb.Table{Policies: []*clusterpb.AccessPolicy{
		{Id: "bare"},
		{Id: "readers", Expiry: future, Permissions: new("r")},
		{Id: "lapsed", Expiry: new(int64(0)), Permissions: new("r")},
		{Id: "later", Start: future},
	}}, nil
}

func sign(key, text string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(text))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func outcome(err error) string {
	if err == nil {
		return "ok"
	}
	return string(errcode.From(err).Code)
}

func TestVerifyKey(t *testing.T) {
	for _, c := range []struct {
		account, key string
		age          time.Duration
		want         string
	}{
		{"shop", "first", 14 * time.Minute, "ok"},
		{"shop", "second", -14 * time.Minute, "ok"},
		{"shop", "first", 16 * time.Minute, "AuthenticationFailed"},
		{"shop", "first", -16 * time.Minute, "AuthenticationFailed"},
		{"shop", "third", 0, "AuthenticationFailed"},
		{"nobody", "", 0, "AuthenticationFailed"},
		{"busy", "first", 0, "ServerBusy"},
	} {
		signature := sign(c.key, "text")
		_, err := New(directory{}).VerifyKey(t.Context(), c.account, "text", signature, time.Now().Add(-c.age), Peer{})
		if outcome(err) != c.want {
			t.Errorf("%+v: got %v", c, err)
		}
		if message := fmt.Sprint(err); strings.Contains(message, signature) || strings.Contains(message, sign("first", "text")) {
			t.Errorf("%+v: the error holds a signature", c)
		}
	}
}

var (
	actions = map[string]Action{
		"read-service": ReadService, "write-service": WriteService, "list-tables": ListTables,
		"create-table": CreateTable, "delete-table": DeleteTable, "policies": SetPolicies,
	}
	writes = map[string]entity.OpKind{
		"insert": entity.Insert, "replace": entity.Replace, "merge": entity.Merge,
		"upsert": entity.InsertOrReplace, "upsert-merge": entity.InsertOrMerge, "delete": entity.Delete,
	}
)

// attempt runs one line of a script: an action, or an operation with its table and keys.
func attempt(g Grant, words []string) error {
	if action, ok := actions[words[0]]; ok {
		return g.Allow(action, Table("Orders"))
	}
	table, partitionKey, rowKey := words[1], words[2], words[3]
	if words[0] == "get" {
		return g.Allow(Get, Target{Table: table, PartitionKey: partitionKey, RowKey: rowKey})
	}
	return g.AllowWrite(table, []entity.Op{{Kind: writes[words[0]], Entity: entity.Entity{PartitionKey: partitionKey, RowKey: rowKey}}})
}

func scriptLines() []string {
	script := must.Get(os.ReadFile("testdata/sas.txt"))
	return strings.Split(string(script), "\n")
}

func TestSAS(t *testing.T) {
	var grant Grant
	for i, line := range scriptLines() {
		if line == "" || line[0] == '#' {
			continue
		}
		command, want, _ := strings.Cut(line, " => ")
		var err error
		if words := strings.Fields(command); words[0] == "sas" {
			query, parseErr := url.ParseQuery(words[1])
			if parseErr != nil {
				t.Fatal(parseErr)
			}
			query.Set("sig", sign("second", strings.ReplaceAll(words[2], "|", "\n")))
			peer := Peer{Addr: netip.MustParseAddr("::ffff:192.0.2.10"), Secure: strings.HasSuffix(command, " tls")}
			grant, err = New(directory{}).VerifySAS(t.Context(), "shop", query, peer)
		} else {
			err = attempt(grant, words)
		}
		if outcome(err) != want {
			t.Errorf("sas.txt:%d: %s: got %v, want %s", i+1, command, err, want)
		}
	}
}

func TestZeroGrantAllowsNothing(t *testing.T) {
	for _, line := range []string{"list-tables", "policies", "get T p r", "insert T p r"} {
		if attempt(Grant{}, strings.Fields(line)) == nil {
			t.Errorf("%s is allowed", line)
		}
		if err := attempt(DeveloperGrant(new(clusterpb.Account)), strings.Fields(line)); err != nil {
			t.Errorf("%s with a key: %v", line, err)
		}
	}
}

// FuzzSAS signs each input, to reach past the signature, and then checks that the signature
// is no good for a token that differs in one field.
func FuzzSAS(f *testing.F) {
	for i, line := range scriptLines() {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "sas" {
			f.Add(words[1], uint8(i), "x")
		}
	}
	authenticator := New(directory{})
	f.Fuzz(func(t *testing.T, rawQuery string, field uint8, value string) {
		query, _ := url.ParseQuery(rawQuery)
		text, _ := sas{query}.textToSign("shop")
		query.Set("sig", sign("first", text))
		peer := Peer{Addr: netip.MustParseAddr("192.0.2.10"), Secure: true}
		grant, err := authenticator.VerifySAS(t.Context(), "shop", query, peer)
		if err != nil {
			return
		}
		if grant.May(SetPolicies, Table(query.Get("tn"))) {
			t.Fatal("a SAS may set access policies")
		}
		name := sasFields[int(field)%len(sasFields)]
		before, after := query.Get(name), value
		if name == "tn" {
			before, after = strings.ToLower(before), strings.ToLower(after)
		}
		if name == "sig" || before == after {
			return
		}
		query.Set(name, value)
		if _, err := authenticator.VerifySAS(t.Context(), "shop", query, peer); err == nil {
			t.Fatalf("the signature still holds with %s=%q", name, value)
		}
	})
}

// oneAccount gives the same record for every name, until it is replaced.
type oneAccount struct {
	directory
	record *clusterpb.Account
}

func (d *oneAccount) Account(context.Context, string) (*clusterpb.Account, error) {
	return d.record, nil
}

func TestASignatureThatHasPassedVouchesForNothingElse(t *testing.T) {
	d := &oneAccount{record: &clusterpb.Account{Keys: [][]byte{[]byte("old")}}}
	a := New(d)
	passes := func(text, signature string) bool {
		_, err := a.VerifyKey(t.Context(), "a", text, signature, time.Now(), Peer{})
		return err == nil
	}
	signature := sign("old", "text")
	if first := passes("text", signature); !first || !passes("text", signature) || passes("text", sign("other", "text")) {
		t.Error("the right signature failed, or a wrong one passed")
	}
	for n := range 1000 {
		if text := strings.Repeat("x", n); passes(text, signature) {
			t.Fatalf("it passed for %q", text)
		}
	}
	if d.record = (&clusterpb.Account{Keys: [][]byte{[]byte("new")}}); passes("text", signature) {
		t.Error("it passed after its key was replaced")
	}
}
