package auth

import (
	"bytes"
	"slices"
	"strings"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/proto/keytext"
)

// Target is what an action is on. It needs only the fields that the action has a use for.
type Target struct {
	Table, PartitionKey, RowKey string
	// Reads is set for a write that tells of its entity: by returning it, or by whether a condition holds or a sum overflows.
	Reads bool
}

// Table returns the Target that is a whole table.
func Table(name string) Target { return Target{Table: name} }

// Entity returns the Target that is one entity.
func Entity(table, partitionKey, rowKey string) Target {
	return Target{Table: table, PartitionKey: partitionKey, RowKey: rowKey}
}

// Allow returns why a request may not take an action, or nil. It keeps the answer for the audit trail.
func (g *Grant) Allow(action Action, on Target) error {
	if err := g.decide(&rules[action], on); err != nil {
		g.refused, g.refusedTable = action+1, on.Table
		return err
	}
	g.asked |= 1 << action
	return nil
}

// May is Allow for what the request has not asked for, such as what its answer may show.
func (g *Grant) May(action Action, on Target) bool { return g.decide(&rules[action], on) == nil }

// MayList reports whether a list of tables may have one.
func (g *Grant) MayList(table string) bool { return g.May(GetTable, Table(table)) }

// Reaches reports whether the grant is for a table's entities at all, whatever it allows of them.
func (g *Grant) Reaches(table string) bool { return g.decide(&reaching, Table(table)) == nil }

var reaching = rule{reach: confined, roles: readers, sas: onEntities("")}

// AllowBoth is Allow for an action that gives a table's entities another name, unless that is empty.
func (g *Grant) AllowBoth(action Action, table, newName string) error {
	if err := g.Allow(action, Table(table)); err != nil || newName == "" {
		return err
	}
	return g.Allow(action, Table(newName))
}

// AllowWrite is AllowOp for each operation of a write. An error's Op is the first that is refused.
func (g *Grant) AllowWrite(table string, ops []entity.Op) error {
	for i := range ops {
		if err := g.AllowOp(table, &ops[i]); err != nil {
			return errcode.From(err).At(i)
		}
	}
	return nil
}

// AllowOp is Allow for the action that an operation of a write or a transaction takes.
func (g *Grant) AllowOp(table string, op *entity.Op) error {
	action, known := writeActions[op.Kind]
	if !known {
		return errcode.New(errcode.InvalidInput, "The operation has no known kind.")
	}
	if op.Kind == entity.Update && op.MustExist {
		action = Update
	}
	reads := action != Check && (op.Condition != "" || op.Returns != entity.ReturnsNothing || len(op.Add) > 0)
	return g.Allow(action, Target{table, op.Entity.PartitionKey, op.Entity.RowKey, reads})
}

// decide is the one place where a permission is decided, for every interface and every kind of credential.
func (g *Grant) decide(r *rule, on Target) *errcode.Error {
	switch {
	case r == &rules[Follow] && g.isLink, r == &rules[ActAsNode] && g.isNode:
		return nil
	case g.sas != nil:
		if err := g.sas.check(r, on); err != nil {
			return err
		}
	}
	// Roles of the cluster's and of an account's are apart, so neither allows anything of the other's.
	var elsewhere bool
	for _, p := range g.principals {
		if slices.Contains(r.roles, p.Role) {
			if covers(p, r.reach, on.Table) {
				return nil
			}
			elsewhere = true
		}
	}
	return g.refusal(r, on, elsewhere)
}

func covers(p *clusterpb.Principal, reach reach, table string) bool {
	return len(p.Tables) == 0 || reach == someTables ||
		reach != wholeAccount && slices.ContainsFunc(p.Tables, func(own string) bool { return strings.EqualFold(own, table) })
}

func (g *Grant) refusal(r *rule, on Target, elsewhere bool) *errcode.Error {
	const code = errcode.AuthorizationPermissionMismatch
	var needed []string
	for _, role := range r.roles {
		needed = append(needed, role.Label())
	}
	roles := strings.Join(needed, " or ")
	switch {
	case len(needed) == 0:
		return errcode.New(code, "%s is not for %.300s.", r.what, g.credential)
	case elsewhere && (r.reach == wholeAccount || on.Table == ""):
		return errcode.New(code, "%s needs the role %s for the whole account, and %.300s has it only for some tables.", r.what, roles, g.credential)
	case elsewhere:
		return errcode.New(code, "%s needs the role %s for the table %.80q, and %.300s has it only for others.", r.what, roles, on.Table, g.credential)
	default:
		return errcode.New(code, "%s needs the role %s, which %.300s does not have.", r.what, roles, g.credential)
	}
}

func (s *sasLimits) check(r *rule, on Target) *errcode.Error {
	what, needs := r.what, r.sas
	if on.Reads {
		what, needs.allOf = what+", with a condition, an add or an entity to return,", "r"+needs.allOf
	}
	switch {
	case needs.resourceTypes == "":
		return errcode.New(errcode.AuthorizationFailure, "%s needs the account's key; no SAS allows it.", what)
	case s.table != "" && needs.resourceTypes != "o":
		return errcode.New(errcode.AuthorizationFailure, "%s needs the account's key or an account SAS.", what)
	case s.table != "" && !strings.EqualFold(on.Table, s.table):
		return errcode.New(errcode.AuthorizationFailure, "The SAS is for the table %.80q, not %.80q.", s.table, on.Table)
	case s.table == "" && !strings.ContainsAny(s.resourceTypes, needs.resourceTypes):
		return errcode.New(errcode.AuthorizationResourceTypeMismatch,
			"%s needs the resource type %q, but the SAS has srt=%.20q.", what, needs.resourceTypes[:1], s.resourceTypes)
	case needs.anyOf != "" && !strings.ContainsAny(s.permissions, needs.anyOf):
		return s.permissionMismatch(what, needs.anyOf[:1])
	case strings.Trim(needs.allOf, s.permissions) != "":
		return s.permissionMismatch(what, needs.allOf)
	case s.positions != nil:
		return checkKeyRange(*s.positions, r, on)
	}
	return nil
}

func (s *sasLimits) permissionMismatch(what, needed string) *errcode.Error {
	return errcode.New(errcode.AuthorizationPermissionMismatch, "%s needs the permissions %q, but the SAS has %.20q.", what, needed, s.permissions)
}

func checkKeyRange(allowed keys.Span, r *rule, on Target) *errcode.Error {
	const code = errcode.AuthorizationFailure
	start := keytext.Partition(on.PartitionKey)
	switch partition := (keys.Span{Start: start, End: keys.After(start)}); {
	case r.reach == allEntities:
		return errcode.New(code, "%s needs a SAS without a key range.", r.what)
	case r.reach == onePartition && (!allowed.Contains(keys.Position(on.PartitionKey, "")) || bytes.Compare(partition.End, allowed.End) > 0):
		return errcode.New(code, "The partition %.80q is not wholly within the key range of the SAS.", on.PartitionKey)
	case r.reach == partOfPartition && !allowed.Overlaps(partition):
		return errcode.New(code, "The partition %.80q is outside the key range of the SAS.", on.PartitionKey)
	case r.reach == oneEntity && !allowed.Contains(keys.Position(on.PartitionKey, on.RowKey)):
		return errcode.New(code, "PartitionKey %.80q and RowKey %.80q are outside the key range of the SAS.", on.PartitionKey, on.RowKey)
	}
	return nil
}
