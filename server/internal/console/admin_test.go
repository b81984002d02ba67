package console_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"trestle/client"
	"trestle/proto/clusterpb"
	"trestle/server"
	"trestle/server/internal/console"
	"trestle/server/secret"
	"trestle/test/harness"
	"trestle/test/must"
)

const (
	monitorRole = clusterpb.Principal_ROLE_MONITOR
	auditorRole = clusterpb.Principal_ROLE_AUDITOR
	adminRole   = clusterpb.Principal_ROLE_ADMIN
)

func (b browser) as(proof secret.Proof, role clusterpb.Principal_Role) browser {
	return b.withToken(console.OperatorToken(proof, role, time.Now().Add(time.Hour)))
}

func (b browser) changeOperator(p *clusterpb.Principal, remove bool) {
	p.Kind = clusterpb.Principal_KIND_KEY
	must.Get(b.admin().ChangePrincipal(b.t.Context(), &clusterpb.ChangePrincipalRequest{Change: &clusterpb.SetPrincipal{Principal: p, Remove: remove}}))
}

func (b browser) newOperator(name string, role clusterpb.Principal_Role) secret.Credential {
	credential, end := secret.NewCredential(name)
	b.changeOperator(&clusterpb.Principal{Name: name, Role: role, Secret: end.Seed, PublicKey: end.Other}, false)
	return credential
}

// powers tries each call that needs more than a monitor, and names those that were not refused.
func (b browser) powers() string {
	var allowed []string
	for _, name := range []string{"audit", "keys", "create-key", "revoke-key"} {
		if status, _, _ := b.send(http.MethodPost, "/api/"+name, object{"account": "nosuch"}); status != http.StatusForbidden && status != http.StatusUnauthorized {
			allowed = append(allowed, name)
		}
	}
	return strings.Join(allowed, " ")
}

func TestATokenHasOnlyTheRoleThatItAsksForAndItsCredentialHas(t *testing.T) {
	const none, reads, all = "", "audit keys", "audit keys create-key revoke-key"
	b := start(t, server.Config{})
	ann, aud, nightly := b.newOperator("ann", adminRole), b.newOperator("aud", auditorRole), b.newOperator("nightly", clusterpb.Principal_ROLE_BACKUP_WITH_KEYS)
	for proof, want := range map[*[1]secret.Proof][]string{
		{b.secrets}: {none, reads, all}, {ann}: {none, reads, all}, {aud}: {none, reads, none}, {nightly}: {none, none, none},
	} {
		for i, role := range console.TokenRoles() {
			if got := b.as(proof[0], role).powers(); got != want[i] {
				t.Errorf("a token of %q as %s may %q, want %q", proof[0].Operator(), role.Label(), got, want[i])
			}
		}
	}
	must.Contain(t, b.as(aud, adminRole).expect(http.StatusForbidden, "session", object{}), "asks for the role admin", "has the role auditor")
	must.Equal(t, b.signIn(firstKey).powers(), none)
	b.as(ann, adminRole).expect(http.StatusForbidden, "/tables", object{})

	for _, proof := range []secret.Proof{b.secrets, ann} {
		plain := console.OperatorToken(proof, monitorRole, time.Now().Add(time.Hour))
		must.Equal(t, strings.HasPrefix(plain, "operator."), true) // As a node of the last release reads it.
		must.Equal(t, b.withToken(strings.Replace(plain, "operator", "admin", 1)).powers(), none)
	}
	// This is how the last release makes one.
	claims, mac := fmt.Sprintf("operator..%d.", time.Now().Unix()+3600), hmac.New(sha256.New, b.secrets.ConsoleKeys()[0])
	mac.Write([]byte(claims))
	released := b.withToken(claims + base64.RawURLEncoding.EncodeToString(mac.Sum(nil)))
	must.Contain(t, released.do("accounts", object{}), `"shop"`)
	must.Equal(t, released.powers(), none)

	b.changeOperator(&clusterpb.Principal{Name: "ann"}, true)
	must.Equal(t, b.as(ann, adminRole).powers(), none)
}

// revoking is a body that has a credential revoked before it gives its first byte.
type revoking struct {
	io.Reader
	revoke func()
}

func (r revoking) Read(p []byte) (int, error) {
	r.revoke()
	return r.Reader.Read(p)
}

func TestABodyThatIsHeldBackDoesNotOutlastItsCredential(t *testing.T) {
	b := start(t, server.Config{})
	// The client sends the body only once the node has checked the token and asks for it.
	b = b.as(b.newOperator("ann", adminRole), adminRole).with("Expect", "100-continue")
	body := revoking{strings.NewReader(`{"account":"shop","name":"late","role":"owner"}`), sync.OnceFunc(func() { b.changeOperator(&clusterpb.Principal{Name: "ann"}, true) })}
	req := must.Get(http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+b.node.Address(server.AdminPortOffset)+"/api/create-key", body))
	req.Header = b.header
	resp, err := (&http.Client{Transport: &http.Transport{ExpectContinueTimeout: time.Minute}}).Do(req)
	must.OK(t, err)
	defer resp.Body.Close()
	must.Equal(t, resp.StatusCode, http.StatusUnauthorized)
}

// audited returns who did what with success, the latest first.
func (b browser) audited(filter object) (found []string) {
	for _, r := range decode[struct {
		Records []struct{ Credential, Action, Result, Address string }
	}](b, "audit", filter).Records {
		if r.Result == "ok" && r.Address == "127.0.0.1" {
			found = append(found, r.Credential+" "+r.Action)
		}
	}
	return found
}

func TestEachChangeToATableIsAuditedThoughItsAccountLogsNothing(t *testing.T) {
	b := start(t, server.Config{})
	auditor, owner := b.as(b.secrets, auditorRole), b.signIn(secondKey)
	row := object{"table": "Orders", "partitionKey": "p", "rowKey": "r"}
	change := func(name string) {
		args := maps.Clone(row)
		args["etag"] = decode[struct{ ETag string }](owner, "/get", row).ETag
		owner.do(name, args)
	}
	owner.do("/create-table", object{"table": "Orders"})
	// This is not the console's, and so is left to the account's Logging.
	must.Get(harness.Client(t, b.node).Table("Orders").Insert(t.Context(), client.Entity{PartitionKey: "by", RowKey: "sdk"}))
	owner.do("/insert", row)
	change("/edit")
	change("/delete")
	owner.do("/set-protection", object{"table": "Orders", "protected": true})
	owner.do("/set-policy", object{"table": "Orders", "id": "partner"})
	owner.do("/delete-policy", object{"table": "Orders", "id": "partner"})
	must.Equal(t, owner.do("/policies", object{"table": "Orders"}), "[]")
	want := []string{"key/2 create_table", "key/2 delete", "key/2 delete_policy", "key/2 insert", "key/2 set_policy", "key/2 set_protection", "key/2 update"}
	must.Eventually(t, "the trail", func() error {
		if got := slices.Sorted(slices.Values(auditor.audited(object{"table": "Orders"}))); !slices.Equal(got, want) {
			return fmt.Errorf("it has %q", got)
		}
		return nil
	})
}

func TestKeysAndPoliciesAreChangedUnderTheRightCredential(t *testing.T) {
	b := start(t, server.Config{})
	ann, owner := b.as(b.newOperator("ann", adminRole), adminRole), b.signIn(firstKey)
	owner.do("/create-table", object{"table": "Orders"})
	owner.do("/set-policy", object{"table": "Orders", "id": "partner", "permissions": "r", "expiry": "2100-01-02 03:04"})
	must.Contain(t, owner.do("/policies", object{"table": "Orders"}), `{"id":"partner","permissions":"r","start":"","expiry":"2100-01-02T03:04:00Z"}`)

	till := object{"account": "shop", "name": "till", "role": "reader", "tables": []string{"Orders"}, "expires": "90d"}
	made := decode[struct{ Key []byte }](ann, "create-key", till)
	must.Contain(t, b.signIn(made.Key).do("session", object{}), "reader of Orders")
	must.Contain(t, ann.expect(http.StatusBadRequest, "create-key", till), "is in use")
	must.Contain(t, ann.expect(http.StatusBadRequest, "create-key", object{"account": "shop", "name": "boss", "role": "admin"}), "not one that can be had")
	ann.expect(http.StatusBadRequest, "create-key", object{"account": "shop", "name": "old", "role": "reader", "expires": "1970-01-01"})
	// With no account, these would be about the operators' credentials.
	ann.expect(http.StatusBadRequest, "revoke-key", object{"name": "ann"})
	ann.expect(http.StatusBadRequest, "keys", object{})
	listed := ann.do("keys", object{"account": "shop"})
	must.Contain(t, listed, `"name":"till"`, time.Now().UTC().AddDate(0, 0, 90).Format(`"expires":"2006-`))
	must.Equal(t, strings.Contains(listed, base64.StdEncoding.EncodeToString(made.Key)), false)
	b.as(b.secrets, adminRole).do("revoke-key", object{"account": "shop", "name": "till"})
	b.expect(http.StatusUnauthorized, "sign-in", credentials("shop", made.Key))

	changes := ann.audited
	must.Equal(t, changes(object{"account": "shop", "since": "1h"}), []string{"console-token revoke_key", "operator/ann create_key", "key/1 set_policy", "key/1 create_table"})
	must.Equal(t, changes(object{"table": "orders"}), []string{"key/1 set_policy", "key/1 create_table"})
	must.Equal(t, len(changes(object{"until": "1h"})), 0)
	must.Equal(t, changes(object{})[0], "operator/ann read_audit")
	must.Contain(t, ann.expect(http.StatusBadRequest, "audit", object{"since": "yesterday"}), "Since must be a time")
}
