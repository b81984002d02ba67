package auth

import (
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// Grant is what one authenticated request may do, and what it has asked for so far. The zero Grant allows nothing.
// Nor does one that comes with an error, though that may name a credential that is no longer good.
type Grant struct {
	credential string
	// account is nil for a grant in the cluster.
	account *clusterpb.Account
	// The roles of all of these add up.
	principals []*clusterpb.Principal
	// A SAS narrows that.
	sas *sasLimits
	// Only those who hold the cluster secret are nodes, and only a standby's link follows.
	isNode, isLink bool

	// asked has a bit for each Action that was allowed, and refused is the one that was not, plus 1.
	asked   uint64
	refused Action
	// refusedTable is as the request had it.
	refusedTable string
	logsChanges  bool
}

type sasLimits struct {
	permissions   string
	resourceTypes string     // Of an account SAS.
	table         string     // Of a table SAS.
	positions     *keys.Span // Of a table SAS with a key range.
}

var (
	wholeOwner   = []*clusterpb.Principal{{Role: owner}}
	clusterAdmin = []*clusterpb.Principal{{Role: admin}}
)

// DeveloperGrant allows everything in an account or, with nil, all that an operator may do. It is for the console of "trestle dev".
func DeveloperGrant(account *clusterpb.Account) Grant {
	if account == nil {
		return Grant{credential: "developer", principals: clusterAdmin}
	}
	return Grant{credential: "developer", account: account, principals: wholeOwner}
}

// SecretGrant is for those who have proved that they hold the cluster secret.
func SecretGrant() Grant {
	return Grant{credential: "cluster-secret", principals: clusterAdmin, isNode: true}
}

// OperatorGrant is for those who have proved that they hold an operator's credential.
func OperatorGrant(operator *clusterpb.Principal) Grant {
	return Grant{credential: "operator/" + operator.Name, principals: []*clusterpb.Principal{operator}}
}

// ConsoleGrant is for those who have a token from "trestle cluster token".
func ConsoleGrant(as role) Grant {
	return Grant{credential: "console-token", principals: []*clusterpb.Principal{{Role: as}}}
}

// LinkGrant is for a standby that has proved that it holds a link's key.
func LinkGrant(link string) Grant { return Grant{credential: "link/" + link, isLink: true} }

// Identity is what a bearer token that has been verified says of its holder.
type Identity struct {
	Subject string
	Groups  []string
}

// IdentityGrant returns what an identity may do by some principals: an account's or, if that is nil, the cluster's.
func IdentityGrant(who Identity, account *clusterpb.Account, principals []*clusterpb.Principal, now int64) Grant {
	g := Grant{credential: "subject/" + who.Subject, account: account}
	add := func(kind clusterpb.Principal_Kind, name string) {
		for _, p := range clusterpb.FindPrincipals(principals, kind, name) {
			if !p.HasExpired(now) {
				g.principals = append(g.principals, p)
			}
		}
	}
	add(clusterpb.Principal_KIND_SUBJECT, who.Subject)
	for _, group := range who.Groups {
		add(clusterpb.Principal_KIND_GROUP, group)
	}
	return g
}

// Credential names the grant's holder for the audit trail. It is empty for the zero Grant.
func (g *Grant) Credential() string { return g.credential }

// Account names the one in which the credential has its name. It is empty for the cluster's, and for a subject with no role.
func (g *Grant) Account() string { return g.account.GetName() }

// RefusedTable returns what the action that Allow has refused was on, which may not be a table's name.
func (g *Grant) RefusedTable() string { return g.refusedTable }

// Within returns the positions to which a Query must keep, or nil for all.
func (g *Grant) Within() *keys.Span {
	if g.sas == nil {
		return nil
	}
	return g.sas.positions
}

// Refused returns the action that Allow has refused, if there is one.
func (g *Grant) Refused() (action Action, refused bool) { return g.refused - 1, g.refused != 0 }

// LogChanges has writes and deletes recorded whatever the account's Logging property says.
func (g *Grant) LogChanges() { g.logsChanges = true }

// ToLog returns those of the allowed actions that are to be recorded.
func (g *Grant) ToLog() (actions []Action) {
	logging := g.account.GetProperties().GetLogging()
	if logging == nil && !g.logsChanges {
		return nil
	}
	on := [...]bool{logRead: logging.GetRead(), logWrite: logging.GetWrite() || g.logsChanges, logDelete: logging.GetDelete() || g.logsChanges}
	for action := range actionCount {
		if g.asked&(1<<action) != 0 && on[rules[action].log] {
			actions = append(actions, action)
		}
	}
	return actions
}
