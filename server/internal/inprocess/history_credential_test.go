package inprocess

import (
	"context"
	"fmt"
	"testing"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/router"
	"trestle/router/audit"
	"trestle/test/must"
)

// as returns the context of a request that has a credential.
func (c *cluster) as(credential string) context.Context {
	return audit.WithActor(c.t.Context(), &audit.Actor{Credential: credential})
}

func credentials(changes []router.Change) (texts []string) {
	for _, change := range changes {
		texts = append(texts, fmt.Sprint(change.Kind, " ", change.Credential))
	}
	return texts
}

func TestHistoryNamesTheCredentialBehindEachChange(t *testing.T) {
	t.Parallel()
	c := newClusterWithHistory(t, 1, 1)
	// A write that is sent again keeps the credential of the try that was applied.
	known, insert := c.identified(), []entity.Op{op(entity.Insert, "p", "r", 1)}
	for _, credential := range []string{"key/first", "key/second"} {
		must.Get(c.router.WriteVia(c.as(credential), account, tableName, insert, &router.Routing{Known: known}))
		known.InDoubt = true
	}
	must.OK(t, c.write(c.as("sas/batch"), op(entity.Insert, "p", "a", 1), op(entity.Merge, "p", "r", 2)))
	must.OK(t, c.router.DeletePartition(c.as("key/bulk"), account, tableName, "p"))
	must.OK(t, c.write(c.as("key/app"), insert...))

	// Another request finishes this truncation.
	ctx, giveUp := context.WithCancel(c.as("subject/ana"))
	defer giveUp()
	c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		if req.GetCommand().GetFinishHandover() != nil && ctx.Err() == nil {
			giveUp()
			return nil, router.ErrNotSent
		}
		return call()
	})
	must.Contain(t, fmt.Sprint(c.router.TruncateTable(ctx, account, tableName)), "truncation of")
	must.OK(t, c.write(c.as("key/later"), insert...))

	must.Equal(t, credentials(c.versions("p", "r")),
		[]string{"insert key/first", "update sas/batch", "delete key/bulk", "insert key/app", "delete subject/ana", "insert key/later"})
	must.Equal(t, credentials(must.Get(c.changes(router.FeedQuery{Start: router.FromSnapshot, Credentials: true})).Changes), []string{"insert "})
}

func TestALockKeepsItsCredentialForWhoeverResolvesIt(t *testing.T) {
	t.Parallel()
	b := newBankWithHistory(t, 1)
	b.stopped(b.transfer("token"), afterCommit).die()
	must.Get(b.router.Transact(b.as("key/other"), account, b.transfer("token")))
	for _, key := range b.accounts {
		page, _, err := b.router.Versions(t.Context(), account, key.Table, router.VersionsQuery{Key: key.Key, Credentials: true})
		must.OK(t, err)
		must.Equal(t, credentials(page.Changes), []string{"update key/teller"})
	}
}

func TestAChangeOfOnePolicyIsAudited(t *testing.T) {
	t.Parallel()
	c := newClusterWithHistory(t, 1, 1)
	ctx := c.as("key/owner")
	must.OK(t, c.router.SetAccessPolicy(ctx, account, tableName, &clusterpb.AccessPolicy{Id: "partner", Permissions: new("r"), Expiry: new(int64(0))}))
	must.OK(t, c.router.DeleteAccessPolicy(ctx, account, tableName, "partner"))
	var got []string
	for _, record := range must.Get(c.router.ReadAudit(ctx, &clusterpb.AuditQuery{Table: tableName})).Records {
		if record.Credential == "key/owner" {
			got = append(got, record.Action+" "+record.Detail)
		}
	}
	must.Equal(t, got, []string{"set_policy partner=r until " + entity.Ticks(0).String(), "delete_policy partner"})
}
