package conns

// A REST connection's buffers and stack take about restBytes, and a gRPC one's GRPCWeight times that.
const (
	restBytes  = 32 << 10
	GRPCWeight = 2
)

// Limits is how many connections each port may have. REST and gRPC share Clients.
type Limits struct{ Clients, Cluster, Admin, Gossip int }

// LimitsFor returns the limits for a process that has some bytes for its clients' connections.
func LimitsFor(bytes int64) Limits { return limitsWithin(bytes, maxOpenFiles()) }

// limitsWithin leaves over two fifths of the descriptors: a quarter of all for the store, and the rest for
// connections to other nodes, snapshots, temporary files and the listeners themselves.
func limitsWithin(bytes int64, files int) Limits {
	return Limits{
		Clients: max(2*GRPCWeight, min(int(bytes/restBytes), files*3/8)),
		Cluster: max(8, min(1024, files/8)),
		Admin:   max(4, min(128, files/16)),
		Gossip:  max(2, min(32, files/32)),
	}
}
