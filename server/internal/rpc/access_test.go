package rpc_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"trestle/client"
	"trestle/server/servertest"
	"trestle/test/must"
)

func TestPoliciesThatAreSetAtOnceAreAllKeptUpToTheLimit(t *testing.T) {
	s, ctx := servertest.Start(t, 1), t.Context()
	owner := connect(t, s.ConnectionString)
	must.OK(t, owner.CreateTable(ctx, table))
	things := owner.Table(table)
	errs := make([]error, 8)
	var setting sync.WaitGroup
	for i := range errs {
		setting.Go(func() { errs[i] = things.SetAccessPolicy(ctx, client.AccessPolicy{ID: fmt.Sprint(i)}) })
	}
	setting.Wait()
	policies := must.Get(things.AccessPolicies(ctx))
	must.Equal(t, len(policies), 5)
	for i, err := range errs {
		if kept := slices.Contains(policies, client.AccessPolicy{ID: fmt.Sprint(i)}); kept != (err == nil) || !kept && !errors.Is(err, client.ErrInvalid) {
			t.Errorf("setting %d gave %v, and the table has %v", i, err, policies)
		}
	}

	// A full table's policies can still be replaced, and REST has the same ones.
	policies[2].Permissions, policies[2].Start, policies[2].Expiry = "ra", time.Unix(0, 0).UTC(), time.Date(2100, 1, 2, 3, 4, 5, 600, time.UTC)
	must.OK(t, things.SetAccessPolicy(ctx, policies[2]))
	must.OK(t, things.DeleteAccessPolicy(ctx, policies[0].ID))
	must.Equal(t, must.Get(things.AccessPolicies(ctx)), policies[1:])
	seen := must.Get(must.Get(aztables.NewClientWithSharedKey(s.REST+"/"+table, devCredential, nil)).GetAccessPolicy(ctx, nil)).SignedIdentifiers[1]
	must.Equal(t, client.AccessPolicy{ID: *seen.ID, Permissions: *seen.AccessPolicy.Permission, Start: *seen.AccessPolicy.Start, Expiry: *seen.AccessPolicy.Expiry}, policies[2])
	if err := things.DeleteAccessPolicy(ctx, policies[0].ID); !errors.Is(err, client.ErrPolicyNotFound) {
		t.Errorf("deleting it again gave %v", err)
	}
	if err := owner.Table("absent").DeleteAccessPolicy(ctx, "any"); !errors.Is(err, client.ErrTableNotFound) {
		t.Errorf("deleting one of no table gave %v", err)
	}
}

func TestAPolicyThatRESTWouldRefuseIsRefused(t *testing.T) {
	s, ctx := servertest.Start(t, 1), t.Context()
	owner := connect(t, s.ConnectionString)
	must.OK(t, owner.CreateTable(ctx, table))
	longest := client.AccessPolicy{ID: strings.Repeat("é", 64), Permissions: "raud"}
	must.OK(t, owner.Table(table).SetAccessPolicy(ctx, longest))
	for _, policy := range []client.AccessPolicy{
		{}, {ID: longest.ID + "e"}, {ID: "a\x00"}, {ID: longest.ID, Permissions: "rxd"}, {ID: longest.ID, Permissions: "raudr"},
		{ID: longest.ID, Start: time.Date(1600, 1, 1, 0, 0, 0, 0, time.UTC)}, {ID: longest.ID, Expiry: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)},
	} {
		if err := owner.Table(table).SetAccessPolicy(ctx, policy); !errors.Is(err, client.ErrInvalid) {
			t.Errorf("%+v gave %v", policy, err)
		}
	}
	must.Equal(t, must.Get(owner.Table(table).AccessPolicies(ctx)), []client.AccessPolicy{longest})
}

func TestLoggingIsAzuresServiceProperty(t *testing.T) {
	s, ctx := servertest.Start(t, 1), t.Context()
	owner, azure := connect(t, s.ConnectionString), must.Get(aztables.NewServiceClientWithSharedKey(s.REST, devCredential, nil))
	must.Equal(t, must.Get(owner.Logging(ctx)), client.Logging{})
	logging := &aztables.Logging{
		Version: new("1.0"), Read: new(true), Write: new(false), Delete: new(false),
		RetentionPolicy: &aztables.RetentionPolicy{Enabled: new(true), Days: new(int32(7))},
	}
	must.Get(azure.SetProperties(ctx, aztables.ServiceProperties{Logging: logging}, nil))
	must.Equal(t, must.Get(owner.Logging(ctx)), client.Logging{Read: true})
	must.OK(t, owner.SetLogging(ctx, client.Logging{Delete: true}))
	logging.Read, logging.Delete = new(false), new(true)
	must.Equal(t, must.Get(azure.GetProperties(ctx, nil)).Logging, logging)
	must.Equal(t, must.Get(owner.Logging(ctx)), client.Logging{Delete: true})
}
