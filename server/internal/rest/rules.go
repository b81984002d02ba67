package rest

import (
	"strings"

	"trestle/proto/entity"
	"trestle/proto/errcode"
)

// tableHas is an odata.HasRule. A table that is missing, or that the caller may know nothing of, has Azure's rules.
func (c *call) tableHas(name string, rule entity.Rules) (bool, error) {
	if !c.grant.Reaches(name) {
		return false, nil
	}
	table, err := c.confirmed, error(nil)
	if table == nil || !strings.EqualFold(table.Name, name) {
		table, err = c.router.CachedTable(c.ctx, c.account, name)
		// The cache may hold an older table of this name, whose rules must not refuse a type or turn a property into a key.
		if cached := entity.RulesOf(table.GetLayout()); err == nil && (rule.ExtendedTypes && !cached.ExtendedTypes || rule.IgnoreCase && cached.IgnoreCase) {
			table, err = c.router.Table(c.ctx, c.account, name)
			c.confirmed = table
		}
	}
	if errcode.Is(err, errcode.TableNotFound) {
		return false, nil
	}
	rules := entity.RulesOf(table.GetLayout())
	return rule.ExtendedTypes && rules.ExtendedTypes || rule.IgnoreCase && rules.IgnoreCase, err
}
