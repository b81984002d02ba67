package entity

import (
	"slices"
	"strings"
	"unicode/utf8"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
)

const (
	maxPolicies       = 5
	maxPolicyIDLength = 64
	policyPermissions = "raud"
)

// CheckPolicies refuses stored access policies that one table can't have.
func CheckPolicies(policies []*clusterpb.AccessPolicy) error {
	if len(policies) > maxPolicies {
		return errcode.New(errcode.InvalidInput, "The table would have %d access policies; the limit is %d.", len(policies), maxPolicies)
	}
	for i, policy := range policies {
		if err := CheckPolicy(policy); err != nil {
			return err
		}
		if FindPolicy(policies, policy.Id) < i {
			return errcode.New(errcode.InvalidInput, "Two access policies have the Id %q.", policy.Id)
		}
	}
	return nil
}

// CheckPolicy refuses a stored access policy that no table can have.
func CheckPolicy(policy *clusterpb.AccessPolicy) error {
	id, permissions := policy.Id, policy.GetPermissions()
	switch length := utf8.RuneCountInString(id); {
	case length == 0 || length > maxPolicyIDLength:
		return errcode.New(errcode.InvalidInput, "An access policy needs an Id of 1 to %d characters, not %.80q.", maxPolicyIDLength, id)
	case !utf8.ValidString(id) || strings.ContainsFunc(id, isOutsideXML):
		return errcode.New(errcode.InvalidInput, "The Id of an access policy must be text that XML can hold, not %q.", id)
	case len(permissions) > len(policyPermissions) || strings.Trim(permissions, policyPermissions) != "":
		return errcode.New(errcode.InvalidInput, "The permissions of the access policy %q must be letters from %s, not %.20q.", id, policyPermissions, permissions)
	}
	for _, at := range []Ticks{Ticks(policy.GetStart()), Ticks(policy.GetExpiry())} {
		if at < MinTicks || at > MaxTicks {
			return errcode.New(errcode.InvalidInput, "The start and the expiry of the access policy %q must be in the years 1601 to 9999.", id)
		}
	}
	return nil
}

// isOutsideXML reports whether REST would give a character back as another. A client that sets a table's policies
// there sends back those that it has read, and so would rename one.
func isOutsideXML(r rune) bool {
	return r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xFFFE || r == 0xFFFF
}

// FindPolicy returns the index of the first policy with an id, or -1.
func FindPolicy(policies []*clusterpb.AccessPolicy, id string) int {
	return slices.IndexFunc(policies, func(p *clusterpb.AccessPolicy) bool { return p.Id == id })
}
