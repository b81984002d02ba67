package operator

import (
	"context"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// ReadAudit gives each page of the records that a query matches to visit, oldest first.
func (c *Client) ReadAudit(ctx context.Context, query *clusterpb.AuditQuery, visit func([]*clusterpb.AuditRecord) error) error {
	for {
		resp, err := ask(ctx, c, clusterpb.AdminServiceClient.ReadAudit, &clusterpb.ReadAuditRequest{Query: query})
		if err == nil {
			err = visit(resp.Page.Records)
		}
		if query.From = resp.GetPage().GetNext(); err != nil || len(query.From) == 0 {
			return err
		}
	}
}

// AuditRetention returns how long audit records are kept.
func (c *Client) AuditRetention(ctx context.Context) (time.Duration, error) {
	none := &clusterpb.AuditQuery{Since: int64(entity.MaxTicks)}
	resp, err := ask(ctx, c, clusterpb.AdminServiceClient.ReadAudit, &clusterpb.ReadAuditRequest{Query: none})
	return time.Duration(resp.GetRetention()) * entity.Tick, err
}

// SetAuditRetention changes that.
func (c *Client) SetAuditRetention(ctx context.Context, keep time.Duration) error {
	return tell(ctx, c, clusterpb.AdminServiceClient.SetAuditRetention, &clusterpb.SetAuditRetentionRequest{Retention: int64(keep / entity.Tick)})
}
