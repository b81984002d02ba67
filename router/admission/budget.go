package admission

import (
	"cmp"
	"time"
)

// Budget is a node's memory, in bytes. Connections and requests get a quarter of it, which the methods below divide.
// Zero stands for 1 GiB.
type Budget int64

// share returns what is so many MiB of a budget of 1 GiB.
func (b Budget) share(mebibytes int64) int64 { return int64(cmp.Or(b, 1<<30)) / 1024 * mebibytes }

const (
	// SmallBody is the most that a request may hold while it waits in a queue. A larger one is among the Uploads.
	SmallBody = 64 << 10
	// smallClaim is what a request with a body of a few KiB costs.
	smallClaim = 256 << 10
	// A group is modest while it holds at most this part of a Pool.
	modestShare = 32
	maxWait     = 5 * time.Second
)

func bytesPool(capacity, queue int64) Limits {
	return Limits{Capacity: capacity, Small: smallClaim, Modest: capacity / modestShare, Queue: queue, MaxWait: maxWait}
}

// Connections is for the buffers and stacks of clients' connections.
func (b Budget) Connections() int64 { return b.share(48) }

// Streams is for the buffers of the SDK's streams.
func (b Budget) Streams() int64 { return b.share(8) }

// Arrivals is for gRPC calls whose account is not yet known.
func (b Budget) Arrivals() Limits { return bytesPool(b.share(20), 0) }

// Uploads is for large bodies and headers, from when they begin to arrive until their request is admitted.
// Those that wait are counted as connections or arrivals, so its queue counts claims.
func (b Budget) Uploads() Limits { return bytesPool(b.share(28), b.Connections()>>12) }

// Requests is for all that an admitted request takes, until its answer has been sent.
func (b Budget) Requests() Limits { return bytesPool(b.share(104), b.share(20)) }

// Forwarded is for the calls of other nodes' routers. They are one owner, and so take at most 28 of these 38.
func (b Budget) Forwarded() Limits { return bytesPool(b.share(32), b.share(6)) }
