package server_test

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/tablepb"
	"trestle/server"
	"trestle/server/devissuer"
	"trestle/server/internal/auth"
	"trestle/server/internal/console"
	"trestle/test/harness"
	"trestle/test/must"
)

const (
	reader = clusterpb.Principal_ROLE_READER
	writer = clusterpb.Principal_ROLE_WRITER
	owner  = clusterpb.Principal_ROLE_OWNER
)

var refusal = regexp.MustCompile(`Authentication|Authorization`)

// credentials makes those that permissions.txt describes.
func (s *secured) credentials(issuer *devissuer.Issuer) map[string]credential {
	all := map[string]credential{"key": {key: keyNamed("2")}, "foreign": {key: keyNamed("foreign")}, "nobody": {}}
	other := &clusterpb.Account{Name: "other", Keys: [][]byte{keyNamed("foreign"), keyNamed("foreign")}}
	must.OK(s.t, must.ErrorOf(s.admin.CreateAccount(s.t.Context(), &clusterpb.CreateAccountRequest{Account: other})))
	keys := []*clusterpb.Principal{namedKey("expired", owner), namedKey("revoked", owner), namedKey("other-owner", owner, "Other")}
	for _, role := range clusterpb.AccountRoles() {
		keys = append(keys, namedKey(role.Label(), role), namedKey("here-"+role.Label(), role, "TARGET", "Spare"))
	}
	keys[0].Expires = int64(entity.TicksOf(time.Now().Add(time.Second)))
	for _, key := range keys {
		s.change(key, false)
		all[key.Name] = credential{key: key.Secret}
	}
	s.change(keys[1], true)

	s.change(&clusterpb.Principal{Kind: subject, Name: "reader", Role: reader}, false)
	s.change(&clusterpb.Principal{Kind: subject, Name: "owner", Role: owner}, false)
	s.change(&clusterpb.Principal{Kind: group, Name: "none", Role: writer}, false)
	for _, name := range []string{"reader", "owner", "none"} {
		all["token-"+name] = credential{token: issuer.Token(devissuer.Claims{"sub": name, "groups": []string{"others"}})}
	}
	all["token-writer"] = credential{token: issuer.Token(devissuer.Claims{"sub": "reader", "groups": []string{"others", "none"}})}

	for _, role := range console.TokenRoles() {
		all["operator-"+role.Label()] = credential{token: console.OperatorToken(s.secrets, role, time.Now().Add(time.Hour))}
	}

	everything := auth.SASRequest{ResourceTypes: "sco", Permissions: "rwdlacu"}
	all["sas"] = signed("1", everything)
	for _, key := range []string{"writer", "reader", "other-owner", "expired", "revoked"} {
		all["sas-by-"+key] = signed(key, everything)
	}
	for _, letters := range []string{"raud", "r", "a", "u"} {
		all["table-"+letters] = signed("1", auth.SASRequest{Table: "Target", Permissions: letters})
	}
	all["table-by-reader"] = signed("reader", auth.SASRequest{Table: "Target", Permissions: "raud"})
	for name, partition := range map[string]string{"range-in": "p", "range-out": "q"} {
		all[name] = signed("1", auth.SASRequest{Table: "Target", Permissions: "raud", StartPartitionKey: partition, EndPartitionKey: partition})
	}
	must.Await(s.t, "the key to expire", func() bool { return keys[0].HasExpired(int64(entity.TicksOf(time.Now()))) })
	return all
}

// row is one operation through one interface.
type row struct {
	words   []string
	allowed []string
}

func readRows(t *testing.T) (rows []row) {
	groups := map[string][]string{}
	expand := func(names string) (all []string) {
		for name := range strings.FieldsSeq(names) {
			all = append(append(all, name), groups[name]...)
		}
		return all
	}
	for line := range strings.Lines(must.ReadFile(t, "testdata/permissions.txt")) {
		if operation, names, ok := strings.Cut(line, " => "); ok {
			words := strings.Fields(operation)
			if words[0] == "grpc" {
				words = []string{words[0], words[1], strings.Join(words[2:], " ")}
			}
			rows = append(rows, row{append(words, ""), expand(names)})
		} else if group, names, ok := strings.Cut(line, " = "); ok {
			groups[strings.TrimSpace(group)] = expand(names)
		}
	}
	return rows
}

func TestEachCredentialMayDoWhatItsRowsSayAndNoMore(t *testing.T) {
	issuer, stop, err := devissuer.Serve(harness.Address(0))
	must.OK(t, err)
	t.Cleanup(stop)
	s := startSecured(t, server.Config{OIDC: issuer.Config()})
	credentials := s.credentials(issuer)
	for _, row := range readRows(t) {
		for _, name := range slices.Sorted(maps.Keys(credentials)) {
			var answer string
			switch as, w := credentials[name], row.words; {
			case w[0] == "grpc":
				answer = s.grpc(as, w[1], w[2])
			case w[0] == "rest":
				answer = s.rest(as, w[1], w[2], w[3])
			case as.sas == nil:
				answer = s.console(as, w[1], w[2])
			default:
				continue
			}
			if refusal.MatchString(answer) == slices.Contains(row.allowed, name) {
				t.Errorf("%v by %s: %.300s", row.words, name, answer)
			}
		}
	}
}

func TestEveryOperationHasARow(t *testing.T) {
	s := startSecured(t, server.Config{})
	var listed string
	for _, row := range readRows(t) {
		listed += strings.Join(row.words, " ") + "\n"
	}
	for i := range tableService.Methods().Len() {
		must.Contain(t, listed, "grpc "+string(tableService.Methods().Get(i).Name())+" ")
	}
	for number, kind := range tablepb.Operation_Kind_name {
		if number != 0 {
			must.Contain(t, listed, `"operations":[{"kind":"`+kind+`"`)
		}
	}
	for _, name := range console.AccountCalls() {
		must.Contain(t, listed, "console "+name+" ")
	}
	for _, name := range console.ClusterCalls() {
		must.Contain(t, listed, "console /"+name+" ")
	}
	// REST has no list of its operations, so this tries each method on each kind of resource.
	unknown := regexp.MustCompile(`^405 |^400 InvalidQueryParameterValue`)
	for _, method := range strings.Fields("GET PUT POST MERGE PATCH DELETE") {
		for _, path := range []string{"", "Tables", "Tables('Target')", "Target", "Target/$changes", "Target(PartitionKey='p',RowKey='r')", "$batch"} {
			for _, query := range []string{"", "?comp=acl", "?comp=list", "?restype=service&comp=properties", "?restype=service&comp=stats"} {
				if !unknown.MatchString(s.rest(credential{key: keyNamed("1")}, method, path+query, "{}")) {
					must.Contain(t, listed, "rest "+method+" "+path+query+" ")
				}
			}
		}
	}
}

func TestAKeyForSomeTablesListsOnlyThose(t *testing.T) {
	s := startSecured(t, server.Config{})
	own, here := credential{key: keyNamed("1")}, credential{key: keyNamed("here")}
	s.change(namedKey("here", owner, "Kept", "Gone"), false)
	for _, name := range []string{"Hidden", "Kept", "Gone", "Hidden2"} {
		s.grpc(own, "CreateTable", `{"table":"`+name+`"}`)
	}
	s.grpc(own, "DeleteTable", `{"table":"Gone"}`)
	s.grpc(own, "DeleteTable", `{"table":"Hidden2"}`)
	for answer, want := range map[string]string{
		s.grpc(here, "ListTables", `{"pageSize":1}`):                                                       "Kept",
		s.rest(here, "GET", "Tables?$top=1", ""):                                                           "Kept",
		s.rest(signed("here", auth.SASRequest{ResourceTypes: "c", Permissions: "l"}), "GET", "Tables", ""): "Kept",
		s.console(here, "tables", "{}"):                                                                    "Kept",
		s.console(here, "deleted-tables", "{}"):                                                            "Gone",
	} {
		if !strings.Contains(answer, want) || strings.Contains(answer, "Hidden") || strings.Contains(answer, "nextPageToken") {
			t.Errorf("the list must have only %s: %s", want, answer)
		}
	}
}
