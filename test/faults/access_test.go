//go:build faults && linux

package faults

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/client"
	"trestle/proto/clusterpb"
	"trestle/test/harness"
	"trestle/test/must"
)

// namedKey is one that the cluster has acknowledged.
type namedKey struct {
	name, secret string
	// A key may be in doubt between these two.
	revoking, revoked bool
}

// startKeys makes named keys and revokes most of them. The check that it returns covers them and the audit trail.
func startKeys(w *workload) (check func()) {
	var keys []*namedKey
	w.writeEvery(time.Second, func(a *actor) {
		key := &namedKey{name: fmt.Sprint("key", len(keys)), secret: harness.NewKey()}
		p := &clusterpb.Principal{
			Kind: clusterpb.Principal_KIND_KEY, Name: key.name, Role: clusterpb.Principal_ROLE_READER, Secret: must.Get(base64.StdEncoding.DecodeString(key.secret)),
		}
		done, doubted := a.changeKey(p, false)
		if !done {
			return
		}
		keys = append(keys, key)
		// A creation that is still in doubt could follow the revocation.
		if key.revoking = len(keys) > 1 && !doubted; key.revoking {
			key.revoked, _ = a.changeKey(p, true)
			a.counts.add("keys revoked", 1)
		}
	})
	return func() {
		trail := w.readTrail()
		for _, key := range keys {
			w.checkKey(key, trail)
		}
		w.checkTablesAgainst(trail)
	}
}

func (a *actor) changeKey(p *clusterpb.Principal, remove bool) (done, doubted bool) {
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

func (w *workload) checkKey(key *namedKey, trail []*clusterpb.AuditRecord) {
	recorded := map[string]bool{}
	for _, r := range trail {
		if r.Result == clusterpb.ResultOK && r.Detail == key.name+" as reader" {
			recorded[r.Action] = true
		}
	}
	if !recorded["create_key"] || key.revoked && !recorded["revoke_key"] || !key.revoking && recorded["revoke_key"] {
		w.t.Errorf("the trail has %v of %s; revoking: %t, revoked: %t", recorded, key.name, key.revoking, key.revoked)
	}
	for _, endpoint := range w.Endpoints() {
		endpoint.Key = key.secret
		c := harness.Client(w.t, endpoint)
		must.Eventually(w.t, "the trail to be true of "+key.name, func() error {
			_, err := c.Table("growing").Describe(w.t.Context())
			if refusal, _ := errors.AsType[*client.Error](err); recorded["revoke_key"] && refusal != nil && refusal.Code == "AuthenticationFailed" {
				return nil
			} else if recorded["revoke_key"] {
				return fmt.Errorf("a revoked key got %w", errors.Join(err, errors.New("no refusal")))
			}
			return err
		})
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
