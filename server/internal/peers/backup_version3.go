package peers

// This file is a shim for the release of cluster version 3, and can go when upgrades from that release do.
// Its nodes and commands know RestoreRows as Load. They know both ReadSpan and ReadRange as Export, and tell the two
// apart by whether the request names a range. The messages are the same on the wire.

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/grpc"

	"trestle/proto/clusterpb"
)

const (
	version3Export = "/trestle.cluster.v1.BackupService/Export"
	version3Load   = "/trestle.cluster.v1.BackupService/Load"
)

var version3Methods = map[string]string{
	clusterpb.BackupService_ReadSpan_FullMethodName:    version3Export,
	clusterpb.NodeService_ReadRange_FullMethodName:     version3Export,
	clusterpb.BackupService_RestoreRows_FullMethodName: version3Load,
}

// AtVersion returns a connection whose calls every node of a cluster at that version understands.
func AtVersion(conn grpc.ClientConnInterface, version uint32) grpc.ClientConnInterface {
	if version >= clusterpb.FourthVersion {
		return conn
	}
	return version3Conn{conn}
}

type version3Conn struct{ conn grpc.ClientConnInterface }

func (c version3Conn) Invoke(ctx context.Context, method string, req, resp any, options ...grpc.CallOption) error {
	return c.conn.Invoke(ctx, cmp.Or(version3Methods[method], method), req, resp, options...)
}

func (c version3Conn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	return c.conn.NewStream(ctx, desc, cmp.Or(version3Methods[method], method), options...)
}

// RegisterBackups registers BackupService, with version 3's methods beside its own.
func RegisterBackups(server grpc.ServiceRegistrar, backups clusterpb.BackupServiceServer, node clusterpb.NodeServiceServer) {
	export := grpc.StreamDesc{StreamName: "Export", ServerStreams: true, Handler: func(_ any, stream grpc.ServerStream) error {
		req := new(clusterpb.ReadRangeRequest)
		if err := stream.RecvMsg(req); err != nil {
			return err
		}
		chunks := &grpc.GenericServerStream[clusterpb.ReadRangeRequest, clusterpb.ReadRangeResponse]{ServerStream: stream}
		if req.RangeId != 0 {
			return node.ReadRange(req, chunks)
		}
		return backups.ReadSpan(&clusterpb.ReadSpanRequest{Keys: req.Keys, Tables: req.Tables}, chunks)
	}}
	service := clusterpb.BackupService_ServiceDesc
	load := service.Methods[slices.IndexFunc(service.Methods, func(m grpc.MethodDesc) bool { return m.MethodName == "RestoreRows" })]
	load.MethodName = "Load"
	service.Methods, service.Streams = append(slices.Clone(service.Methods), load), append(slices.Clone(service.Streams), export)
	server.RegisterService(&service, backups)
}
