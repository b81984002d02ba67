package auth

import (
	"bytes"
	"strings"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/proto/keytext"
)

// Action is something that a request does to the service or to a table as a whole.
type Action uint8

// The actions.
const (
	ReadService Action = iota // Properties and statistics.
	WriteService
	ListTables // Getting one table too.
	CreateTable
	DeleteTable
	TruncateTable
	ManagePolicies
	AlterTable    // Its name, indexes, expiry, history and protection.
	ManageDeleted // Listing, undeleting and purging.
	RestoreTable
)

// rule is what an account SAS needs for an action: any one of the resource types, and any one of the permissions.
type rule struct {
	what                       string
	resourceTypes, permissions string
}

var rules = [...]rule{
	ReadService:    {"Reading the service's properties", "s", "r"},
	WriteService:   {"Setting the service's properties", "s", "w"},
	ListTables:     {"Listing tables", "sc", "l"},
	CreateTable:    {"Creating a table", "c", "cwa"},
	DeleteTable:    {"Deleting a table", "c", "d"},
	TruncateTable:  {"Truncating a table", "c", "d"},
	ManagePolicies: {what: "Reading or setting access policies"},
	AlterTable:     {what: "Changing a table's name or settings"},
	ManageDeleted:  {what: "Purging a table, or listing or undeleting deleted ones,"},
	RestoreTable:   {what: "Restoring a table"},
}

// writeRules gives the permissions that each kind of write needs, all of them.
var writeRules = [...]struct{ what, permissions string }{
	entity.Insert:          {"An insert", "a"},
	entity.Replace:         {"A replace", "u"},
	entity.Merge:           {"A merge", "u"},
	entity.InsertOrReplace: {"An upsert", "au"},
	entity.InsertOrMerge:   {"An upsert", "au"},
	entity.Delete:          {"A delete", "d"},
	entity.Update:          {"An update that may make its entity", "au"},
	entity.Check:           {"A check", "r"},
}

type grantKind uint8

const (
	accountKey grantKind = iota + 1
	accountSAS
	tableSAS
)

// Grant is what an authenticated request may do within its account. The zero Grant allows nothing.
type Grant struct {
	kind          grantKind
	permissions   string
	resourceTypes string     // Of an account SAS.
	table         string     // Of a table SAS.
	positions     *keys.Span // Of a table SAS with a key range.
}

// KeyGrant returns the Grant of a request that has passed VerifyKey, which allows everything.
func KeyGrant() Grant { return Grant{kind: accountKey} }

// Allow checks an action on the service or on a table as a whole.
func (g Grant) Allow(action Action) error {
	switch rule := rules[action]; {
	case g.kind == accountKey:
		return nil
	case rule.permissions == "":
		return errcode.New(errcode.AuthorizationFailure, "%s needs the account's key; no SAS allows it.", rule.what)
	case g.kind != accountSAS:
		return errcode.New(errcode.AuthorizationFailure, "%s needs the account's key or an account SAS.", rule.what)
	case !strings.ContainsAny(g.resourceTypes, rule.resourceTypes):
		return g.resourceTypeMismatch(rule.what, rule.resourceTypes[:1])
	case !strings.ContainsAny(g.permissions, rule.permissions):
		return g.permissionMismatch(rule.what, rule.permissions[:1])
	}
	return nil
}

// AllowQuery checks a query, and returns the positions to which it must keep, or nil for all.
func (g Grant) AllowQuery(table string) (*keys.Span, error) {
	return g.positions, g.allowEntities(table, "A read", "r")
}

// AllowExplain checks a query that asks what it took. That would tell of entities outside a key range.
func (g Grant) AllowExplain(table string) error {
	within, err := g.AllowQuery(table)
	if err == nil && within != nil {
		return errcode.New(errcode.AuthorizationFailure, "A SAS with a key range cannot have a query explained.")
	}
	return err
}

// AllowListConsumers checks the reading of a table's consumers.
func (g Grant) AllowListConsumers(table string) error {
	return g.allowConsumers(table, "Reading consumers", "r")
}

// AllowChangeConsumer checks the saving or deleting of one. It can make another reader miss changes, so reading is not enough.
func (g Grant) AllowChangeConsumer(table string) error {
	return g.allowConsumers(table, "Changing a consumer", "ru")
}

// Consumers belong to the whole table, and their cursors hold keys.
func (g Grant) allowConsumers(table, what, permissions string) error {
	err := g.allowEntities(table, what, permissions)
	if err == nil && g.positions != nil {
		return errcode.New(errcode.AuthorizationFailure, "%s needs a SAS without a key range.", what)
	}
	return err
}

// AllowDeletePartition checks the deleting of every entity that a partition has, or could have.
func (g Grant) AllowDeletePartition(table, partitionKey string) error {
	if err := g.allowEntities(table, "A delete", "d"); err != nil || g.positions == nil {
		return err
	}
	if !g.positions.Contains(keys.Position(partitionKey, "")) || bytes.Compare(keys.After(keytext.Partition(partitionKey)), g.positions.End) > 0 {
		return errcode.New(errcode.AuthorizationFailure, "The partition %.80q is not wholly within the key range of the SAS.", partitionKey)
	}
	return nil
}

// Reaches reports whether the grant is for a table's entities at all, whatever it allows of them.
func (g Grant) Reaches(table string) bool {
	return g.kind != 0 && g.allowEntities(table, "", "") == nil
}

// AllowLocate checks a request for a route, which needs no permission. It keeps to a key range, since
// the routes of other partitions would tell at which of them the table's ranges are cut.
func (g Grant) AllowLocate(table, partitionKey string) error {
	if err := g.allowEntities(table, "A route", ""); err != nil || g.positions == nil {
		return err
	}
	if partition := keytext.Partition(partitionKey); !g.positions.Overlaps(keys.Span{Start: partition, End: keys.After(partition)}) {
		return errcode.New(errcode.AuthorizationFailure, "The partition %.80q is outside the key range of the SAS.", partitionKey)
	}
	return nil
}

// AllowGet checks the reading of one entity.
func (g Grant) AllowGet(table, partitionKey, rowKey string) error {
	if err := g.allowEntities(table, "A read", "r"); err != nil {
		return err
	}
	return g.allowKeys(partitionKey, rowKey)
}

// AllowWrite checks each operation of a write. An error's Op is the first that is refused.
func (g Grant) AllowWrite(table string, ops []entity.Op) error {
	for i := range ops {
		if err := g.AllowOp(table, &ops[i]); err != nil {
			return errcode.From(err).At(i)
		}
	}
	return nil
}

// AllowOp checks one operation of a write or a transaction.
func (g Grant) AllowOp(table string, op *entity.Op) error {
	if g.kind == accountKey {
		return nil
	}
	if op.Kind < entity.Insert || int(op.Kind) >= len(writeRules) {
		return errcode.New(errcode.InvalidInput, "The operation has no known kind.")
	}
	rule := writeRules[op.Kind]
	if op.Kind == entity.Update && op.MustExist {
		rule.what, rule.permissions = "An update", "u"
	}
	// A condition tells of the entity by whether it holds.
	if op.Kind != entity.Check && (op.Condition != "" || op.Returns != entity.ReturnsNothing) {
		rule.what, rule.permissions = rule.what+", with a condition or an entity to return,", "r"+rule.permissions
	}
	if err := g.allowEntities(table, rule.what, rule.permissions); err != nil {
		return err
	}
	return g.allowKeys(op.Entity.PartitionKey, op.Entity.RowKey)
}

func (g Grant) allowEntities(table, what, permissions string) error {
	switch {
	case g.kind == accountKey:
		return nil
	case g.kind == accountSAS && !strings.Contains(g.resourceTypes, "o"):
		return g.resourceTypeMismatch(what, "o")
	case g.kind == tableSAS && !strings.EqualFold(table, g.table):
		return errcode.New(errcode.AuthorizationFailure, "The SAS is for the table %.80q, not %.80q.", g.table, table)
	}
	for _, permission := range permissions {
		if !strings.ContainsRune(g.permissions, permission) {
			return g.permissionMismatch(what, permissions)
		}
	}
	return nil
}

func (g Grant) allowKeys(partitionKey, rowKey string) error {
	if g.positions == nil || g.positions.Contains(keys.Position(partitionKey, rowKey)) {
		return nil
	}
	return errcode.New(errcode.AuthorizationFailure,
		"PartitionKey %.80q and RowKey %.80q are outside the key range of the SAS.", partitionKey, rowKey)
}

func (g Grant) resourceTypeMismatch(what, needed string) error {
	return errcode.New(errcode.AuthorizationResourceTypeMismatch,
		"%s needs the resource type %q, but the SAS has srt=%.20q.", what, needed, g.resourceTypes)
}

func (g Grant) permissionMismatch(what, needed string) error {
	return errcode.New(errcode.AuthorizationPermissionMismatch,
		"%s needs the permissions %q, but the SAS has %.20q.", what, needed, g.permissions)
}
