package server_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/server"
	"trestle/server/internal/auth"
	"trestle/test/must"
)

// trail spells the account's records, having checked that each has a line in the log.
func (s *secured) trail() (lines []string) {
	s.t.Helper()
	resp, err := s.admin.ReadAudit(s.t.Context(), &clusterpb.ReadAuditRequest{Query: &clusterpb.AuditQuery{Account: account}})
	must.OK(s.t, err)
	for _, r := range resp.Page.Records {
		if r.Address != "127.0.0.1" {
			s.t.Errorf("%v is not from the client's address", r)
		}
		must.Contain(s.t, s.log.String(), fmt.Sprintf("msg=audit action=%s result=%s", r.Action, r.Result))
		words := slices.DeleteFunc([]string{r.Credential, r.Action, r.Table, r.NewTable, r.Detail, r.Result}, func(word string) bool { return word == "" })
		if r.Count > 1 {
			words = append(words, fmt.Sprint("*", r.Count))
		}
		if r.Action != "init_cluster" {
			lines = append(lines, strings.Join(words, " "))
		}
	}
	return lines
}

func TestTheTrailHasEachChangeAndEachRefusal(t *testing.T) {
	s := startSecured(t, server.Config{})
	own, app := credential{key: keyNamed("2")}, credential{key: keyNamed("app")}
	sas := signed("1", auth.SASRequest{ResourceTypes: "sco", Permissions: "d"})
	s.change(namedKey("app", writer, "Orders"), false)
	for range 3 {
		s.rest(app, "POST", "Tables", `{"TableName":"Orders"}`)
	}
	s.rest(app, "POST", "Orders", `{"PartitionKey":"private-p","RowKey":"private-r","Name":"private-v"}`)
	s.rest(app, "DELETE", "Tables('Orders')", "")
	s.grpc(app, "DeletePartition", `{"table":"Orders","partitionKey":"private-p"}`)
	s.grpc(app, "Query", `{"table":"private-table"}`)
	s.grpc(own, "CreateIndex", `{"table":"Orders","property":"Name"}`)
	s.grpc(own, "SetExpiry", `{"table":"Orders","expiry":{"timeToLive":"3600s"}}`)
	s.console(own, "export", `{"table":"Orders","format":"csv","filter":"Name eq 'private-v'"}`)
	s.console(own, "set-protection", `{"table":"Orders","protected":true}`)
	s.grpc(sas, "TruncateTable", `{"table":"Orders"}`)
	s.grpc(own, "SetProtection", `{"table":"Orders"}`)
	s.grpc(sas, "TruncateTable", `{"table":"Orders"}`)
	s.grpc(own, "RenameTable", `{"table":"Orders","newName":"Sales"}`)
	s.grpc(own, "DeleteTable", `{"table":"Sales","purge":true}`)
	s.change(namedKey("app", 0), true)
	s.rest(app, "GET", "Tables", "")
	s.grpc(app, "ListTables", "{}")
	s.console(app, "tables", "{}")
	must.Equal(t, s.trail(), []string{
		"cluster-secret create_key app as writer of Orders ok",
		"key/app create_table Orders ok",
		"key/app create_table Orders TableAlreadyExists *2",
		"key/app delete_table Orders AuthorizationPermissionMismatch",
		"key/app delete_partition Orders ok",
		"key/app query AuthorizationPermissionMismatch",
		"key/2 create_index Orders Name ok",
		"key/2 set_expiry Orders 1h0m0s ok",
		"key/2 export Orders ok",
		"key/2 set_protection Orders on ok",
		"sas/1 truncate_table Orders kept for 1h0m0s TableProtected",
		"key/2 set_protection Orders off ok",
		"sas/1 truncate_table Orders kept for 1h0m0s ok",
		"key/2 rename_table Orders Sales ok",
		"key/2 delete_table Sales purged ok",
		"cluster-secret revoke_key app ok",
		"authenticate AuthenticationFailed *3",
	})
	for _, secret := range []string{"private-", base64.StdEncoding.EncodeToString(app.key), sas.sas.Get("sig")} {
		if log := s.log.String(); strings.Contains(log, secret) {
			t.Errorf("the log has %q:\n%s", secret, log)
		}
	}
}

func TestTheLoggingPropertyChoosesWhichRequestsAreRecorded(t *testing.T) {
	s := startSecured(t, server.Config{})
	own := credential{key: keyNamed("1")}
	s.grpc(own, "CreateTable", `{"table":"Target"}`)
	for _, switches := range [][]any{{true, false, false}, {false, true, false}, {false, false, true}, {false, false, false}} {
		must.Contain(t, s.rest(own, "PUT", "?restype=service&comp=properties", fmt.Sprintf(`<StorageServiceProperties><Logging><Version>1.0</Version><Read>%t</Read>
			<Write>%t</Write><Delete>%t</Delete><RetentionPolicy><Enabled>false</Enabled></RetentionPolicy></Logging></StorageServiceProperties>`, switches...)), "202")
		s.grpc(own, "Write", `{"table":"Target","operations":[{"kind":"KIND_INSERT",ENTITY}]}`)
		s.grpc(own, "GetEntity", `{"table":"Target",KEYS}`)
		s.console(own, "get", `{"table":"Target",KEYS}`)
		s.rest(own, "POST", "$batch", "DELETE")
		s.rest(own, "GET", "Target(PartitionKey='p',RowKey='r')", "")
	}
	must.Equal(t, s.trail()[1:], []string{
		"key/1 set_service_properties logging read=true write=false delete=false ok",
		"key/1 get Target ok *2",
		"key/1 get Target ResourceNotFound",
		"key/1 set_service_properties logging read=false write=true delete=false ok",
		"key/1 insert Target ok",
		"key/1 set_service_properties logging read=false write=false delete=true ok",
		"key/1 delete Target ok",
		"key/1 set_service_properties logging read=false write=false delete=false ok",
	})
	must.Equal(t, strings.Count(s.log.String(), "action=get "), 3)
}

func TestARecordNamesTheRightAccountTableAndResult(t *testing.T) {
	s := startSecured(t, server.Config{})
	own, app := credential{key: keyNamed("1")}, credential{key: keyNamed("app")}
	s.change(namedKey("app", writer, "Target"), false)
	s.grpc(own, "CreateTable", `{"table":"Target"}`)
	s.grpc(own, "SetHistory", `{"table":"Target","length":"3600s"}`)
	s.grpc(own, "SetLogging", `{"logging":{"write":true,"delete":true}}`)
	other := &clusterpb.Account{Name: "other", Keys: [][]byte{keyNamed("3"), keyNamed("4")}}
	must.OK(t, must.ErrorOf(s.admin.CreateAccount(t.Context(), &clusterpb.CreateAccountRequest{Account: other})))
	before := len(s.trail())

	s.grpc(app, "Write", `{"table":"Target","operations":[{"kind":"KIND_INSERT",ENTITY}],"routing":{"writeId":"AAAAAAAAAAAAAAAAAAAAAA==","rangeId":1,"tableId":999}}`)
	var written struct{ Timestamp string }
	must.OK(t, json.Unmarshal([]byte(s.grpc(app, "Write", `{"table":"Target","operations":[{"kind":"KIND_INSERT",ENTITY}]}`)), &written))
	s.grpc(own, "RestoreTable", `{"table":"Target","newTable":"Copy","filter":"RowKey eq 'r'","asOf":"`+written.Timestamp+`"}`)
	const changeSet = "--b\r\nContent-Type: multipart/mixed; boundary=c\r\n\r\n--c\r\nContent-Type: application/http\r\n\r\n" +
		"DELETE /shop/Target(PartitionKey='p',RowKey='r') HTTP/1.1\r\nIf-Match: *\r\n\r\n\r\n--c--\r\n"
	sas := signed("app", auth.SASRequest{Table: "Target", Permissions: "d"}).sas.Encode()
	batch := s.send("POST", "https://"+s.at.Address(0)+"/shop/$batch?"+sas, http.Header{"Content-Type": {"multipart/mixed; boundary=b"}}, changeSet+changeSet+"--b--\r\n")
	must.Contain(t, batch, "Only the first change set")
	s.grpc(app, "ReadTransaction", `{"keys":[{"table":"Target",KEYS},{"table":"Copy",KEYS},{"table":"Third",KEYS}]}`)
	for range 3 {
		s.grpc(own, "DeletePartition", `{"table":"Absent","partitionKey":"p"}`)
	}
	s.rest(own, "PUT", "Target?comp=acl", `<SignedIdentifiers><SignedIdentifier><Id>partner</Id><AccessPolicy>
		<Expiry>2099-01-01T00:00:00Z</Expiry><Permission>r</Permission></AccessPolicy></SignedIdentifier></SignedIdentifiers>`)
	session, _ := s.signIn(app)
	s.send("POST", s.api("accounts/other/tables"), session, "{}")
	s.send("POST", s.api("cluster"), session, "{}")
	s.console(app, "connection-string", "{}")
	must.OK(t, must.ErrorOf(s.admin.CreateAccount(t.Context(), &clusterpb.CreateAccountRequest{Account: &clusterpb.Account{Name: account, Keys: [][]byte{own.key, keyNamed("2")}}})))

	must.Equal(t, s.trail()[before:], []string{
		"key/app insert Target ok",
		"key/1 start_restore Target Copy as of " + entity.TicksOf(must.Get(time.Parse(time.RFC3339, written.Timestamp))).String() + " ok",
		"key/1 finish_restore Copy ok",
		"sas/app delete Target ok",
		"key/app get Copy AuthorizationPermissionMismatch",
		"key/1 delete_partition Absent TableNotFound *3",
		"key/1 set_policies Target partner=r until 2099-01-01T00:00:00Z ok",
		"key/app authenticate AuthorizationFailure",
		"key/app view_cluster AuthorizationPermissionMismatch",
		"key/app read_keys its own, in the console ok",
		"cluster-secret create_account unchanged",
	})
}

func TestANewAccountBringsNoKeyOrGrantThatHasNoRecord(t *testing.T) {
	s := startSecured(t, server.Config{})
	own := [][]byte{keyNamed("3"), keyNamed("4")}
	for _, given := range []*clusterpb.Account{
		{Name: "other", Keys: own, Principals: []*clusterpb.Principal{namedKey("hidden", writer)}},
		{Name: "other", Keys: append(own, keyNamed("5"))},
	} {
		must.Equal(t, status.Code(must.ErrorOf(s.admin.CreateAccount(t.Context(), &clusterpb.CreateAccountRequest{Account: given}))), codes.InvalidArgument)
		undelete := &clusterpb.UndeleteAccountRequest{Undelete: &clusterpb.UndeleteAccount{Account: given}}
		must.Equal(t, status.Code(must.ErrorOf(s.admin.UndeleteAccount(t.Context(), undelete))), codes.InvalidArgument)
	}
}

func TestAKeysLastUseIsStored(t *testing.T) {
	s := startSecured(t, server.Config{})
	s.change(namedKey("app", reader), false)
	s.change(namedKey("idle", reader), false)
	s.grpc(credential{key: keyNamed("2")}, "ListTables", "{}")
	s.rest(signed("app", auth.SASRequest{ResourceTypes: "c", Permissions: "l"}), "GET", "Tables", "")
	var list *clusterpb.ListPrincipalsResponse
	must.Await(t, "both uses", func() bool {
		list = must.Get(s.admin.ListPrincipals(t.Context(), &clusterpb.ListPrincipalsRequest{Account: account}))
		return list.Uses.Last("2") != 0 && list.Uses.Last("app") != 0
	})
	if list.Uses.Last("1") != 0 || list.Uses.Last("idle") != 0 || list.Uses.Last("app") < list.Principals[0].Created || list.Principals[0].Secret != nil {
		t.Errorf("the list is %v", list)
	}
}
