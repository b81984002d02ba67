package server

import (
	"context"
	"errors"
	"io"

	"trestle/proto/clusterpb"
)

// exportLane keeps a backup's bulk out of the way of clients' requests.
const exportLane = "exports"

// Export relays a range's export from the node that leads it.
func (v clusterView) Export(ctx context.Context, node string, req *clusterpb.ExportRequest, send func(*clusterpb.ExportResponse) error) error {
	if node == v.Self() {
		return v.node.replicas.Export(ctx, req, send)
	}
	conn, err := v.node.pool.Conn(node, exportLane)
	if err != nil {
		return err
	}
	stream, err := clusterpb.NewBackupServiceClient(conn).Export(ctx, req)
	for err == nil {
		var chunk *clusterpb.ExportResponse
		if chunk, err = stream.Recv(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = send(chunk)
		}
	}
	return err
}
