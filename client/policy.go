package client

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"trestle/proto/tablepb"
)

// AccessPolicy is a table's stored access policy, which gives terms to each SAS that names it.
// A term that it leaves at zero may be in the SAS, and one that it has may not.
type AccessPolicy struct {
	// ID has 1 to 64 characters.
	ID string
	// Permissions has letters from "raud": read, add, update and delete.
	Permissions   string
	Start, Expiry time.Time
}

// AccessPolicies returns the table's policies, in the order in which they were added.
func (t *Table) AccessPolicies(ctx context.Context) ([]AccessPolicy, error) {
	if err := checkText("table name", t.name); err != nil {
		return nil, err
	}
	var reply tablepb.ListAccessPoliciesResponse
	if err := t.client.read(ctx, tablepb.TableService_ListAccessPolicies_FullMethodName, &tablepb.ListAccessPoliciesRequest{Table: t.name}, &reply); err != nil {
		return nil, explainOldNode(err)
	}
	policies := make([]AccessPolicy, len(reply.Policies))
	for i, p := range reply.Policies {
		policies[i] = AccessPolicy{p.Id, p.Permissions, timeOf(p.Start), timeOf(p.Expiry)}
	}
	return policies, nil
}

// timeOf undoes timestampOf.
func timeOf(at *timestamppb.Timestamp) time.Time {
	if at == nil {
		return time.Time{}
	}
	return at.AsTime()
}

// SetAccessPolicy adds a policy, or replaces the whole of the one with its ID, and leaves the others. A table may have 5.
func (t *Table) SetAccessPolicy(ctx context.Context, p AccessPolicy) error {
	if err := cmp.Or(checkText("table name", t.name), checkText("access policy", p.ID, p.Permissions)); err != nil {
		return err
	}
	request := &tablepb.SetAccessPolicyRequest{
		Table: t.name, Policy: &tablepb.AccessPolicy{Id: p.ID, Permissions: p.Permissions, Start: timestampOf(p.Start), Expiry: timestampOf(p.Expiry)},
	}
	// It is not repeated as a read is, since that could bring back a policy that someone has just deleted.
	return explainOldNode(t.client.write(ctx, tablepb.TableService_SetAccessPolicy_FullMethodName, request, &tablepb.SetAccessPolicyResponse{}))
}

// DeleteAccessPolicy ends each SAS that names a policy, until one with that ID is set again. It may fail with [ErrPolicyNotFound].
// Other nodes follow as soon as they hear of it, and one that is cut off stops serving within 30 seconds.
func (t *Table) DeleteAccessPolicy(ctx context.Context, id string) error {
	if err := cmp.Or(checkText("table name", t.name), checkText("access policy", id)); err != nil {
		return err
	}
	request := &tablepb.DeleteAccessPolicyRequest{Table: t.name, Id: id}
	err := t.client.write(ctx, tablepb.TableService_DeleteAccessPolicy_FullMethodName, request, &tablepb.DeleteAccessPolicyResponse{})
	return explainOldNode(notFoundAs(ErrPolicyNotFound, err))
}
