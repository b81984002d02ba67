package tablepb

// Limits on encoded messages.
const (
	// MaxWriteBytes bounds a WriteRequest, as it bounds the body of a batch on REST.
	MaxWriteBytes = 4 << 20
	// MaxResponseBytes is what a client must be ready to receive. A page ends once it holds 16 MiB of stored
	// entities; the rest is room for the entity that crosses the line, and for the wire's larger encoding.
	MaxResponseBytes = 32 << 20
)
