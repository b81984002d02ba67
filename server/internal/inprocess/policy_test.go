package inprocess

import (
	"context"
	"testing"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/router"
	"trestle/test/must"
)

func TestAChangeOfPoliciesWaitsForTheOtherRoutersOnceItIsMade(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, 1, 1, partition.Config{}), t.Context()
	var awaited []int
	var r *router.Router
	r = router.New(router.Config{Cluster: c, AwaitOthers: func(context.Context) {
		awaited = append(awaited, len(r.Catalog().Table(account, tableName).Policies))
	}})
	t.Cleanup(r.Close)
	must.OK(t, r.SetAccessPolicy(ctx, account, tableName, &clusterpb.AccessPolicy{Id: "a"}))
	must.OK(t, r.SetAccessPolicies(ctx, account, tableName, []*clusterpb.AccessPolicy{{Id: "b"}, {Id: "c"}}))
	must.OK(t, r.DeleteAccessPolicy(ctx, account, tableName, "b"))
	must.Equal(t, awaited, []int{1, 2, 1})
}
