package registry

import "trestle/proto/clusterpb"

// Principals returns an account's, or for "" the cluster's own.
func (r *Registry) Principals(account string) []*clusterpb.Principal {
	if account == "" {
		return r.get(operatorsName).GetOperators().GetPrincipals()
	}
	return r.Account(account).GetPrincipals()
}

// KeyUses returns those of an account's keys, or for "" of the operators' credentials. It is nil if none has been used.
func (r *Registry) KeyUses(account string) *clusterpb.KeyUses {
	return r.get(usesPrefix + account).GetKeyUses()
}
