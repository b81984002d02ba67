package server_test

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"trestle/proto/clusterpb"
	"trestle/server"
	"trestle/server/internal/auth"
	"trestle/test/must"
)

// hook is an empty reader that does something first.
type hook func()

func (h hook) Read([]byte) (int, error) {
	h()
	return 0, io.EOF
}

func TestABodyThatIsHeldBackDoesNotOutlastItsKey(t *testing.T) {
	s := startSecured(t, server.Config{})
	s.grpc(credential{key: keyNamed("1")}, "CreateTable", `{"table":"Target"}`)
	// The server asks for a body only once it has checked the credential.
	send := func(key, address string, header http.Header, body string) string {
		revoke := hook(func() { s.change(namedKey(key, 0), true) })
		req := must.Get(http.NewRequestWithContext(t.Context(), http.MethodPost, address, io.MultiReader(revoke, strings.NewReader(body))))
		req.Header, req.ContentLength = header, int64(len(body))
		req.Header.Set("Expect", "100-continue")
		return s.do(req)
	}
	s.change(namedKey("rest", writer), false)
	address := "https://" + s.at.Address(0) + "/shop/Target?" + signed("rest", auth.SASRequest{Table: "Target", Permissions: "a"}).sas.Encode()
	must.Contain(t, send("rest", address, http.Header{"Content-Type": {"application/json"}}, `{"PartitionKey":"p","RowKey":"r"}`), "403 AuthenticationFailed")

	s.change(namedKey("console", writer), false)
	session, _ := s.signIn(credential{key: keyNamed("console")})
	must.Contain(t, send("console", s.api("accounts/shop/insert"), session, `{"table":"Target","partitionKey":"p","rowKey":"s"}`), "AuthenticationFailed")
	must.Equal(t, strings.Count(strings.Join(s.trail(), "\n"), "authenticate AuthenticationFailed *2"), 1)
}

func TestABodyThatIsHeldBackDoesNotOutlastAnExpiry(t *testing.T) {
	s := startSecured(t, server.Config{})
	s.grpc(credential{key: keyNamed("1")}, "CreateTable", `{"table":"Target"}`)
	// Any request is checked again if the catalog has changed, as it does just after a start. The second has no such help.
	for range 2 {
		end := time.Now().Add(3 * time.Second).Truncate(time.Second)
		sas := must.Get(auth.SASRequest{Table: "Target", Permissions: "a", Expiry: end}.Sign(account, keyNamed("1")))
		wasAsked, body := false, `{"PartitionKey":"p","RowKey":"r"}`
		outlast := hook(func() {
			wasAsked = true
			must.Await(t, "the SAS has expired", func() bool { return time.Now().After(end) })
		})
		address := "https://" + s.at.Address(0) + "/shop/Target?" + sas.Encode()
		req := must.Get(http.NewRequestWithContext(t.Context(), http.MethodPost, address, io.MultiReader(outlast, strings.NewReader(body))))
		req.Header, req.ContentLength = http.Header{"Content-Type": {"application/json"}, "Expect": {"100-continue"}}, int64(len(body))
		must.Contain(t, s.do(req), "403 AuthenticationFailed")
		must.Equal(t, wasAsked, true)
	}
}

func TestALongPollGetsNoChangeThatWasMadeAfterItsKeysEnd(t *testing.T) {
	s := startSecured(t, server.Config{})
	own := credential{key: keyNamed("1")}
	s.change(namedKey("rest", reader), false)
	s.change(namedKey("grpc", reader), false)
	s.change(namedKey("console", reader), false)
	s.grpc(own, "CreateTable", `{"table":"Target"}`)
	s.grpc(own, "SetHistory", `{"table":"Target","length":"3600s"}`)
	var page struct{ Cursor string }
	must.OK(t, json.Unmarshal([]byte(s.grpc(own, "ReadChanges", `{"table":"Target","start":"START_NOW"}`)), &page))

	var polls sync.WaitGroup
	var overREST, overGRPC, inConsole string
	session, _ := s.signIn(credential{key: keyNamed("console")})
	polls.Go(func() {
		inConsole = s.send(http.MethodPost, s.api("accounts/shop/changes"), session, `{"table":"Target","cursor":"`+page.Cursor+`"}`)
	})
	polls.Go(func() {
		overREST = s.rest(credential{key: keyNamed("rest")}, "GET", "Target/$changes?wait=20&cursor="+page.Cursor, "")
	})
	polls.Go(func() {
		overGRPC = s.grpc(credential{key: keyNamed("grpc")}, "ReadChanges", `{"table":"Target","wait":"20s","cursor":"`+page.Cursor+`"}`)
	})
	must.Await(t, "the polls", func() bool {
		uses := must.Get(s.admin.ListPrincipals(t.Context(), &clusterpb.ListPrincipalsRequest{Account: account})).Uses
		return uses.Last("rest") != 0 && uses.Last("grpc") != 0
	})
	s.change(namedKey("rest", 0), true)
	s.change(namedKey("grpc", 0), true)
	s.change(namedKey("console", 0), true)
	s.grpc(own, "Write", `{"table":"Target","operations":[{"kind":"KIND_INSERT",ENTITY}]}`)
	polls.Wait()
	must.Contain(t, overREST, "403 AuthenticationFailed")
	must.Equal(t, overGRPC, "AuthenticationFailed")
	must.Contain(t, inConsole, "AuthenticationFailed")
}
