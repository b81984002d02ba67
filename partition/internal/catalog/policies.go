package catalog

import (
	"slices"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
)

func (e *edit) changeAccessPolicy(cmd *clusterpb.ChangeAccessPolicy) *clusterpb.Outcome {
	table, refusal := e.tableToChange(cmd.Table)
	if refusal != nil {
		return refusal
	}
	switch i := entity.FindPolicy(table.Policies, cmd.Policy.Id); {
	case cmd.Remove && i < 0:
		return errcode.New(errcode.ResourceNotFound, "The table has no access policy %q.", cmd.Policy.Id).Outcome()
	case cmd.Remove:
		table.Policies = slices.Delete(table.Policies, i, i+1)
	case i >= 0:
		table.Policies[i] = cmd.Policy
	default:
		table.Policies = append(table.Policies, cmd.Policy)
		if err := entity.CheckPolicies(table.Policies); err != nil {
			return errcode.From(err).Outcome()
		}
	}
	e.put(tableRecord(table))
	return &clusterpb.Outcome{}
}
