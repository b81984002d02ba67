package audit

import (
	"fmt"
	"strings"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// EventsOf describes a catalog command. It returns none for the cluster's own housekeeping, or for a step that only finishes
// what a recorded one began. asked says whether a request is behind the command.
func EventsOf(cmd *clusterpb.Command, asked bool) (events []Event) {
	switch kind := cmd.Kind.(type) {
	case *clusterpb.Command_StartPurge:
		for _, table := range kind.StartPurge.Tables {
			events = append(events, Event{Action: "purge_table", Account: table.Account, Table: table.Name, Detail: fmt.Sprint("id ", table.Layout.GetId())})
		}
		return events
	case *clusterpb.Command_Swap:
		// A standby's follower swaps records all the time, and the primary has recorded those changes.
		if asked {
			return []Event{ofSwap(kind.Swap.Changes[0])}
		}
	}
	for _, describe := range []func(*clusterpb.Command) Event{ofTable, ofAccount, ofCluster} {
		if event := describe(cmd); event.Action != "" {
			return []Event{event}
		}
	}
	return nil
}

func on(table *clusterpb.TableName, action, detail string) Event {
	return Event{Action: action, Account: table.GetAccount(), Table: table.GetName(), Detail: detail}
}

func ofTable(cmd *clusterpb.Command) (event Event) {
	switch kind := cmd.Kind.(type) {
	case *clusterpb.Command_CreateTable:
		event = on(kind.CreateTable.Table, "create_table", "")
	case *clusterpb.Command_StartTableDeletion:
		event = on(kind.StartTableDeletion, "delete_table", Purged)
	case *clusterpb.Command_SoftDeleteTable:
		event = on(kind.SoftDeleteTable.Table, "delete_table", keeping(kind.SoftDeleteTable))
	case *clusterpb.Command_StartTruncation:
		event = on(kind.StartTruncation.Table, "truncate_table", keeping(kind.StartTruncation))
	case *clusterpb.Command_StartRename:
		event = on(kind.StartRename.Table, "rename_table", "")
		event.NewTable = kind.StartRename.NewName
	case *clusterpb.Command_UndeleteTable:
		event = on(kind.UndeleteTable.Table, "undelete_table", "")
		event.NewTable = kind.UndeleteTable.NewName
	case *clusterpb.Command_SetProtection:
		event = on(kind.SetProtection.Table, "set_protection", either(kind.SetProtection.Protected, "on", "off"))
	case *clusterpb.Command_SetAccessPolicies:
		event = on(kind.SetAccessPolicies.Table, "set_policies", policies(kind.SetAccessPolicies.Policies))
	case *clusterpb.Command_ChangeAccessPolicy:
		event = ofPolicy(kind.ChangeAccessPolicy)
	case *clusterpb.Command_AlterTable:
		event = ofAlteration(kind.AlterTable)
	case *clusterpb.Command_SaveConsumer:
		if kind.SaveConsumer.Consumer.Cursor == "" {
			event = on(kind.SaveConsumer.Table, "delete_consumer", kind.SaveConsumer.Consumer.Name)
		}
	case *clusterpb.Command_StartRestore:
		table := kind.StartRestore
		event = Event{Action: "start_restore", Account: table.Account, Table: table.Name, Detail: brief("from " + table.Origin.GetBackup())}
	case *clusterpb.Command_AdvanceRestore:
		if kind.AdvanceRestore.Finish {
			event = on(kind.AdvanceRestore.Table, "finish_restore", "")
		}
	}
	return event
}

func ofPolicy(change *clusterpb.ChangeAccessPolicy) Event {
	policy := change.Policy
	if change.Remove {
		return on(change.Table, "delete_policy", policy.Id)
	}
	return on(change.Table, "set_policy", terms(policy))
}

func ofAlteration(alter *clusterpb.AlterTable) (event Event) {
	switch change := alter.Change.(type) {
	case *clusterpb.AlterTable_CreateIndex:
		event = on(alter.Table, "create_index", brief(change.CreateIndex))
	case *clusterpb.AlterTable_DropIndex:
		event = on(alter.Table, "drop_index", brief(change.DropIndex))
	case *clusterpb.AlterTable_SetHistory:
		event = on(alter.Table, "set_history", length(change.SetHistory))
	case *clusterpb.AlterTable_SetExpiry:
		expiry := change.SetExpiry
		event = on(alter.Table, "set_expiry", either(expiry.GetProperty() == "", length(expiry.GetLifetime()), brief("by "+expiry.GetProperty())))
	}
	return event
}

func ofAccount(cmd *clusterpb.Command) (event Event) {
	switch kind := cmd.Kind.(type) {
	case *clusterpb.Command_CreateAccount:
		event = Event{Action: "create_account", Account: kind.CreateAccount.Name}
	case *clusterpb.Command_RestoreAccount:
		event = Event{Action: "restore_account", Account: kind.RestoreAccount.Name}
		if count := len(kind.RestoreAccount.Principals); count > 0 {
			event.Detail = fmt.Sprint("named keys and grants: ", count)
		}
	case *clusterpb.Command_UndeleteAccount:
		event = Event{Action: "undelete_account", Account: kind.UndeleteAccount.Account.Name}
	case *clusterpb.Command_DeleteAccount:
		event = Event{Action: "delete_account", Account: brief(kind.DeleteAccount), Detail: Purged}
	case *clusterpb.Command_SoftDeleteAccount:
		event = Event{Action: "delete_account", Account: brief(kind.SoftDeleteAccount.Table.Account), Detail: keeping(kind.SoftDeleteAccount)}
	case *clusterpb.Command_SetAccountKey:
		event = Event{Action: "rotate_key", Account: brief(kind.SetAccountKey.GetAccount()), Detail: clusterpb.OwnKeyName(int(kind.SetAccountKey.GetIndex()))}
	case *clusterpb.Command_SetRateLimit:
		event = Event{Action: "set_rate_limit", Account: brief(kind.SetRateLimit.GetAccount()), Detail: fmt.Sprint(kind.SetRateLimit.GetRateLimit())}
	case *clusterpb.Command_SetServiceProperties:
		event = Event{Action: "set_service_properties", Account: kind.SetServiceProperties.Account, Detail: sections(kind.SetServiceProperties.Properties)}
	case *clusterpb.Command_SetPrincipal:
		event = ofPrincipal(kind.SetPrincipal)
	}
	return event
}

func ofPrincipal(change *clusterpb.SetPrincipal) Event {
	p := change.Principal
	what, detail := "grant", p.Kind.Label()+" "+p.Name
	if p.IsKey() {
		what, detail = either(change.Account == "", "operator", "key"), p.Name
	}
	if p.Role != clusterpb.Principal_ROLE_UNSPECIFIED {
		detail += " as " + p.Role.Label()
	}
	if len(p.Tables) > 0 {
		detail += " of " + strings.Join(p.Tables, ",")
	}
	if p.Expires != 0 {
		detail += " until " + entity.Ticks(p.Expires).String()
	}
	return Event{Action: either(change.Remove, "revoke_", "create_") + what, Account: change.Account, Detail: detail}
}

func ofCluster(cmd *clusterpb.Command) (event Event) {
	switch kind := cmd.Kind.(type) {
	case *clusterpb.Command_DrainNode:
		event = Event{Action: either(kind.DrainNode.Draining, "drain_node", "cancel_drain"), Detail: brief(kind.DrainNode.Node)}
	case *clusterpb.Command_SetReplicas:
		event = Event{Action: "set_replicas", Detail: fmt.Sprint(kind.SetReplicas)}
	case *clusterpb.Command_RaiseVersion:
		event = Event{Action: "upgrade_cluster", Detail: fmt.Sprint("to version ", kind.RaiseVersion)}
	case *clusterpb.Command_SetAuditRetention:
		event = Event{Action: "set_audit_retention", Detail: length(kind.SetAuditRetention)}
	}
	return event
}

func ofSwap(change *clusterpb.Change) Event {
	if link := change.Record.GetLink(); link != nil {
		return Event{Action: either(change.Deleted, "revoke_link", "create_link"), Detail: link.Id}
	}
	switch site := change.Record.GetSite(); site.GetMode() {
	case clusterpb.Site_MODE_FOLLOWING:
		return Event{Action: "follow_primary", Detail: site.Credential.GetPrimary()}
	case clusterpb.Site_MODE_DEMOTING, clusterpb.Site_MODE_DEMOTED:
		return Event{Action: "demote_cluster"}
	default:
		return Event{Action: "promote_cluster"}
	}
}

// Purged is the detail of a deletion that keeps nothing.
const Purged = "purged"

func keeping(soft *clusterpb.SoftDelete) string {
	return either(soft.Purge || soft.Keep == 0, Purged, "kept for "+length(soft.Keep))
}

func policies(all []*clusterpb.AccessPolicy) string {
	var items []string
	for _, policy := range all {
		items = append(items, terms(policy))
	}
	return either(len(all) == 0, "none", strings.Join(items, ", "))
}

func terms(policy *clusterpb.AccessPolicy) string {
	text := policy.Id + "=" + policy.GetPermissions()
	if policy.Start != nil {
		text += " from " + entity.Ticks(*policy.Start).String()
	}
	if policy.Expiry != nil {
		text += " until " + entity.Ticks(*policy.Expiry).String()
	}
	return text
}

func sections(properties *clusterpb.ServiceProperties) string {
	var items []string
	if logging := properties.GetLogging(); logging != nil {
		items = append(items, fmt.Sprintf("logging read=%t write=%t delete=%t", logging.Read, logging.Write, logging.Delete))
	}
	if cors := properties.GetCors(); cors != nil {
		items = append(items, fmt.Sprint("cors rules=", len(cors.Rules)))
	}
	if properties.GetHourMetrics() != nil || properties.GetMinuteMetrics() != nil {
		items = append(items, "metrics")
	}
	return strings.Join(items, ", ")
}

func length(ticks int64) string {
	return either(ticks == 0, "off", (entity.Tick * time.Duration(ticks)).String())
}

// brief bounds a text that the catalog has yet to check.
func brief(text string) string { return fmt.Sprintf("%.300s", text) }

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
