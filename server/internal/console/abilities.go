package console

import (
	"context"

	"trestle/proto/entity"
	"trestle/proto/filter"
	"trestle/server/internal/auth"
)

var offeredActions = map[string]auth.Action{
	"insert": auth.Insert, "edit": auth.Update, "delete": auth.Delete, "alter": auth.AlterTable, "deleteTable": auth.DeleteTable,
}

// permits says what the viewer may do to a table, so that the page offers nothing else.
func (r *request) permits(table string) map[string]bool {
	may := make(map[string]bool, len(offeredActions))
	for name, action := range offeredActions {
		may[name] = r.seen.Grant.May(action, auth.Table(table))
	}
	return may
}

type abilitiesArgs struct {
	inTable
	Filter string `json:"filter"`
}

// abilitiesView is what a table's page may offer.
type abilitiesView struct {
	May map[string]bool `json:"may"`
	// Orders has the properties by which the filter's result can be ordered.
	Orders        []string `json:"orders"`
	ExtendedTypes bool     `json:"extendedTypes"`
	IgnoreCase    bool     `json:"ignoreCase"`
	ImportBytes   int      `json:"importBytes"`
}

func (c *console) abilities(ctx context.Context, r *request, args abilitiesArgs) (any, error) {
	table, err := c.Router.Table(ctx, r.account, args.Table)
	if err != nil {
		return nil, err
	}
	rules, indexes := entity.RulesOf(table.Layout), table.Settings.GetIndexes()
	view := abilitiesView{May: r.permits(args.Table), ExtendedTypes: rules.ExtendedTypes, IgnoreCase: rules.IgnoreCase, ImportBytes: maxImportBytes}
	// The query itself says what is wrong with a filter.
	if match, err := filter.ParseFor(args.Filter, rules); err == nil {
		if match.Bounds().OnePartition() {
			view.Orders = append(view.Orders, entity.RowKey)
		}
		planner := match.Planner(rules, indexes)
		for _, index := range indexes {
			for i, name := range index.Properties() {
				if i == 0 || planner.CanOrder(name) {
					view.Orders = append(view.Orders, name)
				}
			}
		}
	}
	return view, nil
}
