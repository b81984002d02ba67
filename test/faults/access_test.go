//go:build faults && linux

package faults

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/client"
	"trestle/proto/clusterpb"
	"trestle/server/devissuer"
	"trestle/test/harness"
	"trestle/test/must"
)

// principal is a named key or a subject's grant that the cluster has acknowledged.
type principal struct {
	// kind is "key" or "grant", as the audit trail's actions have it.
	kind, name, secret string
	// One may be in doubt between these two.
	revoking, revoked bool
}

// startPrincipals makes named keys and grants, and revokes most of them. The check that it returns covers them and the audit trail.
func startPrincipals(w *workload, i *issuer) (check func()) {
	var all []*principal
	w.writeEvery(time.Second, func(a *actor) {
		made := &principal{kind: "grant", name: fmt.Sprint("holder", a.random.Uint32())}
		p := &clusterpb.Principal{Kind: clusterpb.Principal_KIND_SUBJECT, Name: made.name, Role: clusterpb.Principal_ROLE_READER}
		if len(all)%2 == 0 {
			made.kind, made.secret = "key", harness.NewKey()
			p.Kind, p.Secret = clusterpb.Principal_KIND_KEY, must.Get(base64.StdEncoding.DecodeString(made.secret))
		}
		done, doubted := a.changePrincipal(p, false)
		if !done {
			return
		}
		all = append(all, made)
		// A creation that is still in doubt could follow the revocation.
		if made.revoking = len(all) > 2 && !doubted; made.revoking {
			made.revoked, _ = a.changePrincipal(p, true)
			a.counts.add(made.kind+"s revoked", 1)
		}
	})
	return func() {
		i.down.Store(false)
		trail := w.readTrail()
		for _, p := range all {
			w.checkPrincipal(p, trail, i)
		}
		w.checkTablesAgainst(trail)
	}
}

func (a *actor) changePrincipal(p *clusterpb.Principal, remove bool) (done, doubted bool) {
	req := &clusterpb.ChangePrincipalRequest{Change: &clusterpb.SetPrincipal{Account: a.Nodes[0].Account, Principal: p, Remove: remove}}
	for ; a.pause(40 * time.Millisecond); doubted = true {
		ctx, cancel := context.WithTimeout(a.stopping, adminTimeout)
		_, err := pick(a.random, a.admins).ChangePrincipal(ctx, req)
		if cancel(); err == nil || remove && doubted && status.Code(err) == codes.NotFound {
			return true, doubted
		}
	}
	return false, true
}

func (w *workload) readTrail() (trail []*clusterpb.AuditRecord) {
	for query := new(clusterpb.AuditQuery); ; {
		var resp *clusterpb.ReadAuditResponse
		must.Eventually(w.t, "a page of the audit trail", func() (err error) {
			resp, err = w.admins[0].ReadAudit(w.t.Context(), &clusterpb.ReadAuditRequest{Query: query})
			return err
		})
		if trail, query.From = append(trail, resp.Page.Records...), resp.Page.Next; len(query.From) == 0 {
			return trail
		}
	}
}

func (w *workload) checkPrincipal(p *principal, trail []*clusterpb.AuditRecord, i *issuer) {
	recorded := map[string]bool{}
	for _, r := range trail {
		if r.Result == clusterpb.ResultOK && strings.HasSuffix(r.Detail, p.name+" as reader") {
			recorded[r.Action] = true
		}
	}
	isRevoked := recorded["revoke_"+p.kind]
	if !recorded["create_"+p.kind] || p.revoked && !isRevoked || !p.revoking && isRevoked {
		w.t.Errorf("the trail has %v of %s; revoking: %t, revoked: %t", recorded, p.name, p.revoking, p.revoked)
	}
	var want string
	if isRevoked {
		want = map[string]string{"key": "AuthenticationFailed", "grant": noRole}[p.kind]
	}
	for _, endpoint := range w.Endpoints() {
		read := w.readerAs(p, endpoint, i)
		must.Eventually(w.t, "the trail to be true of "+p.name, func() error {
			code, err := read()
			if err == nil && code != want {
				err = fmt.Errorf("its read got %q, not %q", code, want)
			}
			return err
		})
	}
}

func (w *workload) readerAs(p *principal, endpoint harness.Endpoint, i *issuer) func() (code string, _ error) {
	if p.kind == "grant" {
		token := i.Token(devissuer.Claims{"sub": p.name})
		return func() (string, error) { return i.ask(w.t.Context(), endpoint, http.MethodGet, token) }
	}
	endpoint.Key = p.secret
	c := harness.Client(w.t, endpoint)
	return func() (string, error) {
		_, err := c.Table("growing").Describe(w.t.Context())
		if refusal, answered := errors.AsType[*client.Error](err); answered {
			return refusal.Code, nil
		}
		return "", err
	}
}

// checkTablesAgainst replays the trail, which must leave just the tables that there are, whatever their clients were told.
func (w *workload) checkTablesAgainst(trail []*clusterpb.AuditRecord) {
	lives, actions := map[string]int{}, map[string]int{}
	for _, r := range trail {
		if r.Action == "delete_partition" && r.Result == clusterpb.ResultBegun {
			actions[r.Action]++
		}
		if r.Result != clusterpb.ResultOK {
			continue
		}
		switch actions[r.Action]++; r.Action {
		case "create_table":
			lives[r.Table]++
		case "delete_table":
			lives[r.Table]--
		case "rename_table":
			lives[r.Table]--
			lives[r.NewTable]++
		case "finish_restore":
			lives[r.Table] = 1
		case "undelete_table":
			lives[cmp.Or(r.NewTable, r.Table)]++
		}
	}
	for name, err := range w.clients[0].ListTables(w.t.Context(), client.TableQuery{}) {
		must.OK(w.t, err)
		lives[name]--
	}
	for name, extra := range lives {
		if extra != 0 {
			w.t.Errorf("the audit trail has %s made %+d times more than it was", name, extra)
		}
	}
	for action, work := range map[string]string{"truncate_table": "truncations", "delete_partition": "partition deletions"} {
		if acknowledged := w.counts.all()[work]; actions[action] < acknowledged {
			w.t.Errorf("the audit trail has %d %s, but %d were acknowledged", actions[action], work, acknowledged)
		}
	}
}
