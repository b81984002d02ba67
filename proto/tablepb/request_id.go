package tablepb

// RequestIDTrailer names, in the trailers of a call that succeeded but was slow, its id in the server's log.
// A call that failed has its id in its Error.
const RequestIDTrailer = "trestle-request-id"
