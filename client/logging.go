package client

import (
	"context"

	"trestle/proto/tablepb"
)

// Logging says which of an account's requests the cluster's audit trail records. It is Azure's service property of that name.
// Changes to tables and settings are recorded whatever it says.
type Logging struct {
	Read, Write, Delete bool
}

// Logging returns the account's setting.
func (c *Client) Logging(ctx context.Context) (Logging, error) {
	var reply tablepb.GetLoggingResponse
	err := c.read(ctx, tablepb.TableService_GetLogging_FullMethodName, &tablepb.GetLoggingRequest{}, &reply)
	return Logging{reply.Logging.GetRead(), reply.Logging.GetWrite(), reply.Logging.GetDelete()}, explainOldNode(err)
}

// SetLogging replaces it.
func (c *Client) SetLogging(ctx context.Context, l Logging) error {
	request := &tablepb.SetLoggingRequest{Logging: &tablepb.Logging{Read: l.Read, Write: l.Write, Delete: l.Delete}}
	return explainOldNode(c.write(ctx, tablepb.TableService_SetLogging_FullMethodName, request, &tablepb.SetLoggingResponse{}))
}
