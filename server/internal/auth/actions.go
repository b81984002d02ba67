package auth

import (
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// Action is something that a request may ask for, through any interface.
type Action uint8

// The actions. Each needs a row in rules.
const (
	ReadService Action = iota // Properties and statistics.
	WriteService
	ListTables // The answer has only those that the caller may GetTable.

	GetTable
	CreateTable
	DeleteTable
	TruncateTable
	ReadPolicies
	SetPolicies
	AlterTable    // Its name, indexes, expiry, history and protection.
	ManageDeleted // Listing, undeleting and purging.
	RestoreTable

	Query // And whatever else reads many entities, or their changes. It keeps to Grant.Within.
	Explain
	SeeCredentials // Those behind the changes in a table's history. It is asked with May.
	ListConsumers
	ChangeConsumer
	Locate
	DeletePartition

	Get // And an entity's versions.
	Insert
	Update
	Upsert
	Delete
	Check

	ViewCluster // Its nodes, ranges and accounts, and its standbys.
	ReadAudit   // And who has which role.
	BackUp
	ReadKeys
	Restore
	ManageAccounts
	ManageCluster
	ActAsNode
	Follow

	actionCount
)

// reach is how much of an account an action is about.
type reach uint8

const (
	wholeCluster reach = iota + 1
	wholeAccount
	// someTables is any that the caller has.
	someTables
	oneTable
	// confined is a table's entities within the caller's key range, if there is one.
	confined
	allEntities
	onePartition
	// partOfPartition is any of a partition's entities.
	partOfPartition
	oneEntity
)

// logSwitch names the switch of an account's Logging property that is for an action.
type logSwitch uint8

const (
	// Changes to tables and settings are always recorded, and by the router.
	unlogged logSwitch = iota
	logRead
	logWrite
	logDelete
)

type role = clusterpb.Principal_Role

const (
	reader = clusterpb.Principal_ROLE_READER
	writer = clusterpb.Principal_ROLE_WRITER
	owner  = clusterpb.Principal_ROLE_OWNER

	monitor        = clusterpb.Principal_ROLE_MONITOR
	auditor        = clusterpb.Principal_ROLE_AUDITOR
	backup         = clusterpb.Principal_ROLE_BACKUP
	backupWithKeys = clusterpb.Principal_ROLE_BACKUP_WITH_KEYS
	admin          = clusterpb.Principal_ROLE_ADMIN
)

// rule is what an action needs.
type rule struct {
	// name is for the audit trail, and what for people.
	name, what string
	reach      reach
	// Any one of the roles will do.
	roles []role
	sas   sasRule
	log   logSwitch
}

// sasRule is what a SAS needs for an action, besides its key's role. The zero sasRule refuses every SAS.
type sasRule struct {
	// An account SAS needs any one of these. Only "o", for entities, is open to a table SAS.
	resourceTypes string
	// It needs any one of anyOf, and all of allOf.
	anyOf, allOf string
}

func onEntities(permissions string) sasRule { return sasRule{resourceTypes: "o", allOf: permissions} }

var (
	readers = []role{reader, writer, owner}
	writers = []role{writer, owner}
	owners  = []role{owner}
	admins  = []role{admin}
)

var rules = [actionCount]rule{
	ReadService:  {"read_service_properties", "Reading the service's properties", wholeAccount, readers, sasRule{resourceTypes: "s", anyOf: "r"}, logRead},
	WriteService: {"set_service_properties", "Setting the service's properties", wholeAccount, owners, sasRule{resourceTypes: "s", anyOf: "w"}, unlogged},
	ListTables:   {"list_tables", "Listing tables", someTables, readers, sasRule{resourceTypes: "sc", anyOf: "l"}, logRead},

	GetTable: {"get_table", "Listing tables", oneTable, readers, sasRule{resourceTypes: "sc", anyOf: "l"}, logRead},
	// Applications make their tables as they start, and that can harm no data.
	CreateTable:   {"create_table", "Creating a table", oneTable, writers, sasRule{resourceTypes: "c", anyOf: "cwa"}, unlogged},
	DeleteTable:   {"delete_table", "Deleting a table", oneTable, owners, sasRule{resourceTypes: "c", anyOf: "d"}, unlogged},
	TruncateTable: {"truncate_table", "Truncating a table", oneTable, owners, sasRule{resourceTypes: "c", anyOf: "d"}, unlogged},
	ReadPolicies:  {"read_policies", "Reading or setting access policies", oneTable, owners, sasRule{}, logRead},
	SetPolicies:   {"set_policies", "Reading or setting access policies", oneTable, owners, sasRule{}, unlogged},
	AlterTable:    {"alter_table", "Changing a table's name or settings", oneTable, owners, sasRule{}, unlogged},
	ManageDeleted: {"manage_deleted", "Purging a table, or listing or undeleting deleted ones,", oneTable, owners, sasRule{}, unlogged},
	RestoreTable:  {"start_restore", "Restoring a table", oneTable, owners, sasRule{}, unlogged},

	Query: {"query", "A read", confined, readers, onEntities("r"), logRead},
	// What a query took would tell of entities outside a key range, and so would a consumer's cursor.
	Explain:       {"query", "Explaining a query", allEntities, readers, onEntities("r"), logRead},
	ListConsumers: {"list_consumers", "Reading consumers", allEntities, readers, onEntities("r"), logRead},
	// A SAS is often an outsider's, and a subject may be a person's name.
	SeeCredentials: {"see_credentials", "Seeing who made a change", oneTable, readers, sasRule{}, unlogged},
	// It can make another reader miss changes, so reading is not enough.
	ChangeConsumer: {"change_consumer", "Changing a consumer", allEntities, writers, onEntities("ru"), logWrite},
	// The routes of other partitions would tell at which of them the table's ranges are cut.
	Locate:          {"locate", "A route", partOfPartition, readers, onEntities(""), unlogged},
	DeletePartition: {"delete_partition", "A delete", onePartition, writers, onEntities("d"), unlogged},

	Get:    {"get", "A read", oneEntity, readers, onEntities("r"), logRead},
	Insert: {"insert", "An insert", oneEntity, writers, onEntities("a"), logWrite},
	Update: {"update", "An update", oneEntity, writers, onEntities("u"), logWrite},
	Upsert: {"upsert", "An upsert", oneEntity, writers, onEntities("au"), logWrite},
	Delete: {"delete", "A delete", oneEntity, writers, onEntities("d"), logDelete},
	Check:  {"check", "A check", oneEntity, readers, onEntities("r"), logRead},

	ViewCluster:    {name: "view_cluster", what: "Looking at the cluster", reach: wholeCluster, roles: clusterpb.ClusterRoles()},
	ReadAudit:      {name: "read_audit", what: "Reading the audit trail, or who has which role,", reach: wholeCluster, roles: []role{auditor, admin}},
	BackUp:         {name: "backup", what: "A backup", reach: wholeCluster, roles: []role{backup, backupWithKeys, admin}},
	ReadKeys:       {name: "read_keys", what: "Reading accounts' keys", reach: wholeCluster, roles: []role{backupWithKeys, admin}},
	Restore:        {name: "restore", what: "A restore", reach: wholeCluster, roles: admins},
	ManageAccounts: {name: "manage_accounts", what: "Changing accounts, keys or grants", reach: wholeCluster, roles: admins},
	ManageCluster:  {name: "manage_cluster", what: "Changing the cluster", reach: wholeCluster, roles: admins},
	ActAsNode:      {name: "act_as_node", what: "Acting as a node", reach: wholeCluster},
	Follow:         {name: "follow", what: "Following the cluster", reach: wholeCluster},
}

// String returns the action as the audit trail names it.
func (a Action) String() string { return rules[a].name }

var writeActions = map[entity.OpKind]Action{
	entity.Insert: Insert, entity.Replace: Update, entity.Merge: Update, entity.InsertOrReplace: Upsert, entity.InsertOrMerge: Upsert,
	entity.Delete: Delete, entity.Update: Upsert, entity.Check: Check,
}
