package console

import (
	"cmp"
	"context"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/router/audit"
	"trestle/server/internal/auth"
)

type auditArgs struct {
	Since   string `json:"since"`
	Until   string `json:"until"`
	Account string `json:"account"`
	Table   string `json:"table"`
	// From is the Next of the page before, if any.
	From []byte `json:"from"`
}

func (a auditArgs) query() (*clusterpb.AuditQuery, error) {
	since, sinceErr := parsePast("Since", a.Since)
	until, untilErr := parsePast("Until", a.Until)
	// To the query, 0 is no limit.
	ticks := func(at *entity.Ticks) int64 {
		if at == nil {
			return 0
		}
		return max(1, int64(*at))
	}
	q := &clusterpb.AuditQuery{Since: ticks(since), Until: ticks(until), Account: a.Account, Table: a.Table, From: a.From, NewestFirst: true, PageSize: pageSize}
	switch {
	case q.Until != 0 && q.Until <= q.Since:
		return nil, errcode.New(errcode.InvalidInput, "Until must be later than Since.")
	case a.Account != "" && !entity.IsAccountName(a.Account):
		return nil, errcode.New(errcode.InvalidInput, "An account's name is 3 to 24 lower-case letters and digits, not %.80q.", a.Account)
	case a.Table != "" && entity.CheckTableName(a.Table) != nil:
		return nil, errcode.New(errcode.InvalidInput, "Table must be one table's name, not %.80q.", a.Table)
	}
	return q, cmp.Or(sinceErr, untilErr)
}

type recordView struct {
	Time       string `json:"time"`
	Credential string `json:"credential"`
	Address    string `json:"address"`
	Action     string `json:"action"`
	Account    string `json:"account"`
	Table      string `json:"table"`
	NewTable   string `json:"newTable"`
	Detail     string `json:"detail"`
	Result     string `json:"result"`
	Count      uint64 `json:"count"`
	Restored   bool   `json:"restored"`
}

func (c *console) readAudit(ctx context.Context, _ *adminRequest, args auditArgs) (any, error) {
	query, err := args.query()
	if err != nil {
		return nil, err
	}
	resp, err := c.Admin.ReadAudit(ctx, &clusterpb.ReadAuditRequest{Query: query})
	actor, _ := audit.ActorOf(ctx)
	if c.Router.Trail().NoteAlways(actor, audit.Event{Action: auth.ReadAudit.String()}, audit.Result(fromStatus(err))); err != nil {
		return nil, err
	}
	var views []recordView
	for _, r := range resp.Page.Records {
		views = append(views, recordView{
			timeIfSet(r.Time), r.Credential, r.Address, r.Action, r.Account, r.Table, r.NewTable, r.Detail, r.Result, r.Count, r.Restored,
		})
	}
	return map[string]any{"records": views, "next": resp.Page.Next}, nil
}
