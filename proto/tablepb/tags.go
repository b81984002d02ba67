package tablepb

// A tag is a field's number and then, in three bits, its wire type.
const (
	varint    = 0
	fixed64   = 1
	delimited = 2
	fixed32   = 5
)

// The tags of the fields that hold entities in a response, which the server writes and the SDK reads without
// the generated code. Each is one byte on the wire, as long as field numbers stay below 16.
const (
	// Of GetEntityResponse, GetEntitiesResponse and QueryResponse. AggregateResponse has the token and the stats.
	TagEntity        = 1<<3 | delimited
	TagNextPageToken = 2<<3 | delimited
	TagStats         = 3<<3 | delimited
	TagRoute         = 4<<3 | delimited
	TagHistorical    = 5<<3 | varint

	// Of AggregateResponse, and of its Group.
	TagGroup       = 1<<3 | delimited
	TagGroupKey    = 1<<3 | delimited
	TagGroupCount  = 2<<3 | varint
	TagGroupResult = 3<<3 | delimited

	// Of WriteResponse. TransactResponse has the first three.
	TagWriteTime  = 1<<3 | delimited
	TagWriteETag  = 2<<3 | delimited
	TagWriteRoute = 3<<3 | delimited
	TagIndex      = 4<<3 | varint
	TagMisrouted  = 5<<3 | varint
	TagReturned   = 6<<3 | delimited

	// Of TransactResponse. ReadTransactionResponse has the first, and a Result has a TagEntity.
	TagResult     = 7<<3 | delimited
	TagRoutedItem = 8<<3 | varint

	// Of ReadChangesResponse. ListVersionsResponse has the first two, with its token in place of the cursor.
	TagChange     = 1<<3 | delimited
	TagPageCursor = 2<<3 | delimited
	TagThrough    = 3<<3 | delimited
	TagHead       = 4<<3 | delimited

	// Of Change.
	TagChangeKind         = 1<<3 | varint
	TagChangeTime         = 2<<3 | delimited
	TagChangePartitionKey = 3<<3 | delimited
	TagChangeRowKey       = 4<<3 | delimited
	TagOld                = 5<<3 | delimited
	TagNew                = 6<<3 | delimited
	TagChangeCursor       = 7<<3 | delimited
	TagChangeCredential   = 8<<3 | delimited

	// Of Entity.
	TagPartitionKey = 1<<3 | delimited
	TagRowKey       = 2<<3 | delimited
	TagProperty     = 3<<3 | delimited
	TagTimestamp    = 4<<3 | delimited
	TagETag         = 5<<3 | delimited
	TagIgnoreCase   = 6<<3 | varint

	// Of Property.
	TagName           = 1<<3 | delimited
	TagString         = 2<<3 | delimited
	TagBool           = 3<<3 | varint
	TagInt32          = 4<<3 | varint
	TagInt64          = 5<<3 | varint
	TagDouble         = 6<<3 | fixed64
	TagDateTime       = 7<<3 | delimited
	TagGUID           = 8<<3 | delimited
	TagBinary         = 9<<3 | delimited
	TagSingle         = 10<<3 | fixed32
	TagDecimal        = 11<<3 | delimited
	TagDateTimeOffset = 12<<3 | delimited

	// Of google.protobuf.Timestamp.
	TagSeconds = 1<<3 | varint
	TagNanos   = 2<<3 | varint
)
