package tablepb

// Limits on encoded messages.
const (
	// MaxWriteBytes bounds a WriteRequest or a TransactRequest, as it bounds the body of a batch on REST.
	MaxWriteBytes = 4 << 20
	// MaxTransactionItems bounds the items of a TransactRequest, and the keys of a ReadTransactionRequest.
	MaxTransactionItems = 100
	// MaxResponseBytes is what a client must be ready to receive. A page ends once it holds 16 MiB of stored
	// entities; the rest is room for the entity that crosses the line, and for the wire's larger encoding.
	MaxResponseBytes = 32 << 20
)

// Limits on a stream of MultiplexService.
const (
	// MaxMultiplexBytes bounds a MultiplexRequest, and MaxCallBytes each Call in it.
	MaxMultiplexBytes = 64 << 10
	MaxCallBytes      = 8 << 10
	// MaxUnansweredCalls counts those that have been cancelled, too.
	MaxUnansweredCalls = 128
)

// MaxTokenBytes bounds a bearer token. It has room for 400 of Entra's groups.
const MaxTokenBytes = 24 << 10

// WriteIDBytes is the length of a Routing's write id.
const WriteIDBytes = 16
