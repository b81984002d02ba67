package clusterpb

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
)

// Label returns the role as people write it.
func (r Principal_Role) Label() string { return label(r.String(), "ROLE_") }

// Label returns the kind as people write it.
func (k Principal_Kind) Label() string { return label(k.String(), "KIND_") }

func label(constant, prefix string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(constant, prefix)), "_", "-")
}

// AccountRoles returns the roles that there are in an account.
func AccountRoles() []Principal_Role {
	return []Principal_Role{Principal_ROLE_READER, Principal_ROLE_WRITER, Principal_ROLE_OWNER}
}

// ClusterRoles returns the roles that there are for operators.
func ClusterRoles() []Principal_Role {
	return []Principal_Role{Principal_ROLE_MONITOR, Principal_ROLE_AUDITOR, Principal_ROLE_BACKUP, Principal_ROLE_BACKUP_WITH_KEYS, Principal_ROLE_ADMIN}
}

// Compare gives the order in which principals are stored.
func (p *Principal) Compare(other *Principal) int {
	return cmp.Or(cmp.Compare(p.Kind, other.Kind), cmp.Compare(p.Name, other.Name), cmp.Compare(p.Role, other.Role))
}

// HasExpired takes the time in ticks.
func (p *Principal) HasExpired(now int64) bool { return p.Expires != 0 && now >= p.Expires }

// IsKey reports whether it is a named key or an operator's credential, rather than a grant.
func (p *Principal) IsKey() bool { return p.Kind == Principal_KIND_KEY }

// CountKeys returns how many of some sorted principals are keys. Those come first.
func CountKeys(sorted []*Principal) int {
	count, _ := slices.BinarySearchFunc(sorted, &Principal{Kind: Principal_KIND_SUBJECT}, (*Principal).Compare)
	return count
}

// FindPrincipals returns those of some sorted principals that have a kind and a name.
func FindPrincipals(sorted []*Principal, kind Principal_Kind, name string) []*Principal {
	first, _ := slices.BinarySearchFunc(sorted, &Principal{Kind: kind, Name: name}, (*Principal).Compare)
	end := first
	for end < len(sorted) && sorted[end].Kind == kind && sorted[end].Name == name {
		end++
	}
	return sorted[first:end]
}

// WithoutSecrets returns copies that have no key of any kind.
func WithoutSecrets(principals []*Principal) (copies []*Principal) {
	for _, p := range principals {
		p = proto.CloneOf(p)
		p.Secret, p.PublicKey = nil, nil
		copies = append(copies, p)
	}
	return copies
}

// OwnKeyName returns the name of one of an account's own two keys, by its index. No named key begins with a digit.
func OwnKeyName(index int) string { return strconv.Itoa(index + 1) }

// Last returns when a key was last used, or 0.
func (u *KeyUses) Last(name string) int64 {
	if i := slices.IndexFunc(u.GetUses(), func(use *KeyUses_Use) bool { return use.Name == name }); i >= 0 {
		return u.Uses[i].Time
	}
	return 0
}
